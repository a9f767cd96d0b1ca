{{/* Fails for values that are unsafe or make no sense. No message repeats the URL, which may hold a password. */}}
{{- define "plimsoll.checkDatabase" -}}
{{- range $name, $_ := .Values.ledger.env }}
{{- if hasPrefix "PLIMSOLL_JOURNAL" $name }}{{ fail (printf "in place of ledger.env.%s, set the values under database" $name) }}{{ end }}
{{- end }}
{{- with .Values.database }}
{{- $hasCa := or .ca.secret .ca.configMap }}
{{- $host := `([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?` }}
{{- if not .url }}
{{- if gt (int $.Values.ledger.replicas) 1 }}
{{- fail "ledger.replicas above 1 needs database.url: ledgers with a journal each would fork the log" }}
{{- else if or .password.secret $hasCa }}
{{- fail "database.password and database.ca have no use without database.url" }}
{{- end }}
{{- else if regexMatch `://[^@]*:.*@|password=` .url }}
{{- fail "database.url has a password, which anyone who can read a pod would see; put it in the Secret database.password.secret" }}
{{- else if not (regexMatch (printf `^postgres(ql)?://[^\s@/?]+@%s(,%s)*/[^\s/?]+(\?\S+)?$` $host $host) .url) }}
{{- fail "database.url must have the form postgres://USER@HOST[:PORT][,HOST[:PORT]]/NAME[?OPTIONS]" }}
{{- else if regexMatch `[@,](localhost|127(\.\d+){3}|\[::1\])[:,/]` .url }}
{{- fail "database.url names loopback, which is the ledger's own pod" }}
{{- else if contains "sslrootcert=" .url }}
{{- fail "in place of sslrootcert in database.url, set database.ca" }}
{{- else if not .password.secret }}
{{- fail "database.url needs database.password.secret, the name of a Secret with the password" }}
{{- else if and .ca.secret .ca.configMap }}
{{- fail "set database.ca.secret or database.ca.configMap, not both" }}
{{- else if and $hasCa (contains "sslmode=disable" .url) }}
{{- fail "database.ca has no use with sslmode=disable" }}
{{- end }}
{{- end }}
{{- if not .Values.database.url }}
{{- /* Afterwards the chart could no longer back the database up, and a replica may lack its last entries. */}}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace (print (include "plimsoll.name" .) "-ledger") }}
{{- if and (dig "spec" "replicas" 0 $live) (contains `"PLIMSOLL_JOURNAL"` (toJson (dig "spec" "" $live))) }}
{{- fail "the ledgers run on a database, and database.url is empty; to move the log out, stop them and take a backup first" }}
{{- end }}
{{- end }}
{{- end }}

{{- define "plimsoll.databaseVariables" -}}
PLIMSOLL_JOURNAL: {{ quote .Values.database.url }}
PLIMSOLL_JOURNAL_PASSWORD_FILE: /database/password
{{- if or .Values.database.ca.secret .Values.database.ca.configMap }}
PLIMSOLL_JOURNAL_CA_FILE: /database/ca.crt
{{- end }}
{{- end }}

{{/* Only the two keys, since an operator's Secret for its CA also holds the CA's private key. */}}
{{- define "plimsoll.databaseVolume" -}}
- name: database
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret:
          name: {{ quote .Values.database.password.secret }}
          items: [{key: {{ quote .Values.database.password.key }}, path: password}]
      {{- range $kind, $name := pick .Values.database.ca "secret" "configMap" }}
      {{- if $name }}
      - {{ $kind }}:
          name: {{ quote $name }}
          items: [{key: {{ quote $.Values.database.ca.key }}, path: ca.crt}]
      {{- end }}
      {{- end }}
{{- end }}

{{/* The rules of a NetworkPolicy by which a pod finds the database, and reaches it. */}}
{{- define "plimsoll.databaseEgress" -}}
{{- $ports := list }}
{{- range regexReplaceAll `^[^@]*@([^/]*)/.*$` .Values.database.url "${1}" | splitList "," }}
{{- $ports = append $ports (regexFind `:\d+$` . | trimPrefix ":" | default "5432") }}
{{- end -}}
- to: {{ toJson .Values.networkPolicy.database }}
  ports:
    {{- range .Values.networkPolicy.databasePorts | default $ports | uniq }}
    - {port: {{ . }}}
    {{- end }}
{{ include "plimsoll.dnsEgress" . }}
{{- end }}
