# A part of deploy/smoke-test: what is done to the chart as it is by default.

takes_traffic() {
  fetch "$1" 9470 /metrics | awk '/^plimsoll_submissions_total\{outcome="logged"\}/ { n = $2 } END { print n + 0; exit !n }' >taken
}

all_take_traffic() {
  local pods taken=()
  mapfile -t pods < <(validator_pods)
  [ ${#pods[@]} = 3 ] || fail "there are ${#pods[@]} validators"
  for pod in "${pods[@]}"; do
    eventually "$pod takes traffic" takes_traffic "$pod"
    taken+=("$(cat taken)")
  done
  step "  the three have logged ${taken[*]}"
}

starts_no_log() {
  kube delete pod plimsoll-ledger-0 >/dev/null
  eventually "the ledger finds no log $1" finds_no_log
  [ "$(secrets)" = "$first_secrets" ] || fail "a Secret has changed $1"
}

install_chart "$(new_key author)"
colleague=$(new_key colleague)
start_client

step "Calling with no token, a wrong one and the right one"
first_validator=$(validator_pods)
reader=$(openssl rand -hex 32)
reads() { fetch "$first_validator" 7470 /checkpoint --header "Authorization: Bearer $1" >/dev/null; }
refused "error: 401" fetch "$first_validator" 7470 /checkpoint
refused "error: 401" reads "$reader"
reads "$(secret plimsoll-first-token token)"
colleague_attests() { attest colleague colleague --key /inputs/colleague.pem; }
! colleague_attests || fail "a key outside the team attested its seal"

start_submitting

step "Scaling to 3 validators, and adding a token and a team's key"
sed -i.old -e 's/replicas: 1/replicas: 3/' -e "s|keys: \[|&\"$colleague\", |" values.yaml
cat >>values.yaml <<END
access:
  tokens: [{name: reader, rights: read, sha256: "$(printf %s "$reader" | openssl sha256 -r | cut -c -64)"}]
END
chart upgrade --wait
# A change to a pod has its files refreshed now, and not within a minute.
kube annotate pods "$first_validator" plimsoll-ledger-0 smoke=refresh >/dev/null
all_take_traffic
eventually "the first validator takes the new token" reads "$reader"
eventually "the ledger takes the new key" colleague_attests

step "Restarting the validators one by one"
for pod in $(validator_pods); do
  kube delete pod "$pod" >/dev/null
  rolled_out deployment/plimsoll-validator
  goes_on
done
all_take_traffic

step "Deleting the ledger's pod"
before=$(validator_pods)
kube delete pod plimsoll-ledger-0 >/dev/null
goes_on
rolled_out statefulset/plimsoll-ledger
restarts=$(kube get pods --selector $validators --output json | jq '[.items[].status.containerStatuses[].restartCount] | add')
[[ $(validator_pods) == "$before" && $restarts == 0 ]] || fail "a validator was restarted for the ledger's absence"

step "Upgrading, which replaces every pod"
upgrade_pods
all_take_traffic

stop_submitting
# This registry has no witness and no database.
serves_alert_metrics plimsoll-ledger-0 'witness|database'

step "Backing up, and losing the volume"
keep_checkpoint
back_up
kube scale statefulset/plimsoll-ledger --replicas 0 >/dev/null
kube delete pvc data-plimsoll-ledger-0 >/dev/null
kube scale statefulset/plimsoll-ledger --replicas 1 >/dev/null
eventually "the ledger finds no log" finds_no_log
chart upgrade
starts_no_log "after an upgrade"
release rollback 1
starts_no_log "after a rollback to the install"
release uninstall --wait
chart install
starts_no_log "after a second install"
refused 'a second would be a fork' task init

step "Restoring"
task restore --from /backup/log --checkpoint checkpoint
is_restored
