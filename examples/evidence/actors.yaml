# A reader's actors file: whose keys are whose, known from somewhere other than the record.
- {public_key: lab.pub, party: The lab, roles: [claimant, operator, evaluator, steward]}
- {public_key: auditor.pub, party: The audit office, roles: [verifier]}
