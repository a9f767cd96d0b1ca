# A part of deploy/smoke-test: a pod with `plimsoll`, which submits and audits.

writers=(a b)
most_submissions=1000

# The image has no shell, so each command of the client is one `exec`.
client() { kube exec client -- plimsoll --json "$@"; }
logged() { cat attempts.* | wc -l; }

# new_key NAME: prints the public half.
new_key() {
  mkdir -p inputs
  openssl genpkey -algorithm ed25519 | tee "inputs/$1.pem" | openssl pkey -pubout -outform DER | tail -c 32 | openssl base64
}

# Starts the pod with the keys that there are, and makes the seal that all attempts are for.
start_client() {
  local digest name writer score=0
  digest=sha256:$(printf '%064d' 0)
  cat >inputs/prereg.yaml <<END
created_at: 2027-01-01T00:00:00Z
subject:
  name: smoke
  system_under_test: {model: none, prompt_sha256: "$digest", config_sha256: "$digest"}
dataset: {sha256: "$digest", n: 1, sampling: exhaustive, held_out: false}
harness: {tool: smoke-test, version: "1", config_sha256: "$digest"}
metrics: [{id: score, definition_uri: deploy/smoke-test, direction: higher_is_better}]
decision_rule: {expression: score.mean >= 1, precision: 1}
planned_attempts: 1
analysis_plan: Count the attempts.
END
  # Each differs, since the same results again would be a replay.
  for name in colleague restored $(for writer in "${writers[@]}"; do seq -f "$writer-%g" $most_submissions; done); do
    printf 'score\n%d\n' $((++score)) >"inputs/$name.csv"
  done
  cp ca.pem inputs
  kube create configmap inputs --from-file inputs >/dev/null
  kube create --filename - >/dev/null <<END
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  enableServiceLinks: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: client
      image: $IMAGE
      imagePullPolicy: IfNotPresent
      # Something that keeps running. It listens on loopback, and nothing calls it.
      command: [plimsoll, witness, --name, idle, --data, /tmp/idle]
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      env:
        - {name: PLIMSOLL_HOME, value: /tmp/home}
        - {name: PLIMSOLL_KEY_FILE, value: /inputs/author.pem}
        - {name: PLIMSOLL_REGISTRY, value: "https://plimsoll-headless.$namespace.svc:7470"}
        - {name: PLIMSOLL_CA_FILE, value: /inputs/ca.pem}
        - {name: PLIMSOLL_TOKEN_FILE, value: /token/token}
        - {name: PLIMSOLL_LOG_KEY, value: "$first_key"}
        - {name: PLIMSOLL_RETRY_FOR, value: "120"}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: inputs, mountPath: /inputs}
        - {name: token, mountPath: /token}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: inputs, configMap: {name: inputs}}
    - {name: token, secret: {secretName: plimsoll-first-token}}
END
  kube wait pod/client --for condition=Ready --timeout 3m >/dev/null
  seal=$(client seal /inputs/prereg.yaml --out /tmp/seal.json | jq -r .seal_hash)
}

# attest WRITER RESULTS [OPTION...]: notes the attempt's number in attempts.WRITER, or why not in WRITER.log.
attest() {
  local began=$SECONDS
  client --home "/tmp/$1" attest "$seal" "/inputs/$2.csv" --out "/tmp/$1.json" "${@:3}" >"$1.json" 2>"$1.log" ||
    { cat "$1.json" >>"$1.log" && return 1; }
  jq -c --argjson seconds $((SECONDS - began)) '{attempt, $seconds}' "$1.json" >>"attempts.$1"
}

# submit WRITER: attests one new results file after another, until there is a file named stop.
submit() {
  for n in $(seq $most_submissions); do
    [ ! -e stop ] || return 0
    attest "$1" "$1-$n" || { cp "$1.log" failed && return 1; }
    sleep 0.2
  done
  echo "$1 has run out of results files" >failed && return 1
}

has_logged() { (($(logged) >= $1)); }
goes_on() { eventually "submissions go on" has_logged $(($(logged) + 4)); }

start_submitting() {
  local writer
  step "Submitting"
  for writer in "${writers[@]}"; do
    touch "attempts.$writer"
    submit "$writer" &
  done
  goes_on
}

numbered_once() {
  jq -se 'map(.attempt) | sort == [range(1; length + 1)]' attempts.* >/dev/null ||
    fail "the attempts are not numbered 1 to $(logged), once each: $(jq -sc 'map(.attempt) | sort' attempts.*)"
}

# Prints what the audit found, if that is clean.
audit() {
  client --home /tmp/auditor audit --from-start >audit.json || fail "the audit is not clean: $(cat audit.json)"
  jq -ce 'select(.outcome == "clean") | {entries, attempts, root}' audit.json
}

answers() { client --home /tmp/auditor list >/dev/null; }

# Ends the submissions, and audits them.
stop_submitting() {
  step "Auditing"
  touch stop
  wait
  [ ! -e failed ] || fail "a submission failed: $(cat failed)"
  numbered_once
  audited=$(audit)
  [ "$(jq .attempts <<<"$audited")" = "$(logged)" ] || fail "$(logged) were submitted, and the audit found $audited"
  step "  $(logged) submissions, none failed, the slowest in $(jq -s 'map(.seconds) | max' attempts.*) s; clean: $audited"
}

# After a restore, the log is the one that was last audited, and goes on from there.
is_restored() {
  eventually "the registry answers" answers
  [ "$(audit)" = "$audited" ] || fail "the restored log is not $audited: $(cat audit.json)"
  attest a restored || fail "the restored log takes no attempt: $(cat a.log)"
  numbered_once
}
