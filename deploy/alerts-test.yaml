# For `promtool test rules`. Each rule is seen both quiet and firing.
rule_files: [chart/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a short restart is quiet, and a ledger that comes and goes unready is not
    interval: 1m
    input_series:
      - series: plimsoll_ready{job="plimsoll-ledger", instance="a"}
        values: 1 0 0 1 1 0 stale 0 stale 0
    alert_rule_test:
      - {alertname: PlimsollLedgerDown, eval_time: 3m, exp_alerts: []}
      - alertname: PlimsollLedgerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-ledger}
            exp_annotations: {summary: "No ledger is ready."}

  - name: a takeover is quiet, and ready ledgers with no leader are not, until none is ready
    interval: 1m
    input_series:
      - series: plimsoll_ready{job="plimsoll-ledger", instance="a"}
        values: 1x11 0x8
      - series: plimsoll_leader{job="plimsoll-ledger", instance="a"}
        values: 1 1 0x18
      - series: plimsoll_ready{job="plimsoll-ledger", instance="b"}
        values: 1x11 0x8
      - series: plimsoll_leader{job="plimsoll-ledger", instance="b"}
        values: 0 0 0 1 1 1 0x14
    alert_rule_test:
      - {alertname: PlimsollNoLeader, eval_time: 2m, exp_alerts: []}
      - {alertname: PlimsollNoLeader, eval_time: 5m, exp_alerts: []}
      - {alertname: PlimsollNoLeader, eval_time: 7m, exp_alerts: []}
      - {alertname: PlimsollNoLeader, eval_time: 16m, exp_alerts: []}
      - {alertname: PlimsollLedgerDown, eval_time: 11m, exp_alerts: []}
      - alertname: PlimsollNoLeader
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-ledger}
            exp_annotations: {summary: "Ledgers are ready, but none leads."}

  - name: replicas that are unready or unreachable, until all are
    interval: 1m
    input_series:
      - series: up{job="plimsoll-ledger", instance="a"}
        values: 1x30
      - series: plimsoll_ready{job="plimsoll-ledger", instance="a"}
        values: 1x15 0x14
      - series: up{job="plimsoll-ledger", instance="b"}
        values: 1x30
      - series: plimsoll_ready{job="plimsoll-ledger", instance="b"}
        values: 0x30
      - series: up{job="plimsoll-ledger", instance="c"}
        values: 0x30
    alert_rule_test:
      - {alertname: PlimsollReplicaDown, eval_time: 9m, exp_alerts: []}
      - {alertname: PlimsollReplicaDown, eval_time: 30m, exp_alerts: []}
      - {alertname: PlimsollLedgerDown, eval_time: 12m, exp_alerts: []}
      - alertname: PlimsollReplicaDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger, instance: b}
            exp_annotations: {summary: "One ledger is not ready, while others are."}
          - exp_labels: {severity: warning, job: plimsoll-ledger, instance: c}
            exp_annotations: {summary: "One ledger is not ready, while others are."}

  - name: of two replicas, one is replaced and later is gone
    interval: 1m
    input_series:
      - series: kube_statefulset_replicas{statefulset="plimsoll-ledger", job="kube-state-metrics"}
        values: 2x30
      - series: up{job="plimsoll-ledger", instance="a"}
        values: 1x30
      - series: up{job="plimsoll-ledger", instance="b"}
        values: 1 stale _ 1x11 stale
    alert_rule_test:
      - {alertname: PlimsollReplicaMissing, eval_time: 14m, exp_alerts: []}
      - {alertname: PlimsollReplicaMissing, eval_time: 24m, exp_alerts: []}
      - alertname: PlimsollReplicaMissing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger}
            exp_annotations: {summary: "Fewer ledgers run than were asked for."}

  - name: of three followers, one keeps up, one hangs, and one is still joining
    interval: 1m
    input_series:
      - series: plimsoll_tree_size{job="plimsoll-ledger", instance="leader"}
        values: 100+100x20
      - series: plimsoll_leader{job="plimsoll-ledger", instance="leader"}
        values: 1x20
      - series: plimsoll_ready{job="plimsoll-ledger", instance="leader"}
        values: 1x20
      - series: plimsoll_tree_size{job="plimsoll-ledger", instance="close"}
        values: 90+100x20
      - series: plimsoll_leader{job="plimsoll-ledger", instance="close"}
        values: 0x20
      - series: plimsoll_ready{job="plimsoll-ledger", instance="close"}
        values: 1x20
      - series: plimsoll_tree_size{job="plimsoll-ledger", instance="hung"}
        values: 100+100x9 1000x10
      - series: plimsoll_leader{job="plimsoll-ledger", instance="hung"}
        values: 0x20
      - series: plimsoll_ready{job="plimsoll-ledger", instance="hung"}
        values: 1x20
      - series: plimsoll_tree_size{job="plimsoll-ledger", instance="joining"}
        values: 0+10x20
      - series: plimsoll_leader{job="plimsoll-ledger", instance="joining"}
        values: 0x20
      - series: plimsoll_ready{job="plimsoll-ledger", instance="joining"}
        values: 0x20
    alert_rule_test:
      - {alertname: PlimsollReplicaBehind, eval_time: 12m, exp_alerts: []}
      - alertname: PlimsollReplicaBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger, instance: hung}
            exp_annotations: {summary: "A follower is over a minute behind."}

  - name: the database loses its standby, which a ledger that is cut off only remembers
    interval: 1m
    input_series:
      - series: plimsoll_database_synchronous{job="plimsoll-ledger", instance="a"}
        values: 1x19 0x20
      - series: plimsoll_ready{job="plimsoll-ledger", instance="a"}
        values: 1x40
      - series: plimsoll_database_synchronous{job="plimsoll-ledger", instance="b"}
        values: 0x40
      - series: plimsoll_ready{job="plimsoll-ledger", instance="b"}
        values: 0x40
    alert_rule_test:
      - {alertname: PlimsollDatabaseAsynchronous, eval_time: 19m, exp_alerts: []}
      - {alertname: PlimsollDatabaseAsynchronous, eval_time: 34m, exp_alerts: []}
      - alertname: PlimsollDatabaseAsynchronous
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger}
            exp_annotations: {summary: "The database has no synchronous standby, so its failover can lose entries."}

  - name: one ready validator is enough
    interval: 1m
    input_series:
      - series: plimsoll_ready{job="plimsoll-validator", instance="a"}
        values: 0x20
      - series: plimsoll_ready{job="plimsoll-validator", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: PlimsollNoValidator, eval_time: 9m, exp_alerts: []}
      - alertname: PlimsollNoValidator
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-validator}
            exp_annotations: {summary: "No validator is ready."}

  - name: validators that are all gone
    interval: 1m
    input_series:
      - series: plimsoll_ready{job="plimsoll-validator", instance="a"}
        values: 1x4 stale
    alert_rule_test:
      - {alertname: PlimsollNoValidator, eval_time: 7m, exp_alerts: []}
      - alertname: PlimsollNoValidator
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-validator}
            exp_annotations: {summary: "No validator is ready."}

  - name: a halt fires at once, and once for all replicas
    interval: 1m
    input_series:
      - series: plimsoll_halted{job="plimsoll-ledger", instance="a"}
        values: 0 0 1
      - series: plimsoll_halted{job="plimsoll-ledger", instance="b"}
        values: 0 0 1
    alert_rule_test:
      - {alertname: PlimsollHalted, eval_time: 1m, exp_alerts: []}
      - alertname: PlimsollHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-ledger}
            exp_annotations: {summary: "The log is halted by a checkpoint that it cannot reproduce."}

  - name: damage fires at once
    interval: 1m
    input_series:
      - series: plimsoll_journal_damaged{job="plimsoll-ledger"}
        values: 0 0 1
    alert_rule_test:
      - {alertname: PlimsollJournalDamaged, eval_time: 1m, exp_alerts: []}
      - alertname: PlimsollJournalDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-ledger}
            exp_annotations: {summary: "A part of the journal is damaged."}

  - name: free space goes below the floor
    interval: 1m
    input_series:
      - series: plimsoll_disk_free_bytes{job="plimsoll-ledger"}
        values: 101x4 99x4
      - series: plimsoll_disk_floor_bytes{job="plimsoll-ledger"}
        values: 100x9
    alert_rule_test:
      - {alertname: PlimsollDiskFull, eval_time: 4m, exp_alerts: []}
      - alertname: PlimsollDiskFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-ledger}
            exp_annotations: {summary: "A ledger lacks the space to take entries."}

  - name: of three disks, one is near its floor and one fills fast
    interval: 1m
    input_series:
      - series: plimsoll_disk_free_bytes{job="plimsoll-ledger", instance="slow"}
        values: 100000-1x90
      - series: plimsoll_disk_floor_bytes{job="plimsoll-ledger", instance="slow"}
        values: 100x90
      - series: plimsoll_disk_free_bytes{job="plimsoll-ledger", instance="fast"}
        values: 100000-20x90
      - series: plimsoll_disk_floor_bytes{job="plimsoll-ledger", instance="fast"}
        values: 100x90
      - series: plimsoll_disk_free_bytes{job="plimsoll-ledger", instance="near"}
        values: 150x90
      - series: plimsoll_disk_floor_bytes{job="plimsoll-ledger", instance="near"}
        values: 100x90
    alert_rule_test:
      - {alertname: PlimsollDiskFilling, eval_time: 30m, exp_alerts: []}
      - alertname: PlimsollDiskFilling
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger, instance: fast}
            exp_annotations: {summary: "A ledger's volume is nearly full, or will be in four days."}
          - exp_labels: {severity: warning, job: plimsoll-ledger, instance: near}
            exp_annotations: {summary: "A ledger's volume is nearly full, or will be in four days."}

  - name: a recovery is told for an hour
    interval: 1m
    input_series:
      - series: plimsoll_recoveries_total{job="plimsoll-ledger"}
        values: 0x4 1x80
    alert_rule_test:
      - {alertname: PlimsollLedgerRecovered, eval_time: 70m, exp_alerts: []}
      - alertname: PlimsollLedgerRecovered
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger}
            exp_annotations: {summary: "A ledger had to recover from a failed write or read."}

  - name: a tenth of the syncs become slow
    interval: 1m
    input_series:
      - series: plimsoll_fsync_seconds_bucket{job="plimsoll-ledger", le="0.1"}
        values: 0+100x20 2090+90x20
      - series: plimsoll_fsync_seconds_bucket{job="plimsoll-ledger", le="1"}
        values: 0+100x41
      - series: plimsoll_fsync_seconds_bucket{job="plimsoll-ledger", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {alertname: PlimsollSlowDisk, eval_time: 20m, exp_alerts: []}
      - alertname: PlimsollSlowDisk
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger}
            exp_annotations: {summary: "Over 1% of syncs take longer than 250 ms."}

  - name: a tenth of the database's commits become slow
    interval: 1m
    input_series:
      - series: plimsoll_database_commit_seconds_bucket{job="plimsoll-ledger", le="0.1"}
        values: 0+100x20 2090+90x20
      - series: plimsoll_database_commit_seconds_bucket{job="plimsoll-ledger", le="1"}
        values: 0+100x41
      - series: plimsoll_database_commit_seconds_bucket{job="plimsoll-ledger", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {alertname: PlimsollSlowDatabase, eval_time: 20m, exp_alerts: []}
      - alertname: PlimsollSlowDatabase
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger}
            exp_annotations: {summary: "Over 1% of the database's commits take longer than 250 ms."}

  - name: one of two witnesses stops, and what a former leader saw does not count
    interval: 1m
    input_series:
      - series: plimsoll_witness_lag_seconds{job="plimsoll-ledger", witness="audit"}
        values: 0+60x12
      - series: plimsoll_witness_lag_seconds{job="plimsoll-ledger", witness="legal"}
        values: 1x12
      - series: plimsoll_leader{job="plimsoll-ledger"}
        values: 1x12
      - series: plimsoll_witness_lag_seconds{job="plimsoll-ledger", instance="former", witness="legal"}
        values: 900x12
      - series: plimsoll_leader{job="plimsoll-ledger", instance="former"}
        values: 0x12
    alert_rule_test:
      - {alertname: PlimsollWitnessBehind, eval_time: 9m, exp_alerts: []}
      - alertname: PlimsollWitnessBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger, witness: audit}
            exp_annotations: {summary: "The witness audit has stopped cosigning."}

  - name: validators that are unready or unreachable, until all are
    interval: 1m
    input_series:
      - series: up{job="plimsoll-validator", instance="a"}
        values: 1x30
      - series: plimsoll_ready{job="plimsoll-validator", instance="a"}
        values: 1x15 0x14
      - series: up{job="plimsoll-validator", instance="b"}
        values: 1x30
      - series: plimsoll_ready{job="plimsoll-validator", instance="b"}
        values: 0x30
      - series: up{job="plimsoll-validator", instance="c"}
        values: 0x30
    alert_rule_test:
      - {alertname: PlimsollValidatorDown, eval_time: 30m, exp_alerts: []}
      - alertname: PlimsollValidatorDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator, instance: b}
            exp_annotations: {summary: "One validator is not ready, while others are."}
          - exp_labels: {severity: warning, job: plimsoll-validator, instance: c}
            exp_annotations: {summary: "One validator is not ready, while others are."}

  - name: a caller's mistakes are no errors
    interval: 1m
    input_series:
      - series: plimsoll_requests_total{job="plimsoll-validator", code="ok"}
        values: 0+100x40
      - series: plimsoll_requests_total{job="plimsoll-validator", code="invalid_argument"}
        values: 0+100x40
      - series: plimsoll_requests_total{job="plimsoll-validator", code="unavailable"}
        values: 0+1x20 50+30x19
    alert_rule_test:
      - {alertname: PlimsollErrors, eval_time: 20m, exp_alerts: []}
      - alertname: PlimsollErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: plimsoll-validator}
            exp_annotations: {summary: "Over 5% of calls fail through no fault of the caller."}

  - name: a long stream is no slow submission
    interval: 1m
    input_series:
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Watch", le="1"}
        values: 0x41
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Watch", le="5"}
        values: 0+100x41
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Watch", le="+Inf"}
        values: 0+100x41
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Submit", le="1"}
        values: 0+100x20 2090+90x20
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Submit", le="5"}
        values: 0+100x41
      - series: plimsoll_request_seconds_bucket{job="plimsoll-validator", route="Submit", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {alertname: PlimsollSlowSubmissions, eval_time: 20m, exp_alerts: []}
      - alertname: PlimsollSlowSubmissions
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator}
            exp_annotations: {summary: "Over 1% of submissions take longer than a second."}

  - name: a queue that stays full, after a burst and beside that of a former leader
    interval: 1m
    input_series:
      - series: plimsoll_queue_bytes{job="plimsoll-validator"}
        values: 0 100 100 70x6 90x6
      - series: plimsoll_queue_limit_bytes{job="plimsoll-validator"}
        values: 100x20
      - series: plimsoll_queue_bytes{job="plimsoll-ledger", instance="former"}
        values: 100x20
      - series: plimsoll_queue_limit_bytes{job="plimsoll-ledger", instance="former"}
        values: 100x20
      - series: plimsoll_leader{job="plimsoll-ledger", instance="former"}
        values: 0x20
    alert_rule_test:
      - {alertname: PlimsollQueueFilling, eval_time: 9m, exp_alerts: []}
      - alertname: PlimsollQueueFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator}
            exp_annotations: {summary: "A queue of submissions is over 80% full."}

  - name: a lasting overload, after a burst
    interval: 1m
    input_series:
      - series: plimsoll_refusals_total{job="plimsoll-validator", reason="overload"}
        values: 0 500x14 510+10x15
      - series: plimsoll_refusals_total{job="plimsoll-validator", reason="rate_limit"}
        values: 0+10x31
    alert_rule_test:
      - {alertname: PlimsollOverloaded, eval_time: 12m, exp_alerts: []}
      - alertname: PlimsollOverloaded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator}
            exp_annotations: {summary: "Calls are refused at a limit of the service."}

  - name: a flood of wrong tokens, beside a trickle at a rate limit
    interval: 1m
    input_series:
      - series: plimsoll_refusals_total{job="plimsoll-validator", reason="unauthenticated"}
        values: 0+120x20
      - series: plimsoll_refusals_total{job="plimsoll-validator", reason="rate_limit"}
        values: 0+30x20
      - series: plimsoll_refusals_total{job="plimsoll-validator", reason="invalid_argument"}
        values: 0+120x20
    alert_rule_test:
      - {alertname: PlimsollCallersRefused, eval_time: 10m, exp_alerts: []}
      - alertname: PlimsollCallersRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator, reason: unauthenticated}
            exp_annotations: {summary: "More than one call a second is refused as unauthenticated."}

  - name: a policy stays faulty, while a certificate was only half written
    interval: 1m
    input_series:
      - series: plimsoll_config_stale{job="plimsoll-ledger", config="policy"}
        values: 0x4 1x6
      - series: plimsoll_config_stale{job="plimsoll-ledger", config="tls"}
        values: 0x8 1 1 0
    alert_rule_test:
      - {alertname: PlimsollConfigStale, eval_time: 8m, exp_alerts: []}
      - alertname: PlimsollConfigStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-ledger, config: policy}
            exp_annotations: {summary: "The changed policy cannot be loaded, so the old one still holds."}

  - name: a certificate with 14 days and 10 minutes left
    interval: 1m
    input_series:
      - series: plimsoll_tls_expiry_timestamp_seconds{job="plimsoll-validator"}
        values: 1210200x30
    alert_rule_test:
      - {alertname: PlimsollCertificateExpiring, eval_time: 20m, exp_alerts: []}
      - alertname: PlimsollCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: plimsoll-validator}
            exp_annotations: {summary: "A certificate has less than 14 days left."}

  - name: backups that have stopped, have never worked, and work
    interval: 5m
    input_series:
      - series: kube_cronjob_created{cronjob="plimsoll-backup", namespace="stopped"}
        values: 0x330
      - series: kube_cronjob_status_last_successful_time{cronjob="plimsoll-backup", namespace="stopped"}
        values: 600x330
      - series: kube_cronjob_created{cronjob="plimsoll-backup", namespace="never"}
        values: 0x330
      - series: kube_cronjob_created{cronjob="plimsoll-backup", namespace="sound"}
        values: 0x330
      - series: kube_cronjob_status_last_successful_time{cronjob="plimsoll-backup", namespace="sound"}
        values: 0+300x330
    alert_rule_test:
      - {alertname: PlimsollBackupStale, eval_time: 25h, exp_alerts: []}
      - alertname: PlimsollBackupStale
        eval_time: 27h
        exp_alerts:
          - exp_labels: {severity: warning, cronjob: plimsoll-backup, namespace: stopped}
            exp_annotations: {summary: "No backup has succeeded for over a day."}
          - exp_labels: {severity: warning, cronjob: plimsoll-backup, namespace: never}
            exp_annotations: {summary: "No backup has succeeded for over a day."}
