created_at: 2027-01-02T00:00:00Z
subject:
  name: canned-arithmetic-lm-eval
  system_under_test:
    model: canned-v1
    prompt_path: ../prompt.txt
    config_path: ../canned.py
dataset:
  path: [../sums.jsonl, ../products.jsonl]
  sampling: exhaustive
  held_out: false
harness:
  tool: lm-eval
  version: 0.4.13
  config_path: tasks/group.yaml
metrics:
  - id: correct
    name: carrying/exact_match
    definition_uri: examples/harnesses/lm-eval/tasks/group.yaml
    direction: higher_is_better
decision_rule:
  expression: correct.mean >= 0.6
  precision: 6
planned_attempts: 3
analysis_plan: Report the mean against the sealed threshold.
