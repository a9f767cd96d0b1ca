# For deploy/check: every secret is supplied, and every option is on.
image: registry.example.org/plimsoll:1
imagePullSecrets: [pull]
origin: example.org/plimsoll
secrets:
  logKey: supplied-log-key
  validatorToken: supplied-token
  ledgerTls: supplied-ledger-tls
  validatorTls: supplied-validator-tls
access:
  firstToken: false
  anonymous: {rights: read, rate: 10, burst: 20}
  tokens:
    - {name: ci, rights: write, rate: 100, sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}
validator:
  service: {type: LoadBalancer, annotations: {example.org/internal: "true"}}
  env: {PLIMSOLL_LOG: debug}
  podAnnotations: {example.org/owner: evals}
ledger:
  teams:
    - {name: evals, keys: ["11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo="]}
  unlistedKeys: allow
  capAttempts: true
  witnesses: quorum none
  storage: {className: fast}
  podAnnotations: {example.org/owner: evals}
  priorityClassName: high
  nodeSelector: {disk: ssd}
  tolerations: [{key: dedicated, operator: Exists}]
backup: {claim: backups}
networkPolicy:
  clients: [{ipBlock: {cidr: 10.0.0.0/8}}]
monitoring: {podMonitor: true, rules: true, labels: {release: prometheus}}
