# A part of deploy/smoke-test: a PostgreSQL that demands TLS and a password. Its data ends with its pod.

database_host=postgres.$namespace.svc

# Makes its Secrets and its Service, and database.yaml with the chart's values for it.
prepare_postgres() {
  local new=(openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1)
  "${new[@]}" -subj /CN=ca -keyout postgres-ca.key -out postgres-ca.crt 2>openssl.log
  "${new[@]}" -subj /CN=postgres -keyout postgres.key -out postgres.crt -CA postgres-ca.crt -CAkey postgres-ca.key \
    -addext basicConstraints=CA:FALSE -addext "subjectAltName=DNS:$database_host" 2>openssl.log
  {
    kube create secret tls postgres-tls --cert postgres.crt --key postgres.key
    kube create secret generic postgres-password --from-literal "password=$(openssl rand -hex 16)"
    kube create configmap postgres-ca --from-file ca.crt=postgres-ca.crt
    kube create service clusterip postgres --tcp 5432
  } >/dev/null
  cat >database.yaml <<END
ledger: {replicas: 3}
database:
  url: postgres://plimsoll@$database_host/plimsoll
  password: {secret: postgres-password}
  ca: {configMap: postgres-ca}
END
}

# Starts it with an empty database, in place of any that there is.
start_postgres() {
  : "${POSTGRES_IMAGE:?set it to the image of deploy/smoke/build-postgres-image, as the nodes can pull it}"
  [ -e database.yaml ] || prepare_postgres
  kube delete pod postgres --ignore-not-found --now >/dev/null
  kube create --filename - >/dev/null <<END
apiVersion: v1
kind: Pod
metadata: {name: postgres, labels: {app: postgres}}
spec:
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: postgres
      image: $POSTGRES_IMAGE
      imagePullPolicy: IfNotPresent
      command:
        - /bin/sh
        - -ec
        - |
          initdb --no-sync --no-locale --encoding UTF8 --auth reject
          echo 'hostssl plimsoll plimsoll all scram-sha-256' >"\$PGDATA/pg_hba.conf"
          printf '%s\n' "CREATE USER plimsoll PASSWORD '\$PASSWORD'" 'CREATE DATABASE plimsoll OWNER plimsoll' |
            postgres --single -c exit_on_error=on postgres
          exec postgres -h '*' -k '' -c ssl=on -c ssl_cert_file=/tls/tls.crt -c ssl_key_file=/tls/tls.key
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      env:
        - {name: PGDATA, value: /tmp/data}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: postgres-password, key: password}}}
      readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: tls, mountPath: /tls}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: tls, secret: {secretName: postgres-tls, defaultMode: 288}} # 0440
END
  kube wait pod/postgres --for condition=Ready --timeout 1m >/dev/null || fail "PostgreSQL has not started: $(kube logs postgres)"
}
