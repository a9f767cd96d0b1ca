# A registry on one machine. README.md has the steps.
name: plimsoll

x-service: &service
  image: ${IMAGE:-localhost/plimsoll:dev}
  user: ${OWNER:?run ./prepare first}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 15s
  logging: {driver: local}

x-variables: &variables
  PLIMSOLL_METRICS_LISTEN: 0.0.0.0:9470
  PLIMSOLL_TLS_CERT: /config/tls.crt
  PLIMSOLL_TLS_KEY: /config/tls.key
  PLIMSOLL_POLICY: /config/policy.toml
  PLIMSOLL_LOG_FORMAT: json

services:
  ledger:
    <<: *service
    entrypoint: [plimsoll-ledger]
    command: [serve]
    environment:
      <<: *variables
      PLIMSOLL_LISTEN: 0.0.0.0:7471
      PLIMSOLL_DATA: /data
      PLIMSOLL_SECRETS: /secrets
    ports: ["127.0.0.1:9471:9470"]
    # Whole folders, so that a file which is replaced is seen.
    volumes:
      - ./state/data:/data
      - ./state/secrets:/secrets
      - ./state/backup:/backup
      - ./state/ledger:/config:ro

  validator:
    <<: *service
    entrypoint: [plimsoll-validator]
    depends_on: [ledger]
    environment:
      <<: *variables
      PLIMSOLL_LISTEN: 0.0.0.0:7470
      PLIMSOLL_LEDGER: https://ledger:7471
      PLIMSOLL_LEDGER_TOKEN: /validator.token
      PLIMSOLL_CA_FILE: /config/ca.crt
      PLIMSOLL_MAX_CONNECTION_AGE: "300"
    ports: ["7470:7470", "127.0.0.1:9470:9470"]
    volumes:
      - ./state/validator:/config:ro
      - type: bind
        source: ./state/secrets/validator.token
        target: /validator.token
        read_only: true
        bind: {create_host_path: false}
