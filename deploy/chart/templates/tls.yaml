{{- /*
A CA, and a certificate from it for each service that was not supplied with one. An upgrade issues a
certificate anew if its CA or its names have changed, or half of its two years are over.
*/}}
{{- $services := dict }}
{{- if not .Values.secrets.ledgerTls }}
{{- /* The PodMonitor knows every ledger by the first name. */}}
{{- $suffixes := prepend (include "plimsoll.ledgerServices" . | splitList " ") "-ledger" | uniq }}
{{- $_ := set $services "ledger" (dict "suffixes" $suffixes "hostnames" list "addresses" list) }}
{{- end }}
{{- if not .Values.secrets.validatorTls }}
{{- /* Loopback is for `kubectl port-forward`. */}}
{{- $_ := set $services "validator" (dict "suffixes" (list "" "-headless")
  "hostnames" (append .Values.validator.hostnames "localhost")
  "addresses" (append .Values.validator.addresses "127.0.0.1")) }}
{{- end }}

{{- if $services }}
{{- $remedy := "set secrets.ledgerTls and secrets.validatorTls" }}
{{- $ca := dict }}
{{- with include "plimsoll.existing" (list . "-ca" $remedy) | fromJson }}
{{- $ca = buildCustomCert (get .data "tls.crt") (get .data "tls.key") }}
{{- else }}
{{- $ca = genCAWithKey (print (include "plimsoll.name" .) " CA") 3650 (genPrivateKey "ecdsa") }}
{{- include "plimsoll.newSecret" (dict "root" . "suffix" "-ca" "type" "kubernetes.io/tls" "data" (dict "tls.crt" $ca.Cert "tls.key" $ca.Key)) }}
{{- end }}

{{- range $component, $service := $services }}
{{- $names := $service.hostnames }}
{{- range $service.suffixes }}
{{- $host := include "plimsoll.host" (list $ .) }}
{{- $names = concat $names (list (print (include "plimsoll.name" $) .) (trimSuffix ".svc" $host) $host (print $host "." $.Values.clusterDomain)) }}
{{- end }}
{{- $suffix := printf "-%s-tls" $component }}
{{- $issuedFor := list $ca.Cert $names $service.addresses | toJson | sha256sum }}
{{- $old := include "plimsoll.existing" (list $ $suffix $remedy) | fromJson | dig "metadata" "annotations" dict }}
{{- if or (ne (get $old "plimsoll/issued-for") $issuedFor) (lt (get $old "plimsoll/renew-after") (date "2006-01-02" now)) }}
{{- $new := genSignedCertWithKey (print "plimsoll " $component) $service.addresses $names 730 $ca (genPrivateKey "ecdsa") }}
{{- include "plimsoll.newSecret" (dict "root" $ "suffix" $suffix "type" "kubernetes.io/tls"
  "data" (dict "tls.crt" $new.Cert "tls.key" $new.Key "ca.crt" $ca.Cert)
  "annotations" (dict "plimsoll/issued-for" $issuedFor "plimsoll/renew-after" (now | dateModify "8760h" | date "2006-01-02"))) }}
{{- end }}
{{- end }}
{{- end }}
