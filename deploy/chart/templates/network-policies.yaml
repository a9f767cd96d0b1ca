{{- if .Values.networkPolicy.enabled }}
{{- $scrapers := dict "from" .Values.networkPolicy.scrapers "ports" (list (dict "port" 9470)) | toJson }}
{{- range $component := list "validator" "ledger" "backup" "task" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if eq $component "validator" }}
  ingress:
    - from: {{ toJson $.Values.networkPolicy.clients }}
      ports: [{port: 7470}]
    - {{ $scrapers }}
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "plimsoll.selector" (list $ "ledger") | nindent 14 }}
      ports: [{port: 7471}]
    {{- include "plimsoll.dnsEgress" $ | nindent 4 }}
  {{- else if eq $component "ledger" }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "plimsoll.selector" (list $ "validator") | nindent 14 }}
      ports: [{port: 7471}]
    - {{ $scrapers }}
  {{- end }}
  {{- if or (eq $component "task") (and (eq $component "ledger") $.Values.ledger.witnesses) }}
  # Witnesses and mirrors are known by name, which a policy cannot express.
  egress: [{}]
  {{- else if and $.Values.database.url (ne $component "validator") }}
  egress: {{- include "plimsoll.databaseEgress" $ | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
