{{- define "plimsoll.toml" }}
{{- range $key, $value := . }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- if not .Values.secrets.validatorToken }}
{{- if not (include "plimsoll.existing" (list . "-validator-token" "set secrets.validatorToken") | fromJson) }}
{{- include "plimsoll.newSecret" (dict "root" . "suffix" "-validator-token" "data" (dict "validator.token" (include "plimsoll.newToken" .))) }}
{{- end }}
{{- end }}

{{- $tokens := .Values.access.tokens }}
{{- if .Values.access.firstToken }}
{{- $token := include "plimsoll.existing" (list . "-first-token" "set access.firstToken to false") | fromJson | dig "data" "token" "" | b64dec | trim }}
{{- if not $token }}
{{- $token = include "plimsoll.newToken" . }}
{{- include "plimsoll.newSecret" (dict "root" . "suffix" "-first-token" "data" (dict "token" $token)) }}
{{- end }}
{{- $tokens = prepend $tokens (dict "name" "first" "sha256" (sha256sum $token) "rights" "write") }}
{{- end }}

{{- /* The services would refuse these too, but only after the upgrade had been reported as done. */}}
{{- $once := dict "sha256" list "team" list "key" list }}
{{- range $tokens }}{{ $_ := set $once "sha256" (append $once.sha256 .sha256) }}{{ end }}
{{- range .Values.ledger.teams }}
{{- $_ := set $once "team" (append $once.team .name) }}
{{- $_ := set $once "key" (concat $once.key .keys) }}
{{- end }}
{{- range $what, $all := $once }}
{{- $seen := dict }}
{{- range $all }}
{{- if hasKey $seen . }}{{ fail (printf "the %s %s is listed twice" $what .) }}{{ end }}
{{- $_ := set $seen . true }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" (list . "validator" "-validator") | nindent 2 }}
data:
  policy.toml: |
    # From the chart's values under `access`.
    {{- with .Values.access.anonymous }}
    [anonymous]
    {{- include "plimsoll.toml" . | trim | nindent 4 }}
    {{- end }}
    {{- range $tokens }}
    [[token]]
    {{- include "plimsoll.toml" . | trim | nindent 4 }}
    {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" (list . "ledger" "-ledger") | nindent 2 }}
data:
  {{- with .Values.ledger }}
  policy.toml: |
    # From the chart's values under `ledger`.
    cap_attempts = {{ .capAttempts }}
    {{- with .unlistedKeys }}
    unlisted_keys = {{ quote . }}
    {{- end }}
    {{- range .teams }}
    [[team]]
    {{- include "plimsoll.toml" . | trim | nindent 4 }}
    {{- end }}
  {{- with .witnesses }}
  witnesses.policy: {{ toJson . }}
  {{- end }}
  {{- with .witnessCa }}
  witness-ca.crt: {{ toJson . }}
  {{- end }}
  {{- end }}
