#!/bin/sh
# Only 60 pairs were rated. The null result conforms, as inadmissible, and excludes nothing.
set -eu
cp "$(dirname "$0")/plan.yaml" .
plimsoll keygen --key lab.pem
plimsoll keygen --key auditor.pem --public auditor.pub
export PLIMSOLL_KEY_FILE=lab.pem
record=underpowered-null.record.json

plimsoll record new plan.yaml --out $record
printf 'pairs,wins\n60,32\n' >counts.csv
plimsoll record add $record result size=0.0462 power=0.1821 p=0.3494 --evidence counts.csv
plimsoll record add $record evaluation

# Refused under I3: the power gate failed.
plimsoll record add $record exclusion && exit 1

plimsoll record check $record --artifact counts.csv=counts.csv
