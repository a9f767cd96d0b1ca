# Required. The image that deploy/build-image made, as the nodes can pull it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: [] # names of Secrets

# Required. The log's name, unique to it: by convention its URL without the scheme. It is read when the
# log is made, and cannot be changed.
origin: ""

# Names of Secrets that you supply. The chart makes each one that is left empty, once.
secrets:
  logKey: "" # log.key. The chart starts no log under a supplied key: see `deploy/ledger-task init`
  validatorToken: "" # validator.token
  # tls.crt, tls.key and ca.crt. It is for NAME-ledger.NAMESPACE.svc, and with a database also for
  # NAME-ledger-0.NAMESPACE.svc and so on.
  ledgerTls: ""
  validatorTls: "" # tls.crt and tls.key; and ca.crt for the PodMonitor

# Who may call the validators. Changes need no restart.
access:
  # Makes a token with the right to write, in the Secret NAME-first-token.
  firstToken: true
  tokens: [] # {name, sha256, rights: read or write, rate, burst}
  anonymous: {} # {rights, rate, burst}. Empty: a call without a token is refused

validator:
  replicas: 2 # without autoscaling
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 70 # of the request
  maxUnavailable: 1 # the disruption budget
  # Seconds after which a client is asked to connect anew, and so finds new validators.
  maxConnectionAge: 300
  # Names and addresses beyond the Services' own, for a certificate that the chart makes.
  hostnames: []
  addresses: []
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  env: {} # further variables, such as PLIMSOLL_LOG
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

ledger:
  replicas: 1 # more need a database. Each has a volume with the whole log
  # Whose keys may write. Changes need no restart.
  teams: [] # {name, keys: [BASE64]}
  unlistedKeys: "" # allow or refuse. Empty: refuse once the log has had a team
  capAttempts: false
  witnesses: "" # the text of a trust policy
  witnessCa: "" # PEM, for witnesses and mirrors under a private CA
  # Fixed at install. To grow the volume, edit its claim.
  storage:
    size: 20Gi
    className: "" # empty: the cluster's default
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  env: {} # further variables, such as PLIMSOLL_MIN_FREE
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# A PostgreSQL database of yours for the journal, so that ledgers can stand in for each other. To set or
# clear it for a log that exists, see "Moving a log" in docs/kubernetes.md.
database:
  url: "" # postgres://USER@HOST[,HOST]/NAME, with no password. Empty: the journal is on the one ledger's volume
  password: {secret: "", key: password} # in a Secret of yours. A change needs no restart
  ca: {secret: "", configMap: "", key: ca.crt} # in one of the two, unless a public CA vouches for the database

backup:
  claim: "" # a PersistentVolumeClaim of yours, on other storage than the ledger's. Empty: no backups
  folder: log
  schedule: "17 * * * *"
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

networkPolicy:
  enabled: true
  clients: [] # peers that may call the validators. Empty: any
  scrapers: # peers that may read metrics. Empty: any
    - namespaceSelector: {}
  database: [] # peers that are the database. Empty: any
  databasePorts: [] # those of its pods, if a Service maps them. Empty: those in database.url

# These need the Prometheus Operator.
monitoring:
  podMonitor: false
  rules: false
  labels: {} # by which your Prometheus selects them
  interval: 30s
  validatorTlsConfig: {} # in place of the PodMonitor's own, for a supplied certificate

# Where SELinux enforces, add one seLinuxOptions.level, or a backup would relabel the ledger's volume.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

clusterDomain: cluster.local
listenAddress: 0.0.0.0 # "[::]" where pods have IPv6 addresses
