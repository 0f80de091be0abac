"""Reading jobs through libtorque: one connection, named attributes, and only what has changed."""

import marshal
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.system.errors import CutOffError, ReadError
from torquewatch.system.markup import as_xml_fields
from torquewatch.system.process import Commands
from torquewatch.torque.reader import Listing, Reader
from torquewatch.torque.records import JOB_ATTRIBUTES, make_job

WORKER = str(Path(__file__).with_name("worker.py"))
_CANNOT_LOAD = 78  # as in worker.py, which is slow to import for its ctypes

# The server adds Walltime.Remaining by itself, and euser only stands in for Job_Owner.
_NAMES = [
    "Resource_List",
    *(n.partition(".")[0] for n in JOB_ATTRIBUTES if n not in ("Walltime.Remaining", "euser")),
]


class UnusableError(ReadError):
    """The library cannot be loaded, or has crashed."""


class LibraryReader(Reader):
    """`libraries` ends with libtorque. Without any, pbs_python makes the same calls."""

    cheap_to_list = 100
    most_listed = math.inf
    most_read_again = 500
    parents_every = 1
    wants_full_ids = True

    def __init__(self, commands: Commands, libraries: Sequence[str] = ()) -> None:
        super().__init__(commands)
        self.name = "libtorque" if libraries else "pbs_python"
        # -P keeps this folder's xml.py from shadowing the standard library's.
        flags = "-IS" if libraries else "-EP" if sys.flags.ignore_environment else "-P"
        self._argv = sys.executable, flags, WORKER, *libraries
        self._listed: dict[int, Job] = {}  # the last full listing, by the hash of each record

    def everything(self) -> Listing:
        return self._listing(self._ask(all=True, parents=True))

    def changes(self, known: JobTable, since: int, again: Sequence[str], most: float) -> Listing:
        return self._listing(self._ask(since=since, ids=list(again), parents=False))

    def jobs(self, ids: Sequence[str]) -> dict[str, Job]:
        return _by_id(self._ask(ids=list(ids))["jobs"]) if ids else {}

    def members(self, parent: str) -> dict[str, str] | None:
        if (records := self._ask(members=parent)["members"]) is None:
            return None
        return {short_id(job.id): job.state for job in map(_job, records)}

    def parents(self) -> dict[str, Job]:
        return _by_id(self._ask(parents=True)["parents"])

    def _listing(self, answer: dict[str, Any]) -> Listing:
        parents = _by_id(answer["parents"])
        if not answer["all"]:
            return Listing(set(answer["ids"].decode().split()), _by_id(answer["jobs"]), parents)
        known = self._listed.get
        self._listed = {(key := hash(r)): known(key) or _job(r) for r in answer["jobs"]}
        jobs = {job.id: job for job in self._listed.values()}
        return Listing(jobs.keys(), jobs, parents)

    def _ask(self, **request: object) -> dict[str, Any]:
        commands = self.commands.for_a_listing if "all" in request else self.commands
        result = commands.run(*self._argv, stdin=marshal.dumps({"names": _NAMES, **request}))
        if not result.ok:
            problem = replace(result, argv=[f"the read through {self.name}"], stdout=b"").problem
            unusable = not result.cut and (result.status < 0 or result.status == _CANNOT_LOAD)
            raise (UnusableError if unusable else ReadError)(problem)
        try:
            answer: dict[str, Any] = marshal.loads(result.stdout)
        except (EOFError, ValueError, TypeError):
            raise CutOffError(f"the answer through {self.name} is cut off") from None
        return answer


def _job(record: bytes) -> Job:
    """Cleans values as XML's are, so that all readers agree."""
    fields = iter(as_xml_fields(record.decode(errors="replace")))
    return make_job(next(fields), dict(zip(fields, fields, strict=False)))


def _by_id(records: Sequence[bytes]) -> dict[str, Job]:
    return {job.id: job for job in map(_job, records)}
