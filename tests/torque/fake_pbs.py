"""A stand-in for pbs_python, on the same file as libtorque.c."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

_error = [0, ""]


class _Attribute:
    def __init__(self, field):
        key, _, self._raw = field.partition(b"=")
        self.name, _, self.resource = key.decode().partition(".")

    @property
    def value(self):
        return self._raw.decode()


def _find(criterion=None, parents=False):
    for line in Path(os.environ["QUEUE"]).read_bytes().splitlines():
        name, *fields = line.split(b"\t")
        job = SimpleNamespace(name=name.decode(), attribs=[*map(_Attribute, fields)])
        values = (a.value for a in job.attribs if a.name == criterion.name) if criterion else ()
        matches = not criterion or any(int(v.split("-")[0]) >= int(criterion.value) for v in values)
        if matches and ("[]" in job.name) == parents:
            yield job


def error():
    return _error


def new_attrl(count):
    return [SimpleNamespace() for _ in range(count)]


new_attropl = new_attrl


def pbs_connect(server):
    return -111 if server or not Path(os.environ["QUEUE"]).exists() else 1


def pbs_selectjob(connection, criterion, extend):
    return [job.name for job in _find(criterion)]


def pbs_selstat(connection, criterion, extend):
    return [*_find(criterion, parents=True)]


def pbs_statjob(connection, job_id, wanted, extend):
    if job_id == "666.head":
        os.abort()
    time.sleep(600 * (job_id == "999.head"))
    jobs = [job for job in _find(parents=bool(extend)) if job_id in ("", job.name)]
    for job in jobs:
        job.attribs = [a for a in job.attribs if any(a.name == w.name for w in wanted)]
    _error[:] = (15001, "Unknown Job Id") if job_id and not jobs else (0, "")
    return jobs
