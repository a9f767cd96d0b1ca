#!/bin/sh
# All 2,000 pairs were rated. The null result excludes the claim, which retires once the auditor confirms.
set -eu
cp "$(dirname "$0")/plan.yaml" "$(dirname "$0")/actors.yaml" .
plimsoll keygen --key lab.pem --public lab.pub
plimsoll keygen --key auditor.pem --public auditor.pub
export PLIMSOLL_KEY_FILE=lab.pem
record=powered-exclusion.record.json

plimsoll record new plan.yaml --out $record
printf 'pairs,wins\n2000,1009\n' >counts.csv
plimsoll record add $record result size=0.0468 power=0.9974 p=0.3519 --evidence counts.csv
plimsoll record add $record evaluation
plimsoll record add $record exclusion

# Refused under I6: nobody has verified. Refused under ROLE: the lab is no verifier.
plimsoll record add $record retirement && exit 1
plimsoll record add $record verification confirmed --evidence counts.csv && exit 1

echo 'Recounted from the ratings: 1,009 wins in 2,000 pairs.' >recount.txt
plimsoll record add $record verification confirmed --evidence recount.txt --key auditor.pem
plimsoll record add $record retirement

plimsoll record check $record --actors actors.yaml
