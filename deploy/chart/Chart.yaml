apiVersion: v2
name: plimsoll
description: A pre-registration registry for evaluations, as stateless validators in front of a ledger or its replicas
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` before a validator stops, since the image has no program for that.
kubeVersion: ">=1.30.0-0"
