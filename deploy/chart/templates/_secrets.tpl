{{/*
A Secret that the chart makes is a hook, rendered only while it is missing. Helm does not manage what a
hook leaves, so no upgrade, rollback or uninstall changes or deletes it.
*/}}

{{/*
(list $ NAME-SUFFIX REMEDY): that Secret as JSON, which is {} if there is none. With no cluster to ask,
every Secret would seem to be missing and be made anew, so that fails. Only then is a list not even empty.
*/}}
{{- define "plimsoll.existing" -}}
{{- $ := first . }}{{ $name := print (include "plimsoll.name" $) (index . 1) -}}
{{- $found := lookup "v1" "Secret" $.Release.Namespace $name -}}
{{- if not $found }}{{ if not (lookup "v1" "ConfigMap" $.Release.Namespace "") -}}
{{- fail (printf "without a cluster, the chart cannot tell whether the Secret %s exists; %s, or use --dry-run=server" $name (last .)) -}}
{{- end }}{{ end -}}
{{- toJson $found -}}
{{- end }}

{{/* A dict of `root`, `suffix`, `data`, and optionally `type` and `annotations`. */}}
{{- define "plimsoll.newSecret" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "plimsoll.metadata" (list .root "secret" .suffix) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    {{- with .annotations }}{{ toYaml . | nindent 4 }}{{ end }}
type: {{ .type | default "Opaque" }}
data:
  {{- range $file, $text := .data }}
  {{ $file }}: {{ b64enc $text }}
  {{- end }}
{{- end }}

{{- define "plimsoll.newToken" -}}
{{ randBytes 32 | sha256sum }}
{{- end }}
