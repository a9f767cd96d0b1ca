# Paths are relative to this file. Only their digests are logged.
created_at: 2027-01-02T00:00:00Z

subject:
  name: english-plurals
  system_under_test:
    model: suffix-rules
    prompt_path: rules.txt
    config_path: settings.txt

dataset:
  path: nouns.csv # 40 model-labelled nouns
  sampling: other
  held_out: false

harness:
  tool: quickstart
  version: 1.0
  config_path: src/main.rs

metrics:
  - id: exact
    definition_uri: examples/quickstart/src/main.rs
    direction: higher_is_better
  - id: overlap
    definition_uri: examples/quickstart/src/main.rs
    direction: higher_is_better

decision_rule:
  expression: exact.mean >= 0.80 AND overlap.p10 >= 0.5
  primary_metric: exact
  precision: 4

planned_attempts: 3
analysis_plan: Report the share of exact plurals against the sealed threshold, whatever it is.
