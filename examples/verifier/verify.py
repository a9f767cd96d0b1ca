"""Verify a Plimsoll receipt: python verify.py RECEIPT LOG_KEY_FILE

Leaves out schemas (unknown members, NFC, line ends), verdicts, cosignatures and a record's rules.
"""

import json
import sys
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

from nacl.signing import VerifyKey
from rfc8785 import dumps


def need(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError


def prove(leaf: bytes, index: int, proof: list[str], size: int, root: str) -> None:
    need(0 <= index < size)
    node, last = sha256(b"\0" + leaf).digest(), size - 1
    for other in map(b64decode, proof):  # RFC 9162, section 2.1.3.2
        need(last > 0, len(other) == 32)
        while index == last and index % 2 == 0:
            index, last = index // 2, last // 2
        node = sha256(b"\1" + (other + node if index % 2 else node + other)).digest()
        index, last = index // 2, last // 2
    need(last == 0, node == b64decode(root))


data, log_keys = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2]).read_text("utf-8")
check = "checkpoint"
sys.excepthook = lambda *_: print(check, file=sys.stderr)  # Any exception fails the current check.
receipt, trusted = json.loads(data), [line.split("+", 2) for line in log_keys.split()]
text, lines = receipt["checkpoint"].split("\n\n")
origin, size, root = text.split("\n")
keys = {key_id: b64decode(key) for name, key_id, key in trusted if name == origin}
named = [b64decode(x.split()[2]) for x in lines.split("\n") if x.startswith(f"— {origin} ")]
key, signature = next((keys[x[:4].hex()], x[4:]) for x in named if x[:4].hex() in keys)
need(receipt["format"] == "plimsoll-receipt-v1", key[0] == 1)
VerifyKey(key[1:]).verify(f"{text}\n".encode(), signature)

check = "inclusion"
entries = [e for history in receipt["histories"] for e in history["entries"]]
for e in [*entries, receipt["tally"]]:
    prove(dumps(e["leaf"]), e["index"], e["proof"], int(size), root)
tally, leaves = receipt["tally"]["leaf"], {e["index"]: e["leaf"] for e in entries}
need(tally["kind"] == "tally", receipt["tally"]["index"] == int(size) - 1)

check = "completeness"
histories = {h["entries"][0]["leaf"]["digest"]: h["entries"] for h in receipt["histories"]}
for h in receipt["histories"]:
    at, own = [e["index"] for e in h["entries"]], [e["leaf"] for e in h["entries"]]
    subject, times = own[0]["digest"], [x["time"] for x in [*own, tally]]
    need(all(x["subject"] == subject for x in own), at == sorted(set(at)), times == sorted(times))
    need([x.get("previous") for x in own] == [None, *at[:-1]])
    latest = bytes.fromhex(subject.removeprefix("sha256:")) + at[-1].to_bytes(8)
    prove(latest, h["tally_index"], h["tally_proof"], tally["size"], tally["root"])
connected = [receipt["subject"]]
for x in (e["leaf"] for subject in connected for e in histories[subject]):  # The list grows.
    newer = x["digest"] if x["kind"] == "supersession" else None
    connected += {newer, *map(x.get, ("supersedes", "seal", "team"))} - {None, *connected}
seals = {i: x for i, x in leaves.items() if x["kind"] == "seal"}
replacing = {i + 1: x for i, x in seals.items() if "supersedes" in x}
need(len(connected) == len(receipt["histories"]), not seals or len(seals) == len(replacing) + 1)
need(set(replacing) == {i for i, x in leaves.items() if x["kind"] == "supersession"})
for i, x in replacing.items():
    need(leaves[i]["subject"] == x["supersedes"])
    need(all(leaves[i][m] == x[m] for m in ("digest", "key", "signature", "time")))

check, report = "numbering", []
for subject, history in histories.items():
    attempts = [e["leaf"]["attempt"] for e in history if e["leaf"]["kind"] == "attestation"]
    need(attempts == list(range(1, len(attempts) + 1)))
    need(len({e["leaf"]["digest"] for e in history}) == len(history))
    counts = {"seal": f"{len(attempts)} attempts", "event": f"{len(history)} events"}
    if count := counts.get(history[0]["leaf"]["kind"]):
        report.append(f"{subject} {count}")

check = "authority"
for seal in seals.values():
    rosters = histories[seal["team"]] if "team" in seal else []
    for e in histories[seal["subject"]]:
        past = [r["document"]["keys"] for r in rosters if r["index"] < e["index"]]
        need(e["leaf"]["key"] in (past[-1] if rosters else [seal["key"]]))

check = "documents"
for x, doc in [(e["leaf"], e["document"]) for e in entries if e["index"] not in replacing]:
    hashed = signed = b"plimsoll-canon-v1\n" + dumps(doc)
    if x["kind"] == "event":
        hashed, signed = dumps(doc), b"saer-core-1/event\n" + dumps(doc)
    need(x["digest"] == "sha256:" + sha256(hashed).hexdigest())
    VerifyKey(b64decode(x["key"])).verify(signed, b64decode(x["signature"]))
    if member := {"start": "starts", "attestation": "seal_hash"}.get(x["kind"]):
        need(doc[member] == x["subject"])
    need(doc.get("supersedes", {}).get("seal_hash") == x.get("supersedes"))
print(*report, sep="\n")
