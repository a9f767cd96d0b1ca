# The plan of both example records.
record_id: prompt-preference
claim:
  statement: Raters prefer the new summary prompt in at least 55% of pairs.
  scope: A made-up study, to show the format.

registered_model:
  family: binomial
  hypotheses:
    null: theta = 0.5
    alternative: theta >= 0.55
  parameters:
    - {parameter_id: theta, description: the share of pairs in which the new prompt wins}
  predictions:
    - {probe_id: chance, observable: share of wins, at: {theta: 0.5}, value: 0.5}
    - {probe_id: claimed, observable: share of wins, at: {theta: 0.55}, value: 0.55}

parameter_regions:
  search: {theta: 0..1}
  power: {theta: 0.55..1}
  refutation: {theta: 0.55..1}

registered_procedure:
  description: A one-sided exact binomial test at 0.05, on 2,000 pairs or as many as are rated.
  registration: prospective
  planned_attempts: 1
  metrics:
    - {metric_id: size, description: the test's chance of a false signal}
    - {metric_id: power, description: its lowest power over the power region}
    - {metric_id: p, description: the p-value}
  gates:
    - {kind: calibration, criterion: size <= 0.05}
    - {kind: power, criterion: power >= 0.9}
  outcome_rule:
    signal: p <= 0.05
    null: p > 0.05

governance:
  retirement: {min_verifications: 1, verifiers: [auditor]}

actors:
  # With no public_key, this is whoever runs `record new`.
  - {actor_id: lab, kind: organization, affiliation: lab, roles: [claimant, operator, evaluator, steward]}
  - {actor_id: auditor, kind: organization, affiliation: audit-office, roles: [verifier], public_key: auditor.pub}
