{{- $backup := .Values.backup }}
# It is never scheduled: deploy/ledger-task makes its Jobs from it.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "plimsoll.metadata" (list . "task" "-task") | nindent 2 }}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      {{- $mounts := list "secrets" "config" "checkpoints" }}
      {{- if $backup.claim }}{{ $mounts = append $mounts "backup" }}{{ end }}
      {{- include "plimsoll.job" (dict "root" . "component" "task" "args" (list "fsck") "mounts" $mounts) | nindent 6 }}
{{- if $backup.claim }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "plimsoll.metadata" (list . "backup" "-backup") | nindent 2 }}
spec:
  schedule: {{ quote $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- include "plimsoll.job" (dict "root" . "component" "backup" "beside" true
        "args" (list "backup" "--to" (print "/backup/" $backup.folder)) "mounts" (list "backup")) | nindent 6 }}
{{- end }}
