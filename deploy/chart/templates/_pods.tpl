{{/* (list $ VALUES): what all pods share. VALUES are the ledger's or the validator's. */}}
{{- define "plimsoll.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
# Their variables would begin with PLIMSOLL_, like the settings.
enableServiceLinks: false
securityContext:
  {{- $fixed := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- merge $fixed $.Values.podSecurityContext | toYaml | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* (list $ COMPONENT): over nodes and zones, as far as there are any. */}}
{{- define "plimsoll.spread" -}}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    {{- if eq (last $) "validator" }}
    matchLabelKeys: [pod-template-hash]
    {{- end }}
    labelSelector:
      matchLabels: {{- include "plimsoll.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}

{{/* (list $ COMPONENT MAX-UNAVAILABLE) */}}
{{- define "plimsoll.disruptionBudget" -}}
{{- $ := first . }}{{ $component := index . 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "plimsoll.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
spec:
  maxUnavailable: {{ last . }}
  # While what they depend on is away none is ready, which must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "plimsoll.selector" (list $ $component) | nindent 6 }}
{{- end }}

{{/* (list $ VALUES VARIABLES): what all containers share. */}}
{{- define "plimsoll.container" -}}
{{- $ := first . }}{{ $values := index . 1 -}}
image: {{ quote $.Values.image }}
imagePullPolicy: {{ $.Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson $values.resources }}
env:
  {{- range $name, $value := merge (dict) $values.env (last . | fromYaml) }}
  - {name: {{ $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end }}

{{/* (list $ PORT) */}}
{{- define "plimsoll.serviceVariables" -}}
PLIMSOLL_LISTEN: "{{ (first .).Values.listenAddress }}:{{ last . }}"
PLIMSOLL_METRICS_LISTEN: "{{ (first .).Values.listenAddress }}:9470"
PLIMSOLL_TLS_CERT: /tls/tls.crt
PLIMSOLL_TLS_KEY: /tls/tls.key
PLIMSOLL_POLICY: /config/policy.toml
PLIMSOLL_LOG_FORMAT: json
{{- end }}

{{/* PORT */}}
{{- define "plimsoll.portsAndProbes" -}}
ports:
  - {name: grpc, containerPort: {{ . }}}
  - {name: metrics, containerPort: 9470}
livenessProbe:
  httpGet: {scheme: HTTPS, port: metrics, path: /livez}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {scheme: HTTPS, port: metrics, path: /readyz}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 3
{{- end }}

{{/* (list $ COMPONENT). They are mounted whole, since a file under a subPath is never refreshed. */}}
{{- define "plimsoll.serviceVolumes" -}}
- name: config
  configMap: {name: {{ include "plimsoll.name" (first .) }}-{{ last . }}}
- name: tls
  secret:
    secretName: {{ include "plimsoll.secret" (list (first .) (print (last .) "Tls")) }}
    defaultMode: 288 # 0440
{{- end }}

{{/* deploy/ledger-task takes the first source for the log's key. */}}
{{- define "plimsoll.ledgerSecrets" -}}
- name: secrets
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret: {name: {{ include "plimsoll.secret" (list . "logKey") }}}
      - secret:
          name: {{ include "plimsoll.secret" (list . "validatorToken") }}
          items: [{key: validator.token, path: validator.token}]
{{- end }}

{{- define "plimsoll.ledgerVariables" -}}
PLIMSOLL_DATA: /data
PLIMSOLL_SECRETS: /secrets
PLIMSOLL_ORIGIN: {{ quote .Values.origin }}
{{- if .Values.ledger.witnesses }}
PLIMSOLL_WITNESSES: /config/witnesses.policy
{{- end }}
{{- if .Values.ledger.witnessCa }}
PLIMSOLL_CA_FILE: /config/witness-ca.crt
{{- end }}
{{- if .Values.database.url }}
{{ include "plimsoll.databaseVariables" . }}
{{- end }}
{{- end }}

{{/*
The spec of a Job that runs plimsoll-ledger once on the first ledger's volume. It takes a dict of `root`,
`component`, `args`, and `mounts`: those of secrets, config, checkpoints and backup that it needs.
With `beside`, it reads the log while that is served: from the database if there is one, with no volume.
*/}}
{{- define "plimsoll.job" -}}
{{- $ := .root }}{{ $name := include "plimsoll.name" $ }}{{ $values := $.Values.ledger -}}
{{- $database := $.Values.database.url }}{{ $hasData := not (and .beside $database) -}}
{{- if .beside }}
{{- /* It has to fit beside the ledger. */}}
{{- $values = set (deepCopy $values) "resources" $.Values.backup.resources }}
{{- end -}}
backoffLimit: 0
template:
  metadata:
    labels: {{- include "plimsoll.selector" (list $ .component) | nindent 6 }}
  spec:
    {{- include "plimsoll.pod" (list $ $values) | nindent 4 }}
    restartPolicy: Never
    {{- if and .beside $hasData }}
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "plimsoll.selector" (list $ "ledger") | nindent 16 }}
    {{- end }}
    containers:
      - name: {{ .component }}
        command: [plimsoll-ledger]
        args: {{ toJson .args }}
        {{- include "plimsoll.container" (list $ $values (include "plimsoll.ledgerVariables" $)) | nindent 8 }}
        volumeMounts:
          {{- if $hasData }}
          - {name: data, mountPath: /data, readOnly: {{ .beside | default false }}}
          {{- end }}
          {{- if $database }}
          - {name: database, mountPath: /database}
          {{- end }}
          {{- range .mounts }}
          - {name: {{ . }}, mountPath: /{{ . }}}
          {{- end }}
    volumes:
      {{- if $hasData }}
      - name: data
        persistentVolumeClaim: {claimName: {{ include "plimsoll.claim" $ }}}
      {{- end }}
      {{- if $database }}
      {{- include "plimsoll.databaseVolume" $ | nindent 6 }}
      {{- end }}
      {{- if has "secrets" .mounts }}
      {{- include "plimsoll.ledgerSecrets" $ | nindent 6 }}
      {{- end }}
      {{- if has "config" .mounts }}
      - name: config
        configMap: {name: {{ $name }}-ledger}
      {{- end }}
      {{- if has "checkpoints" .mounts }}
      - name: checkpoints
        configMap: {name: {{ $name }}-task, optional: true}
      {{- end }}
      {{- if has "backup" .mounts }}
      - name: backup
        persistentVolumeClaim: {claimName: {{ quote $.Values.backup.claim }}}
      {{- end }}
{{- end }}
