name: Plimsoll release gate
description: Runs a pre-registered evaluation, or reads its history, and fails unless the claim has passed.

inputs:
  prereg:
    description: The pre-registration.
    default: prereg.yaml
  command:
    description: The evaluation, in bash. Without it no attempt is made, and the logged history decides.
  results:
    description: The file that the command writes, or the folder that it writes one run into.
  registry:
    description: The validator's URL, from a secret.
    required: true
  token:
    description: The registry's token, from a secret. Without a command, one that may only read will do.
  key:
    description: The signing key in PEM, from a secret. Only a command needs it.
  log-key:
    description: The key of the log to trust. Either this or `trust` is needed.
  trust:
    description: The path of a policy file of the logs and witnesses to trust.
  ca-file:
    description: The path of certificate authorities to accept beside the system's.

outputs:
  passed:
    description: Whether the gate is open, as `true` or `false`.
    value: ${{ steps.gate.outputs.passed }}
  verdict:
    description: PASS, FAIL, INVALID or UNTRIED, or empty without a receipt. A PASS alone does not open the gate.
    value: ${{ steps.gate.outputs.verdict }}
  attempts:
    description: How many attempts the seal has, or empty without a receipt.
    value: ${{ steps.gate.outputs.attempts }}
  receipt:
    description: The path of the receipt, or empty.
    value: ${{ steps.gate.outputs.receipt }}
  report:
    description: The path of the HTML report, or empty.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install plimsoll, unless it is on PATH
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/../install" "$RUNNER_TEMP/plimsoll"

    - name: Gate on the verdict
      id: gate
      shell: bash
      env:
        GATE_PREREG: ${{ inputs.prereg }}
        GATE_COMMAND: ${{ inputs.command }}
        GATE_RESULTS: ${{ inputs.results }}
        PLIMSOLL_REGISTRY: ${{ inputs.registry }}
        PLIMSOLL_TOKEN: ${{ inputs.token }}
        PLIMSOLL_KEY: ${{ inputs.key }}
        PLIMSOLL_LOG_KEY: ${{ inputs.log-key }}
        PLIMSOLL_TRUST: ${{ inputs.trust }}
        PLIMSOLL_CA_FILE: ${{ inputs.ca-file }}
      run: |
        GATE_OUT=$(mktemp -d "$RUNNER_TEMP/plimsoll-gate.XXXXXX")
        export GATE_OUT PATH="$PATH:$RUNNER_TEMP/plimsoll/bin"
        exec "$GITHUB_ACTION_PATH/../gate"
