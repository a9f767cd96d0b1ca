{{/* What every object's name begins with. A CronJob's name has 52 characters at most. */}}
{{- define "plimsoll.name" -}}
{{- $name := contains "plimsoll" .Release.Name | ternary .Release.Name (print .Release.Name "-plimsoll") -}}
{{- if gt (len $name) 45 }}{{ fail (printf "%s is over 45 characters; choose a shorter name for the release" $name) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* (list $ COMPONENT) */}}
{{- define "plimsoll.selector" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list $ COMPONENT NAME-SUFFIX) */}}
{{- define "plimsoll.metadata" -}}
{{- $ := first . -}}
name: {{ include "plimsoll.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "plimsoll.selector" (initial .) | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* (list $ KEY): the name of the Secret that `secrets.KEY` stands for. */}}
{{- define "plimsoll.secret" -}}
{{- get (first .).Values.secrets (last .) | default (printf "%s-%s" (include "plimsoll.name" (first .)) (kebabcase (last .))) -}}
{{- end }}

{{/* (list $ NAME-SUFFIX): a Service's name, as certificates have it. */}}
{{- define "plimsoll.host" -}}
{{ include "plimsoll.name" (first .) }}{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* The NAME-SUFFIX of each Service by which validators reach a ledger, with spaces between them. */}}
{{- define "plimsoll.ledgerServices" -}}
{{- if .Values.database.url }}
{{- range $n := until (int .Values.ledger.replicas) }}{{ if $n }} {{ end }}-ledger-{{ $n }}{{ end }}
{{- else }}-ledger{{ end -}}
{{- end }}

{{- define "plimsoll.dnsEgress" -}}
- ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}

{{/* The first ledger's claim, which the StatefulSet makes, or takes if it is there. */}}
{{- define "plimsoll.claim" -}}
data-{{ include "plimsoll.name" . }}-ledger-0
{{- end }}

{{- define "plimsoll.claimSpec" -}}
accessModes: [ReadWriteOnce]
{{- with .Values.ledger.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ .Values.ledger.storage.size }}
{{- end }}
