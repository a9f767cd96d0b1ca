# A part of deploy/smoke-test: installs the release, and looks at it.

validators=app.kubernetes.io/component=validator

step() { printf '%4ds  %s\n' "$SECONDS" "$*"; }
fail() { echo "smoke-test: $*" >&2 && exit 1; }
kube() { kubectl --namespace "$namespace" "$@"; }
task() { "$deploy/ledger-task" --namespace "$namespace" "$@" >task.log 2>&1 || fail "$(cat task.log)"; }
release() { helm --namespace "$namespace" "$1" plimsoll "${@:2}" >/dev/null; }
chart() { release "$1" "$deploy/chart" --values values.yaml "${@:2}"; }
rolled_out() { kube rollout status "$1" --timeout 3m >/dev/null; }
secret() { kube get secret "$1" --output json | jq -r --arg file "$2" '.data[$file] | @base64d'; }
secrets() { kube get secrets --selector app.kubernetes.io/name=plimsoll --output json | jq '[.items[].data]' | openssl sha256; }
log_key() { kube exec plimsoll-ledger-0 -- plimsoll-ledger show-key; }
uids() { kube get pods --selector app.kubernetes.io/name=plimsoll --output json | jq -r '.items[].metadata | select(.deletionTimestamp | not).uid'; }

validator_pods() {
  kube get pods --selector $validators --output json |
    jq -r '.items[].metadata | select(.deletionTimestamp | not).name'
}

# eventually WHAT COMMAND...
eventually() {
  local deadline=$((SECONDS + 150))
  until "${@:2}"; do
    [ ! -e failed ] || fail "a submission failed: $(cat failed)"
    ((SECONDS < deadline)) || fail "gave up waiting until $1"
    sleep 1
  done
}

# refused MESSAGE COMMAND...
refused() {
  local said
  ! said=$("${@:2}" 2>&1) || fail "this should have been refused: ${*:2}"
  [[ $said == *"$1"* ]] || fail "${*:2} failed, but not with '$1': $said"
}

# fetch POD PORT PATH [CURL-OPTION...], checking the certificate as a client in the cluster would.
fetch() (
  host=plimsoll.$namespace.svc
  [[ $1 != *ledger* ]] || host=plimsoll-ledger.$namespace.svc
  exec 3< <(exec kubectl --namespace "$namespace" port-forward --address 127.0.0.1 "$1" ":$2" 2>>forward.log)
  trap 'kill $! 2>/dev/null || true' EXIT
  read -r -t 30 _ _ address _ <&3 || fail "cannot forward a port of $1: $(cat forward.log)"
  curl --silent --show-error --fail --max-time 20 --noproxy '*' --cacert ca.pem \
    --connect-to "::$address" "${@:4}" "https://$host$3"
)

# install_chart AUTHOR [HELM-OPTION...]: AUTHOR is the public key of the one team.
install_chart() {
  local began=$SECONDS
  step "Installing in $namespace"
  cat >values.yaml <<END
image: $IMAGE
origin: smoke.test/$namespace
backup: {claim: backup, schedule: "@yearly"}
validator:
  replicas: 1
  autoscaling: {enabled: false}
  resources: {requests: {cpu: 50m}}
ledger:
  teams: [{name: smoke, keys: ["$1"]}]
  storage: {size: 1Gi}
  resources: {requests: {cpu: 50m}}
END
  kube create --filename - >/dev/null <<END
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: backup}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
END
  chart install --wait "${@:2}"
  step "  ready after $((SECONDS - began)) s"
  first_key=$(log_key)
  first_secrets=$(secrets)
  secret plimsoll-validator-tls ca.crt >ca.pem
}

# upgrade_pods [HELM-OPTION...]: an upgrade that must replace every pod, and change no Secret.
upgrade_pods() {
  uids >before
  chart upgrade --wait --set validator.podAnnotations.smoke=upgraded --set ledger.podAnnotations.smoke=upgraded "$@"
  rolled_out deployment/plimsoll-validator
  rolled_out statefulset/plimsoll-ledger
  ! uids | grep -Ff before || fail "the upgrade left a pod as it was"
  [ "$(log_key)" = "$first_key" ] || fail "the upgrade changed the log's key"
  [ "$(secrets)" = "$first_secrets" ] || fail "the upgrade changed a Secret"
}

# serves_alert_metrics LEDGER-POD EXCEPTIONS: the names that match the regular expression are not needed.
serves_alert_metrics() {
  local validator
  step "Checking that each metric of the alert rules is served"
  validator=$(validator_pods | sed -n 1p)
  refused "error: 401" fetch "$validator" 7470 /checkpoint
  fetch "$1" 9470 /metrics >metrics
  fetch "$validator" 9470 /metrics >>metrics
  grep -oE 'plimsoll_[a-z_]+' "$deploy/chart/alerts.yaml" | grep -vE "$2" | sort -u | while read -r metric; do
    grep -qE "^${metric}[ {]" metrics || fail "nothing serves $metric"
  done
}

keep_checkpoint() {
  fetch "$(validator_pods | sed -n 1p)" 7470 /checkpoint --header "Authorization: Bearer $(secret plimsoll-first-token token)" >checkpoint
}

back_up() {
  kube create job backup --from cronjob/plimsoll-backup >/dev/null
  kube wait job/backup --for condition=Complete --timeout 3m >/dev/null
  # While its pod exists, the ledger's claim cannot go.
  kube delete job backup --cascade=foreground >/dev/null
}

# The first ledger has exited because there is no log, and not for any other reason.
finds_no_log() { [[ $(kube logs plimsoll-ledger-0 2>&1) == *"holds no log"* ]]; }
