"""A Snapshot from saved command output. Any subset of the files works."""

import stat
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from torquewatch.cluster.ids import is_member, is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.node import Node
from torquewatch.cluster.schedule import Schedule
from torquewatch.cluster.server import Queue, Rights, Server
from torquewatch.cluster.snapshot import SOURCES, Snapshot
from torquewatch.reading import pasted, rights
from torquewatch.reading.gaps import Gaps, shortfall
from torquewatch.scheduler import Scheduler, connect
from torquewatch.scheduler.checkjob import parse_pasted
from torquewatch.system.errors import ConfigError, ReadError
from torquewatch.system.text import clip, counted, listed
from torquewatch.torque import fulltext, index, server_log, xml

T = TypeVar("T")

FILE_LIMIT = 2**30

# The first of each that exists is read. XML leads, since users can forge the text forms.
_WITH_PARENTS = ("qstat-x", "qstat-f", "qstat-f-1")
_WITH_MEMBERS = ("qstat-x-t", "qstat-t-x", "qstat-f-t", "qstat-t-f")


def file_name(*argv: str) -> str:
    return "".join(argv) + ".out"


def read_saved(path: Path, with_jobs: bool = True) -> Snapshot:
    """From a folder, or from one file with the output of any one command."""
    if not path.exists():
        raise ConfigError(f"{path} does not exist; name a folder or a file of saved output")
    return (_Folder if path.is_dir() else _OneFile)(path).snapshot(with_jobs)


def _read(path: Path) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > FILE_LIMIT:
            raise ReadError(f"{path} is not a plain file, or is larger than {FILE_LIMIT >> 30} GB")
        return pasted.without_margins(path.read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}") from None


def _parse_server(text: str) -> Server:
    return fulltext.parse_server(pasted.as_qstat_printed_it(text))


def _parse_queues(text: str) -> dict[str, Queue]:
    if queues := fulltext.parse_queues(pasted.as_qstat_printed_it(text)):
        return queues
    raise ReadError("the saved qstat -Q -f is empty")


