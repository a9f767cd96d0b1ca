created_at: 2027-01-02T00:00:00Z
subject:
  name: canned-arithmetic-deepeval
  system_under_test:
    model: canned-v1
    prompt_path: ../prompt.txt
    config_path: ../canned.py
dataset:
  path: ../sums.jsonl
  sampling: exhaustive
  held_out: false
harness:
  tool: deepeval
  version: 4.3.1
  config_path: sums.py
metrics:
  - id: correct
    name: Exact Match
    definition_uri: examples/harnesses/deepeval/sums.py
    direction: higher_is_better
decision_rule:
  expression: correct.mean >= 0.6
  precision: 6
planned_attempts: 3
analysis_plan: Report the mean against the sealed threshold.
