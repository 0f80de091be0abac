"""A Snapshot from a folder of saved command output. Any subset of the files works."""

import stat
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.node import Node
from torquewatch.cluster.schedule import Schedule
from torquewatch.cluster.server import Queue, Rights, Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.reading import rights
from torquewatch.reading.gaps import Gaps, shortfall
from torquewatch.scheduler import connect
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


def read_saved(folder: Path, with_jobs: bool = True) -> Snapshot:
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder of saved output")
    return _Folder(folder).snapshot(with_jobs)


def _comments(jobs: Mapping[str, Job]) -> set[str]:
    return {job.comment for job in jobs.values()}


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._gaps = Gaps()

    def snapshot(self, with_jobs: bool) -> Snapshot:
        gaps, now = self._gaps, self._taken_at()
        server = self._source("server", Server(), {"qstat-B-f": fulltext.parse_server})
        queues: dict[str, Queue] = self._source(
            "queues", {}, {"qstat-Q-f": fulltext.parse_queues, "qstat-Qf": fulltext.parse_queues}
        )
        nodes: dict[str, Node] = self._source(
            "nodes",
            {},
            {"pbsnodes-x": xml.parse_nodes}
            | dict.fromkeys(("pbsnodes-a", "pbsnodes"), fulltext.parse_nodes),
        )
        none: tuple[dict[str, str], dict[str, Job]] = {}, {}
        states, jobs = gaps.attempt("jobs", self._jobs, none) if with_jobs else none
        if not self.first(_WITH_PARENTS + _WITH_MEMBERS):
            gaps.unknown["jobs"] = "no qstat-x.out or qstat-f.out"
            if not nodes and not gaps.failed:
                gaps.failed.add("jobs")
        self._check_listing(states, server)
        if "server" not in gaps.failed:
            gaps.close("server")  # no rule needs it, and `listing` says what it would add
        have = rights.shown(jobs.values(), Rights.OPERATOR)
        if have == Rights.USER:
            gaps.unknown["rights"] = f"it was saved with {rights.TOO_FEW}"
        scheduler = connect.recognise(lambda scheduler: scheduler.is_saved(self), _comments(jobs))
        read = partial(connect.read_saved, scheduler, self, now, server)
        schedule = gaps.attempt("scheduler", read, Schedule({}))
        gaps.failed.discard("scheduler")  # a bad file says nothing of the scheduler's health
        log = self._text("server.log") if (self._path / "server.log").exists() else ""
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
            log_notes=server_log.parse_rejections(log),
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )

    def _jobs(self) -> tuple[dict[str, str], dict[str, Job]]:
        jobs: dict[str, Job] = {}
        doubtful: set[str] = set()
        names = [name for name in map(self.first, (_WITH_PARENTS, _WITH_MEMBERS)) if name]
        for name in sorted(names, key=lambda name: "x" in name):
            text = self._text(file_name(name))
            found, forged = (
                (xml.parse_jobs(text), set()) if "x" in name else fulltext.parse_jobs(text)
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
        return next((name for name in names if (self._path / file_name(name)).exists()), None)

    def text(self, name: str) -> str:
        return self._text(file_name(name)) if self.first((name,)) else ""

    def _text(self, name: str) -> str:
        path = self._path / name
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > FILE_LIMIT:
                raise ReadError(
                    f"{path} is not a plain file, or is larger than {FILE_LIMIT >> 30} GB"
                )
            return path.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise ReadError(f"{path}: {error.strerror}") from None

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
