# For deploy/check, on top of check-values.yaml: three ledgers on a database.
ledger:
  replicas: 3
  witnesses: "" # with any, the ledgers may call anywhere
database:
  url: postgres://plimsoll@db-a.example.org,db-b.example.org:5433,[2001:db8::1]/plimsoll?connect_timeout=3
  password: {secret: database-password}
  ca: {configMap: database-ca}
networkPolicy:
  database: [{ipBlock: {cidr: 192.0.2.0/24}}]
