{{- /*
The only `init` that the chart runs is rendered together with the key that it uses, so that key cannot
have signed anything. It is a hook of the install alone, which no upgrade or rollback repeats.
*/}}
{{- if not .Values.secrets.logKey }}
{{- if not (include "plimsoll.existing" (list . "-log-key" "set secrets.logKey") | fromJson) }}
{{- $claim := include "plimsoll.claim" . }}
{{- if or .Release.IsUpgrade (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
{{- fail (printf "the Secret %s is missing; put it back from your copy. For a new log, uninstall and delete the claim %s" (include "plimsoll.secret" (list . "logKey")) $claim) }}
{{- end }}
{{- include "plimsoll.newSecret" (dict "root" . "suffix" "-log-key"
  "data" (dict "log.key" (genPrivateKey "ed25519"))
  "annotations" (dict "plimsoll/log-started" (dateInZone "2006-01-02T15:04:05Z" now "UTC"))) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "plimsoll.selector" (list . "ledger") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install
spec: {{- include "plimsoll.claimSpec" . | nindent 2 }}
{{- if and .Values.database.url .Values.networkPolicy.enabled }}
---
# The release's own policies come after its hooks, and the namespace may deny all else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "plimsoll.metadata" (list . "init" "-init") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.selector" (list . "init") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- include "plimsoll.databaseEgress" . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.metadata" (list . "init" "-init") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # After an install that has given up, it must not lie in wait for an old key to be put back.
  activeDeadlineSeconds: 300
  {{- include "plimsoll.job" (dict "root" . "component" "init" "args" (list "init" "--supplied-secrets") "mounts" (list "secrets")) | nindent 2 }}
{{- end }}
{{- end }}
