# An example for .gitlab-ci.yml. Plimsoll has no public address, so this takes it from a submodule at
# vendor/plimsoll. ./evaluate and ./publish stand for your own commands.
#
# Protect the release tags, and add these under Settings > CI/CD > Variables, each of them protected:
#
#   PLIMSOLL_REGISTRY   masked
#   PLIMSOLL_LOG_KEY    or PLIMSOLL_TRUST, of type File
#   PLIMSOLL_TOKEN      masked; one that may write for the environment "evaluation", one that may read for "release"
#   PLIMSOLL_KEY_FILE   of type File, for "evaluation" alone. A PEM has several lines, so it cannot be
#                       masked; this way the variable holds only a path
#   PLIMSOLL_CA_FILE    of type File, if the registry has an authority of its own

.plimsoll:
  # An image that has plimsoll and jq spares the build.
  image: rust:1.95
  rules:
    - if: $CI_COMMIT_TAG
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    GATE_PREREG: prereg.yaml
    # A folder for each job, so that another job's files are never uploaded as this one's.
    GATE_OUT: plimsoll-gate/$CI_JOB_ID
  before_script:
    - command -v jq || { apt-get update -qq && apt-get install -y -qq jq; }
    - plimsoll_root=$(mktemp -d)
    - vendor/plimsoll/pipelines/install "$plimsoll_root"
    - export PATH="$PATH:$plimsoll_root/bin"
  artifacts:
    when: always
    paths:
      - plimsoll-gate/$CI_JOB_ID/

# Each run of this job is an attempt, and one that is cancelled stays in the history as abandoned.
gate:
  extends: .plimsoll
  stage: test
  retry: 0
  interruptible: false
  resource_group: plimsoll
  environment:
    name: evaluation
    action: verify
  variables:
    GATE_COMMAND:
      value: ./evaluate results.jsonl
      expand: false
    GATE_RESULTS: results.jsonl
  script:
    - vendor/plimsoll/pipelines/gate

# This job can be run again at no cost. It asks the registry anew, in case the claim no longer stands.
release:
  extends: .plimsoll
  stage: deploy
  needs:
    - job: gate
      artifacts: false
  environment:
    name: release
  script:
    - vendor/plimsoll/pipelines/gate
    - ./publish "$GATE_OUT/report.html"
