{{- $name := include "plimsoll.name" . }}
{{- $values := .Values.monitoring }}
{{- if $values.podMonitor }}
{{- range $component, $suffix := dict "ledger" "-ledger" "validator" "" }}
---
# Pods and not Services, so that one which is not ready is scraped too.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "plimsoll.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
    {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "plimsoll.selector" (list $ $component) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      interval: {{ $values.interval }}
      {{- if and (eq $component "validator") $values.validatorTlsConfig }}
      tlsConfig: {{ toJson $values.validatorTlsConfig }}
      {{- else }}
      tlsConfig:
        serverName: {{ include "plimsoll.host" (list $ $suffix) }}
        ca:
          secret: {name: {{ include "plimsoll.secret" (list $ (print $component "Tls")) }}, key: ca.crt}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}-{{ $component }}}
{{- end }}
{{- end }}
{{- if $values.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "plimsoll.metadata" (list . "alerts" "") | nindent 2 }}
    {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- /* Each selector is narrowed to this release. */}}
  {{- $narrowed := printf `{namespace="%s", ${1}"%s-` .Release.Namespace $name }}
  {{- regexReplaceAll `\{((?:job|cronjob|statefulset)=~?)"plimsoll-` (.Files.Get "alerts.yaml") $narrowed | fromYaml | toYaml | nindent 2 }}
{{- end }}
