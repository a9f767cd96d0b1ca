created_at: 2027-01-02T00:00:00Z
subject:
  name: canned-arithmetic-promptfoo
  system_under_test:
    model: canned-v1
    prompt_path: ../prompt.txt
    config_path: ../canned.py
dataset:
  path: sums.csv
  sampling: exhaustive
  held_out: false
harness:
  tool: promptfoo
  version: 0.126.0
  config_path: promptfooconfig.yaml
metrics:
  - id: correct
    name: exact
    definition_uri: examples/harnesses/promptfoo/promptfooconfig.yaml
    direction: higher_is_better
decision_rule:
  expression: correct.mean >= 0.6
  precision: 6
planned_attempts: 3
analysis_plan: Report the mean against the sealed threshold.
