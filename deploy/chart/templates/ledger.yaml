{{- include "plimsoll.checkDatabase" . }}
{{- $values := .Values.ledger }}{{ $database := .Values.database.url }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "plimsoll.metadata" (list . "ledger" "-ledger") | nindent 2 }}
spec:
  {{- if $database }}
  replicas: {{ $values.replicas }}
  {{- else }}
  # `replicas` is left at its default of 1, so that no upgrade or sync starts a ledger that was stopped.
  {{- end }}
  serviceName: {{ include "plimsoll.name" . }}-ledger
  # Otherwise a pod that is not ready would hold up the change that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "plimsoll.selector" (list . "ledger") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "plimsoll.selector" (list . "ledger") | nindent 8 }}
      annotations:
        # These are read only at the start.
        plimsoll/witnesses: {{ print $values.witnesses $values.witnessCa | sha256sum | quote }}
        {{- with $values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "plimsoll.pod" (list . $values) | nindent 6 }}
      {{- if $database }}
      {{- include "plimsoll.spread" (list . "ledger") | nindent 6 }}
      {{- end }}
      containers:
        - name: ledger
          command: [plimsoll-ledger, serve]
          {{- $variables := print (include "plimsoll.serviceVariables" (list . 7471)) "\n" (include "plimsoll.ledgerVariables" .) }}
          {{- include "plimsoll.container" (list . $values $variables) | nindent 10 }}
          {{- include "plimsoll.portsAndProbes" 7471 | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets}
            - {name: config, mountPath: /config}
            - {name: tls, mountPath: /tls}
            {{- if $database }}
            - {name: database, mountPath: /database}
            {{- end }}
      volumes:
        {{- include "plimsoll.ledgerSecrets" . | nindent 8 }}
        {{- include "plimsoll.serviceVolumes" (list . "ledger") | nindent 8 }}
        {{- if $database }}
        {{- include "plimsoll.databaseVolume" . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- include "plimsoll.claimSpec" . | nindent 8 }}
{{- range include "plimsoll.ledgerServices" . | splitList " " }}
---
# It has an address of its own and ignores readiness, so that neither a DNS cache nor a probe delays the
# validators: a ledger that has just started waits only briefly for their checkpoints.
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (list $ "ledger" .) | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "plimsoll.selector" (list $ "ledger") | nindent 4 }}
    {{- if $database }}
    statefulset.kubernetes.io/pod-name: {{ include "plimsoll.name" $ }}{{ . }}
    {{- end }}
  ports:
    - {name: grpc, port: 7471, targetPort: grpc, appProtocol: tls}
{{- end }}
{{- if gt (int $values.replicas) 1 }}
---
{{ include "plimsoll.disruptionBudget" (list . "ledger" 1) }}
{{- end }}
