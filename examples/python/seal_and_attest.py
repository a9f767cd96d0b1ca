"""Seals a claim and attests one attempt through the gRPC API, with no Plimsoll code.

It needs no canonicaliser for what it signs: Validate returns those bytes. See README.md.
"""

import argparse
import base64
import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import grpc
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from plimsoll.v1 import registry_pb2 as api
from plimsoll.v1.registry_pb2_grpc import RegistryStub

VERSIONS = {"plimsoll_version": "prereg-v1", "canon_version": "plimsoll-canon-v1"}
PROMPT = "Is this word a palindrome?"
DATASET = [
    {"word": word, "answer": answer}
    for word, answer in [("level", True), ("Kayak", True), ("anchor", False), ("tide", False)]
]


def canonical(value: object) -> bytes:
    """Canonical bytes of what must stay here. Right for ASCII text, booleans and integers."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return b"plimsoll-canon-v1\n" + text.encode()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def seal() -> dict[str, object]:
    rows = b"\n".join(sorted(canonical(row) for row in DATASET))
    no_settings = digest(canonical({}))
    return {
        **VERSIONS,
        "created_at": "2027-01-02T00:00:00Z",
        "subject": {
            "name": "palindromes",
            "system_under_test": {
                "model": "reverse-and-compare",
                "prompt_sha256": digest(canonical(PROMPT)),
                "config_sha256": no_settings,
            },
        },
        "dataset": {
            "sha256": digest(b"plimsoll-dataset-v1\n" + rows),
            "n": len(DATASET),
            "sampling": "other",
            "held_out": False,
        },
        "harness": {"tool": "seal_and_attest.py", "version": "1", "config_sha256": no_settings},
        "metrics": [
            {
                "id": "acc",
                "name": "accuracy",
                "definition_uri": "examples/python/seal_and_attest.py",
                "direction": "higher_is_better",
            }
        ],
        "decision_rule": {
            "expression": "acc.mean >= 0.75",
            "primary_metric": "acc",
            "threshold": "0.75",
            "comparison": ">=",
            "precision": 2,
        },
        "exclusions": [],
        "planned_attempts": 1,
        "analysis_plan": "Report the accuracy against the sealed threshold.",
    }


def evaluate(seal_hash: str) -> dict[str, object]:
    scores = [(row["word"] == str(row["word"])[::-1]) == row["answer"] for row in DATASET]
    mean = (Decimal(sum(scores)) / len(scores)).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return {
        **VERSIONS,
        "created_at": now(),
        "seal_hash": seal_hash,
        "n_evaluated": len(scores),
        "results": [
            {"metric_id": "acc", "aggregate": "mean", "value": str(mean)},
            {"metric_id": "acc", "aggregate": "count", "value": str(len(scores))},
        ],
    }


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def submit(
    registry: RegistryStub, key: Ed25519PrivateKey, kind: str, document: Mapping[str, object]
) -> api.SubmitResponse:
    checked = registry.Validate(api.ValidateRequest(signed_json=json.dumps(document)), timeout=30)
    # Sign only what was asked for, whatever the registry sends back.
    if json.loads(checked.canonical.removeprefix(b"plimsoll-canon-v1\n")) != document:
        raise ValueError("the registry returned another document")
    signature = base64.b64encode(key.sign(checked.canonical)).decode()
    request = api.SubmitRequest(
        signed_json=json.dumps({kind: document, "signature": signature}),
        public_key=key.public_key().public_bytes_raw(),
    )
    reply: api.SubmitResponse = registry.Submit(request, timeout=30)
    return reply


def connect(registry: str, token_file: Path | None, ca_file: Path | None) -> grpc.Channel:
    """With a token, under TLS. Calls go to each address of the registry's name in turn."""
    options = [("grpc.lb_policy_name", "round_robin")]
    if token_file is None:
        return grpc.insecure_channel(registry, options)
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(ca_file.read_bytes() if ca_file else None),
        grpc.access_token_call_credentials(token_file.read_text(encoding="utf-8").strip()),
    )
    return grpc.secure_channel(registry, credentials, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", help="a validator, as HOST:PORT")
    parser.add_argument("key", type=Path, help="an Ed25519 key in PKCS#8 PEM")
    parser.add_argument("receipt", type=Path, help="where to write the receipt")
    parser.add_argument("--token-file", type=Path, help="the token of a secured registry")
    parser.add_argument("--ca-file", type=Path, help="its certificate authority, if private")
    arguments = parser.parse_args()
    key = load_pem_private_key(arguments.key.read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        parser.error("the key is not an Ed25519 key")

    with connect(arguments.registry, arguments.token_file, arguments.ca_file) as channel:
        registry = RegistryStub(channel)
        seal_hash = submit(registry, key, "seal", seal()).digest
        submit(registry, key, "start", {"starts": seal_hash, "created_at": now()})
        attested = submit(registry, key, "attestation", evaluate(seal_hash))
        pieces = registry.GetHistory(api.GetHistoryRequest(subject=seal_hash), timeout=30)
        receipt = "".join(piece.receipt_json for piece in pieces)
    arguments.receipt.write_text(receipt, encoding="utf-8")
    print(f"{api.Verdict.Name(attested.verdict)}, attempt {attested.attempt} of {seal_hash}")


if __name__ == "__main__":
    main()
