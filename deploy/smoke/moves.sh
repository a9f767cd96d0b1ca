# A part of deploy/smoke-test: moves a log into a database and out again, as docs/kubernetes.md says to.

# move LEDGERS [HELM-OPTION...]
move() {
  keep_checkpoint
  kube scale statefulset/plimsoll-ledger --replicas 0 >/dev/null
  task backup --to /backup/log
  kube delete pvc --selector app.kubernetes.io/instance=plimsoll,app.kubernetes.io/component=ledger --timeout 1m >/dev/null
  chart upgrade "${@:2}"
  kube scale statefulset/plimsoll-ledger --replicas "$1" >/dev/null
  kube wait pvc/data-plimsoll-ledger-0 --for create >/dev/null
  task restore --from /backup/log --checkpoint checkpoint
  rolled_out statefulset/plimsoll-ledger
  rolled_out deployment/plimsoll-validator
  goes_on
}

start_postgres
install_chart "$(new_key author)"
start_client
start_submitting

step "Moving the log into the database, with two ledgers"
move 2 --values database.yaml --set ledger.replicas=2

step "Adding a third"
chart upgrade --wait --values database.yaml
rolled_out statefulset/plimsoll-ledger
rolled_out deployment/plimsoll-validator
goes_on

step "Moving the log out"
refused 'stop them and take a backup first' chart upgrade
move 1

stop_submitting
