# A part of deploy/smoke-test: what is done to three ledgers on a database.

ledgers=(plimsoll-ledger-{0..2})

# gauge POD NAME
gauge() { fetch "$1" 9470 /metrics | awk -v name="$2" '$1 == name { print $2 }'; }

# Prints the one pod that leads, while all are ready.
leader() {
  local pod leaders=()
  for pod in "${ledgers[@]}"; do
    [ "$(gauge "$pod" plimsoll_leader)" = 0 ] || leaders+=("$pod")
  done
  [ ${#leaders[@]} = 1 ] || fail "not one ledger leads, but: ${leaders[*]}"
  echo "${leaders[0]}"
}

# A StatefulSet's status may still count a pod that has just gone.
is_ready() { kube wait "pod/$1" --for condition=Ready --timeout 1s >/dev/null 2>&1; }

has_all_entries() { [ "$(gauge "$1" plimsoll_tree_size)" = "$(sed -n 2p checkpoint)" ]; }

start_postgres
install_chart "$(new_key author)" --values database.yaml
start_client
start_submitting

step "Deleting the leader's pod, while no new one may start"
first_leader=$(leader)
# So it is another ledger that goes on, and not this one again.
kube create quota no-new-pod --hard pods=0 >/dev/null
kube delete pod "$first_leader" >/dev/null
goes_on
kube delete quota no-new-pod >/dev/null
eventually "$first_leader is back" is_ready "$first_leader"
second_leader=$(leader)
step "  $second_leader has taken over from $first_leader"

step "Deleting that leader's pod, with its volume"
kube delete pvc "data-$second_leader" --wait=false >/dev/null
kube delete pod "$second_leader" >/dev/null
goes_on
eventually "$second_leader has joined anew" is_ready "$second_leader"

step "Upgrading, which replaces every pod"
upgrade_pods --values database.yaml
goes_on

stop_submitting
# This registry has no witness.
serves_alert_metrics "$(leader)" witness

step "Backing up the database, and losing it"
keep_checkpoint
back_up
for pod in "${ledgers[@]}"; do eventually "$pod has every entry" has_all_entries "$pod"; done
start_postgres

step "Restoring it from the last ledger's volume"
task --replica 2 restore --checkpoint checkpoint
is_restored
