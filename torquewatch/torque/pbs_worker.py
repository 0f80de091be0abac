"""Runs in a process of its own, so that a hang or crash in libtorque fails one read only.

Takes a JSON request on standard input and prints a JSON answer. It imports nothing from
torquewatch, which keeps its start short.
"""

import json
import sys
from typing import Any

_UNKNOWN_JOB = 15001


def _check(pbs: Any, tolerated: int = 0) -> None:
    """Checks an answer for failure, which libtorque also reports as an empty answer."""
    code, text = pbs.error()
    if code not in (0, tolerated):
        sys.exit(f"libtorque error {code}: {text}")


def _select(pbs: Any, connection: int, changed_since: int | None) -> list[str]:
    criteria = None
    if changed_since is not None:
        criteria = pbs.new_attropl(1)[0]
        criteria.name, criteria.value, criteria.op = "mtime", str(changed_since), pbs.GE
    ids: list[str] = pbs.pbs_selectjob(connection, criteria, "")
    if not ids:
        _check(pbs)
    return ids


def _read(pbs: Any, connection: int, ids: list[str], names: list[str]) -> dict[str, dict[str, str]]:
    wanted = pbs.new_attrl(len(names))
    for entry, name in zip(wanted, names, strict=True):
        entry.name = name
    records = {}
    for job_id in ids:
        answer = pbs.pbs_statjob(connection, job_id, wanted, "")
        if not answer:
            _check(pbs, tolerated=_UNKNOWN_JOB)
        for job in answer:
            records[job.name] = {
                f"{a.name}.{a.resource}" if a.resource else a.name: _value(a) for a in job.attribs
            }
    return records


def _value(attribute: Any) -> str:
    """For bytes that are not UTF-8, older SWIG raises and newer SWIG gives lone surrogates."""
    try:
        raw: bytes = (attribute.value or "").encode(errors="surrogateescape")
    except UnicodeDecodeError as error:
        raw = error.object
    return raw.decode(errors="replace")


def main() -> None:
    import pbs

    request = json.load(sys.stdin)
    connection = pbs.pbs_connect(pbs.pbs_default())
    if connection < 0:
        sys.exit(f"cannot connect to pbs_server (error {-connection})")
    answer: dict[str, Any] = {}
    ids = request.get("ids", [])
    if "changed_since" in request:
        answer["ids"] = _select(pbs, connection, None)
        ids = _select(pbs, connection, request["changed_since"])
        if len(ids) > request["most"]:
            answer, ids = {}, []
    answer["records"] = _read(pbs, connection, ids, request["attributes"])
    pbs.pbs_disconnect(connection)
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    main()
