# Alert rules, for the chart and for a plain Prometheus. docs/alerts.md says what to do about each.
#
# The jobs must be named plimsoll-ledger and plimsoll-validator. Every selector begins with its job,
# which the chart narrows to one release.
groups:
  - name: plimsoll
    rules:
      - alert: PlimsollLedgerDown
        # Both sides give the same labels, so a ledger that keeps restarting does not reset the wait.
        expr: >-
          absent(plimsoll_ready{job="plimsoll-ledger"})
          or max by (namespace, job) (plimsoll_ready{job="plimsoll-ledger"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: No ledger is ready.}

      - alert: PlimsollNoLeader
        # With none ready, PlimsollLedgerDown says it once.
        expr: >-
          max by (namespace, job) (plimsoll_leader{job="plimsoll-ledger"}) == 0
          and max by (namespace, job) (plimsoll_ready{job="plimsoll-ledger"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Ledgers are ready, but none leads."}

      - alert: PlimsollNoValidator
        expr: >-
          absent(plimsoll_ready{job="plimsoll-validator"})
          or max by (namespace, job) (plimsoll_ready{job="plimsoll-validator"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: No validator is ready.}

      - alert: PlimsollHalted
        # Replicas share a halt.
        expr: max by (namespace, job) (plimsoll_halted{job="plimsoll-ledger"}) == 1
        labels: {severity: critical}
        annotations: {summary: The log is halted by a checkpoint that it cannot reproduce.}

      - alert: PlimsollJournalDamaged
        expr: plimsoll_journal_damaged{job="plimsoll-ledger"} > 0
        labels: {severity: critical}
        annotations: {summary: A part of the journal is damaged.}

      - alert: PlimsollDiskFull
        expr: plimsoll_disk_free_bytes{job="plimsoll-ledger"} < plimsoll_disk_floor_bytes{job="plimsoll-ledger"}
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A ledger lacks the space to take entries.}

      - alert: PlimsollDiskFilling
        expr: >-
          plimsoll_disk_free_bytes{job="plimsoll-ledger"} < 2 * plimsoll_disk_floor_bytes{job="plimsoll-ledger"}
          or predict_linear(plimsoll_disk_free_bytes{job="plimsoll-ledger"}[6h], 4 * 86400)
          < plimsoll_disk_floor_bytes{job="plimsoll-ledger"}
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A ledger's volume is nearly full, or will be in four days."}

      - alert: PlimsollLedgerRecovered
        expr: increase(plimsoll_recoveries_total{job="plimsoll-ledger"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: A ledger had to recover from a failed write or read.}

      - alert: PlimsollSlowDisk
        expr: histogram_quantile(0.99, rate(plimsoll_fsync_seconds_bucket{job="plimsoll-ledger"}[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 1% of syncs take longer than 250 ms.}

      - alert: PlimsollSlowDatabase
        expr: >-
          histogram_quantile(0.99, sum by (namespace, job, le)
          (rate(plimsoll_database_commit_seconds_bucket{job="plimsoll-ledger"}[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 1% of the database's commits take longer than 250 ms.}

      - alert: PlimsollWitnessBehind
        # A ledger that has ceased to lead keeps its last value.
        expr: >-
          plimsoll_witness_lag_seconds{job="plimsoll-ledger"} > 300
          and ignoring (witness) plimsoll_leader{job="plimsoll-ledger"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The witness {{ $labels.witness }} has stopped cosigning."}

      - alert: PlimsollReplicaDown
        expr: >-
          (up{job="plimsoll-ledger"} unless plimsoll_ready{job="plimsoll-ledger"} == 1)
          and on (namespace, job) plimsoll_ready{job="plimsoll-ledger"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "One ledger is not ready, while others are."}

      - alert: PlimsollReplicaMissing
        # From kube-state-metrics, since a pod that has no address is no target.
        expr: >-
          count by (namespace, job) (up{job="plimsoll-ledger"})
          < on (namespace) group_left max by (namespace) (kube_statefulset_replicas{statefulset="plimsoll-ledger"})
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Fewer ledgers run than were asked for.}

      - alert: PlimsollReplicaBehind
        # By size, since a follower that hangs does not update its own measure of the lag.
        expr: >-
          plimsoll_tree_size{job="plimsoll-ledger"} < on (namespace, job) group_left
          max by (namespace, job) (plimsoll_tree_size{job="plimsoll-ledger"} offset 1m)
          and plimsoll_leader{job="plimsoll-ledger"} == 0
          and plimsoll_ready{job="plimsoll-ledger"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A follower is over a minute behind.}

      - alert: PlimsollDatabaseAsynchronous
        # A ledger that is not ready may not have seen the database lately.
        expr: >-
          min by (namespace, job)
          (plimsoll_database_synchronous{job="plimsoll-ledger"} and plimsoll_ready{job="plimsoll-ledger"} == 1) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The database has no synchronous standby, so its failover can lose entries."}

      - alert: PlimsollValidatorDown
        # With none ready, PlimsollNoValidator says it once.
        expr: >-
          (up{job="plimsoll-validator"} unless plimsoll_ready{job="plimsoll-validator"} == 1)
          and on (namespace, job) plimsoll_ready{job="plimsoll-validator"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "One validator is not ready, while others are."}

      - alert: PlimsollErrors
        expr: >-
          sum by (namespace, job)
          (rate(plimsoll_requests_total{job="plimsoll-validator", code=~"unavailable|internal|unknown|data_loss"}[5m]))
          / sum by (namespace, job) (rate(plimsoll_requests_total{job="plimsoll-validator"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Over 5% of calls fail through no fault of the caller.}

      - alert: PlimsollSlowSubmissions
        expr: >-
          histogram_quantile(0.99, sum by (namespace, job, le)
          (rate(plimsoll_request_seconds_bucket{job="plimsoll-validator", route=~"Submit|POST /submit"}[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 1% of submissions take longer than a second.}

      - alert: PlimsollQueueFilling
        expr: >-
          plimsoll_queue_bytes{job=~"plimsoll-(ledger|validator)"}
          / plimsoll_queue_limit_bytes{job=~"plimsoll-(ledger|validator)"} > 0.8
          unless plimsoll_leader{job="plimsoll-ledger"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A queue of submissions is over 80% full.}

      - alert: PlimsollOverloaded
        expr: >-
          sum by (namespace, job)
          (rate(plimsoll_refusals_total{job=~"plimsoll-(ledger|validator)", reason="overload"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Calls are refused at a limit of the service.}

      - alert: PlimsollCallersRefused
        expr: >-
          sum by (namespace, job, reason) (rate(plimsoll_refusals_total{job=~"plimsoll-(ledger|validator)",
          reason=~"unauthenticated|permission_denied|read_only_token|.*_key|rate_limit"}[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "More than one call a second is refused as {{ $labels.reason }}."}

      - alert: PlimsollConfigStale
        expr: plimsoll_config_stale{job=~"plimsoll-(ledger|validator)"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The changed {{ $labels.config }} cannot be loaded, so the old one still holds."}

      - alert: PlimsollCertificateExpiring
        expr: plimsoll_tls_expiry_timestamp_seconds{job=~"plimsoll-(ledger|validator)"} - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: A certificate has less than 14 days left.}

      - alert: PlimsollBackupStale
        # From kube-state-metrics. A CronJob that has never succeeded counts from when it was made.
        expr: >-
          time() - (kube_cronjob_status_last_successful_time{cronjob="plimsoll-backup"}
          or kube_cronjob_created{cronjob="plimsoll-backup"}) > 26 * 3600
        labels: {severity: warning}
        annotations: {summary: No backup has succeeded for over a day.}
