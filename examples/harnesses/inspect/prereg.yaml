created_at: 2027-01-02T00:00:00Z
subject:
  name: canned-arithmetic-inspect
  system_under_test:
    model: mockllm/model
    prompt_path: ../prompt.txt
    config_path: ../canned.py
dataset:
  path: ../sums.jsonl
  sampling: exhaustive
  held_out: false
harness:
  tool: inspect
  version: 0.3.299
  config_path: task.py
metrics:
  - id: correct
    name: match
    definition_uri: examples/harnesses/inspect/task.py
    direction: higher_is_better
decision_rule:
  expression: correct.mean >= 0.6
  precision: 6
planned_attempts: 3
analysis_plan: Report the mean against the sealed threshold.
