"""Checks a proof or an export with no code of healhost's: `outsider.py proof|export KEY FILE`."""

import base64
import hashlib
import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

mode, key_file, file = sys.argv[1:]
key = SSlibKey.from_crypto(load_pem_public_key(Path(key_file).read_bytes()))


def canonical(columns):
    return json.dumps(
        columns, sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def check_signature(payload_type, payload, line):
    envelope = {
        "payloadType": f"application/vnd.healhost.{payload_type}",
        "payload": base64.b64encode(payload.encode()).decode(),
        "signatures": [{"keyid": line["keyid"], "sig": line["sig"]}],
    }
    Envelope.from_dict(envelope).verify([key], 1)


def check_proof():
    envelope = Envelope.from_dict(json.loads(Path(file).read_bytes()))
    envelope.verify([key], 1)
    return json.loads(envelope.payload)


def check_export():
    """Follows docs/security/audit.md, for a trail that was never pruned."""
    seq, last, seals, fixers, head = 0, "0" * 64, [], "", None
    for line in map(json.loads, Path(file).read_bytes().splitlines()):
        kind = line.pop("type")
        if kind == "event":
            hashed = {
                name: line[name] for name in line.keys() - {"hash", "keyid", "sig"}
            }
            assert (line["seq"], line["previous"]) == (seq + 1, last)
            seq, last = line["seq"], sha256(canonical(hashed))
            check_signature("event.v1", last, line)
            if "seal" in line:
                seals.append((json.loads(line["seal"])["rows"], {}))
        elif kind == "row":
            rows, table = seals[-1][1], line["table"]
            rows[table] = rows.get(table, "") + canonical(line["columns"]) + "\n"
        elif kind == "fixer":
            fixers += canonical(line["columns"]) + "\n"
        else:
            check_signature("head.v1+json", line["payload"], line)
            head = json.loads(line["payload"])
    for digests, rows in seals:
        assert digests == {table: sha256(text) for table, text in rows.items()}
    assert {name: head[name] for name in ("seq", "hash", "checkpoint", "fixers")} == {
        "seq": seq,
        "hash": last,
        "checkpoint": None,
        "fixers": sha256(fixers),
    }
    return {"head": f"{seq}:{last}", "seals": len(seals)}


print(json.dumps(check_proof() if mode == "proof" else check_export()))
