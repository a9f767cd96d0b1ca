prompts: ["{{question}}"]
providers: [file://provider.py]
tests: file://sums.csv
defaultTest:
  assert:
    - type: equals
      value: "{{answer}}"
      metric: exact