def _parse_nodes(text: str) -> dict[str, Node]:
    if nodes := fulltext.parse_nodes(pasted.as_pbsnodes_printed_it(text)):
        return nodes
    raise ReadError("the saved pbsnodes is empty")


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._gaps = Gaps()

    def snapshot(self, with_jobs: bool) -> Snapshot:
        gaps, now = self._gaps, self._taken_at()
        server = self._source("server", Server(), {"qstat-B-f": _parse_server})
        queues: dict[str, Queue] = self._source(
            "queues", {}, dict.fromkeys(("qstat-Q-f", "qstat-Qf"), _parse_queues)
        )
        nodes: dict[str, Node] = self._source(
            "nodes",
            {},
            {"pbsnodes-x": xml.parse_nodes}
            | dict.fromkeys(("pbsnodes-a", "pbsnodes"), _parse_nodes),
        )
        none: tuple[dict[str, str], dict[str, Job]] = {}, {}
        states, jobs = gaps.attempt("jobs", self._jobs, none) if with_jobs else none
        self._check_listing(states, server)
        if "server" not in gaps.failed:
            gaps.close("server")  # no rule needs it, and `listing` says what it would add
        have = rights.shown(jobs.values(), Rights.OPERATOR)
        if have == Rights.USER:
            gaps.unknown["rights"] = f"it was saved with {rights.TOO_FEW}"
        scheduler, schedule = self._scheduler(jobs, now, server)
        if not self.first(_WITH_PARENTS + _WITH_MEMBERS):
            jobs = self._without_torques_jobs(schedule, bool(nodes))
        for line in self._optional("failed").splitlines():
            source, _, why = line.partition(": ")
            if source in SOURCES:
                gaps.fail(source, why)
        return Snapshot(
            taken_at=now,
            jobs=JobTable(jobs),
            unread={job_id: state for job_id, state in states.items() if job_id not in jobs},
            nodes=nodes,
            queues=queues,
            server=server,
            rights=have,
            policy=scheduler.saved_policy(self),
            schedule=schedule,
            log=server_log.parse_notes(self._optional("server.log")),
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )

    def _scheduler(
        self, jobs: Mapping[str, Job], now: float, server: Server
    ) -> tuple[Scheduler, Schedule]:
        captured = self._optional("scheduler").strip().lower()
        comments = {job.comment for job in jobs.values()}
        scheduler = connect.recognise(lambda s: s.kind == captured or s.is_saved(self), comments)
        if self.first(["checkjob"]) and not self.first(scheduler.saved_as):
            job = parse_pasted(self.text("checkjob"), now)
            return scheduler, Schedule({short_id(job.id): job}, one_job_only=True)
        read = partial(connect.read_saved, scheduler, self, now, server)
        schedule = self._gaps.attempt("scheduler", read, Schedule({}))
        if "scheduler" in self._gaps.failed and scheduler.lists_jobs:
            # A bad file says nothing of the scheduler's health.
            self._gaps.failed.discard("scheduler")
            self._gaps.unknown["untrustworthy"] = "the scheduler's file could not be read"
        running = (job for job in jobs.values() if job.state == "R" and "[" not in job.id)
        unlisted = [j.id for j in running if short_id(j.id) not in schedule.jobs]
        if schedule.jobs and not schedule.incomplete and len(unlisted) > len(schedule.jobs):
            why = f"its list lacks {counted(len(unlisted), 'running job')}, so it is only a part"
            schedule = replace(schedule, incomplete=why)
        return scheduler, schedule

    def _without_torques_jobs(self, schedule: Schedule, has_nodes: bool) -> dict[str, Job]:
        """Makes do with what the scheduler says of each job."""
        missing = "no qstat-x.out or qstat-f.out"
        if schedule.jobs:
            self._gaps.unknown["torque"] = f"{missing}, so only the scheduler's view is known"
        else:
            self._gaps.unknown["jobs"] = missing
            self._gaps.failed |= set() if has_nodes or self._gaps.failed else {"jobs"}
        listed_jobs = ((i, job) for i, job in schedule.jobs.items() if not job.finished)
        return {short: job.as_torque_would_show_it(short) for short, job in listed_jobs}

    def _optional(self, name: str) -> str:
        return self._text(name) if self._has(name) else ""

    def _has(self, name: str) -> bool:
        return (self._path / name).exists()

    def _jobs(self) -> tuple[dict[str, str], dict[str, Job]]:
        jobs: dict[str, Job] = {}
        doubtful: set[str] = set()
        names = [name for name in map(self.first, (_WITH_PARENTS, _WITH_MEMBERS)) if name]
        for name in sorted(names, key=lambda name: "x" in name):
            text = self._text(file_name(name))
            found, forged = (
                (xml.parse_jobs(text), set())
                if "x" in name
                else fulltext.parse_jobs(pasted.as_qstat_printed_it(text))
            )
            doubtful = (doubtful - found.keys() if "x" in name else doubtful) | forged
            jobs |= found
        states = index.read_index(self._select) if self.first(("qselect",)) else {}
        states |= {job_id: job.state for job_id, job in jobs.items()}
        if unread := len(states) - len(jobs):
            self._gaps.unknown["details"] = (
                f"the full record was not saved for {counted(unread, 'listed job')}"
            )
        if doubtful:
            self._gaps.unknown["untrustworthy"] = (
                f"qstat -f repeats or cuts short the records of {listed(sorted(doubtful), 20)}, "
                "as a forgery would. They are left out; save qstat -x instead"
            )
        return states, {job_id: job for job_id, job in jobs.items() if job_id not in doubtful}

    def _select(self, *options: str) -> list[str]:
        name = file_name("qselect", *options)
        return index.parse_ids(self._text(name)) if (self._path / name).exists() else []

    def _check_listing(self, states: dict[str, str], server: Server) -> None:
        """Notes why jobs may be missing. A saved file may be an excerpt, or one user's view."""
        seen = sum(not is_parent(job_id) for job_id in states)
        has_members = self.first((*_WITH_MEMBERS, "qselect")) or any(map(is_member, states))
        if any(map(is_parent, states)) and not has_members:
            why = "no qstat-x-t.out or qstat-f-t.out, so arrays' members are hidden"
        elif server.total_jobs is None:
            why = "no qstat-B-f.out, whose total shows whether every job is here"
        elif not (why := shortfall(server.total_jobs, seen)):
            return
        elif not seen and self.first(_WITH_PARENTS + _WITH_MEMBERS):
            self._gaps.failed.add("listing")
        self._gaps.unknown["listing"] = why

    def _source(self, source: str, otherwise: T, parsers: Mapping[str, Callable[[str], T]]) -> T:
        name = self.first(tuple(parsers))
        if name is None:
            self._gaps.unknown[source] = f"no {' or '.join(map(file_name, parsers))}"
            return otherwise
        return self._gaps.attempt(
            source, lambda: parsers[name](self._text(file_name(name))), otherwise
        )

    def first(self, names: Sequence[str]) -> str | None:
        return next((name for name in names if self._has(file_name(name))), None)

    def text(self, name: str) -> str:
        return self._text(file_name(name)) if self.first((name,)) else ""

    def _text(self, name: str) -> str:
        return _read(self._path / name)

    def _taken_at(self) -> float:
        if not (self._path / "taken-at").exists():
            times = (path.stat().st_mtime for path in self._path.glob("*.out") if path.exists())
            return max(times, default=self._path.stat().st_mtime)
        text = self._text("taken-at").strip()
        try:
            moment = datetime.fromtimestamp(int(text)) if text.isdigit() else None
            return (moment or datetime.fromisoformat(text.upper())).timestamp()
        except (ValueError, OverflowError, OSError):
            raise ConfigError(
                f"{self._path}/taken-at: '{clip(text, 40)}' is not a time like 2027-01-02T09:00:00Z"
            ) from None


class _OneFile(_Folder):
    """As a folder with only that file, under the name that its content calls for."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._content = _read(path)
        if (name := pasted.command_of(self._content)) is None:
            raise ReadError(
                f"{path} is no output of qstat -x or -f, pbsnodes, showq, mjobctl or checkjob"
            )
        self._name = file_name(name)

    def _has(self, name: str) -> bool:
        return name == self._name

    def _text(self, name: str) -> str:
        return self._content

    def _taken_at(self) -> float:
        return self._path.stat().st_mtime
