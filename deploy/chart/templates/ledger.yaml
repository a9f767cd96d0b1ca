{{- $values := .Values.ledger }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "plimsoll.metadata" (list . "ledger" "-ledger") | nindent 2 }}
spec:
  # `replicas` is left at its default of 1, so that no upgrade or sync starts a ledger that was stopped.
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
      volumes:
        {{- include "plimsoll.ledgerSecrets" . | nindent 8 }}
        {{- include "plimsoll.serviceVolumes" (list . "ledger") | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- include "plimsoll.claimSpec" . | nindent 8 }}
---
# It has an address of its own and ignores readiness, so that neither a DNS cache nor a probe delays the
# validators: a ledger that has just started waits only briefly for their checkpoints.
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (list . "ledger" "-ledger") | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "plimsoll.selector" (list . "ledger") | nindent 4 }}
  ports:
    - {name: grpc, port: 7471, targetPort: grpc, appProtocol: tls}
