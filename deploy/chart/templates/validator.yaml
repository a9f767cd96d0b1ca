{{- define "plimsoll.validatorVariables" -}}
{{- $ledgers := list }}
{{- range include "plimsoll.ledgerServices" . | splitList " " }}
{{- $ledgers = append $ledgers (printf "https://%s:7471" (include "plimsoll.host" (list $ .))) }}
{{- end -}}
{{ include "plimsoll.serviceVariables" (list . 7470) }}
PLIMSOLL_LEDGER: {{ join "," $ledgers }}
PLIMSOLL_LEDGER_TOKEN: /ledger/validator.token
PLIMSOLL_CA_FILE: /ledger/ca.crt
PLIMSOLL_MAX_CONNECTION_AGE: "{{ int .Values.validator.maxConnectionAge }}"
{{- end }}

{{- $values := .Values.validator }}
{{- $selector := include "plimsoll.selector" (list . "validator") }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "plimsoll.metadata" (list . "validator" "-validator") | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "plimsoll.pod" (list . $values) | nindent 6 }}
      {{- include "plimsoll.spread" (list . "validator") | nindent 6 }}
      containers:
        - name: validator
          command: [plimsoll-validator]
          {{- include "plimsoll.container" (list . $values (include "plimsoll.validatorVariables" .)) | nindent 10 }}
          {{- include "plimsoll.portsAndProbes" 7470 | nindent 10 }}
          lifecycle:
            # It goes on serving while the Services forget it.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: ledger, mountPath: /ledger}
            - {name: config, mountPath: /config}
            - {name: tls, mountPath: /tls}
      volumes:
        - name: ledger
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ include "plimsoll.secret" (list . "validatorToken") }}
                  items: [{key: validator.token, path: validator.token}]
              - secret:
                  name: {{ include "plimsoll.secret" (list . "ledgerTls") }}
                  items: [{key: ca.crt, path: ca.crt}]
        {{- include "plimsoll.serviceVolumes" (list . "validator") | nindent 8 }}
{{- range $suffix := list "" "-headless" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plimsoll.metadata" (list $ "validator" $suffix) | nindent 2 }}
  {{- if and (not $suffix) $values.service.annotations }}
  annotations: {{ toJson $values.service.annotations }}
  {{- end }}
spec:
  {{- if $suffix }}
  clusterIP: None
  {{- else }}
  type: {{ $values.service.type }}
  {{- end }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: grpc, port: 7470, targetPort: grpc, appProtocol: tls}
{{- end }}
---
{{ include "plimsoll.disruptionBudget" (list . "validator" $values.maxUnavailable) }}
{{- with $values.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}{{ fail "validator.autoscaling.minReplicas is above maxReplicas" }}{{ end }}
{{- if not (dig "requests" "cpu" "" $values.resources) }}{{ fail "autoscaling needs validator.resources.requests.cpu" }}{{ end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "plimsoll.metadata" (list $ "validator" "-validator") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "plimsoll.name" $ }}-validator}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
  behavior:
    # A new validator has its share only once connections have aged. Until then, more would not help.
    scaleUp:
      policies: [{type: Percent, value: 100, periodSeconds: {{ min 1800 $values.maxConnectionAge }}}]
{{- end }}
{{- end }}
