"""Everything that one poll read, and what it could not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

from torquewatch.cluster.acts import Acts, LogNotes
from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.ids import is_member, is_parent, names_job, parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.node import Node
from torquewatch.cluster.schedule import Policy, Schedule, ScheduledJob
from torquewatch.cluster.server import Queue, Rights, Server

# What a rule can need. "listing" is the certainty that no job is missing from the list, and
# "rights" is an operator's sight of other users' jobs and of substates.
SOURCES = ("jobs", "listing", "rights", "nodes", "queues", "scheduler")

_SHORTEST_FRESHNESS = 300
_OUTDATED = "not read again"
_FIELDS = {
    "jobs": "jobs", "unread": "jobs", "nodes": "nodes", "queues": "queues", "schedule": "scheduler",
}  # fmt: skip


class UnreadError(Exception):
    """Something was asked of a source that was not read. The answer is unknown."""

    def __init__(self, source: str) -> None:
        self.source = source


class _Unread:
    """Stands in for a source that was not read, so that it cannot pass for an empty one."""

    def __init__(self, source: str) -> None:
        self._source = source

    def _refuse(self, *_: object) -> NoReturn:
        raise UnreadError(self._source)

    __getattr__ = __getitem__ = __contains__ = __iter__ = __len__ = _refuse


def is_array(job: Job) -> bool:
    return is_parent(job.id)


def array_and_state(job: Job) -> tuple[tuple[str, str], ...]:
    """Groups members by their parent's short id and their own state."""
    return ((f"{job.id.partition('[')[0]}[]", job.state),) if is_member(job.id) else ()


def nodes_in_use(job: Job) -> tuple[str, ...]:
    return job.nodes if job.state in "RSE" else ()


@dataclass(frozen=True)
class Snapshot:
    taken_at: float
    jobs: JobTable = field(default_factory=JobTable)
    unread: Mapping[str, str] = field(default_factory=dict)  # listed, with only a state so far
    gone: frozenset[str] = frozenset()  # short ids that the server denied having
    one_job_only: bool = False  # `jobs` has just that job and its relatives
    nodes: Mapping[str, Node] = field(default_factory=dict)
    queues: Mapping[str, Queue] = field(default_factory=dict)
    server: Server = field(default_factory=Server)
    rights: Rights = Rights.USER
    policy: Policy = field(default_factory=Policy)
    schedule: Schedule = field(default_factory=lambda: Schedule({}))
    log: LogNotes = field(default_factory=LogNotes)
    acts: Acts = field(default_factory=Acts)
    unknown: Mapping[str, str] = field(default_factory=dict)  # source or topic: why
    failed: frozenset[str] = frozenset()  # the unknown sources that should have answered

    @property
    def unreadable(self) -> bool:
        return bool(self.failed - {"scheduler"})

    @cached_property
    def guarded(self) -> "Snapshot":
        """This snapshot, but touching a source that was not read raises `UnreadError`."""
        unread: dict[str, Any] = {
            name: _Unread(source) for name, source in _FIELDS.items() if source in self.unknown
        }
        return replace(self, **unread) if unread else self

    def has(self, source: str) -> bool:
        """False if the site has no such source, or it was not saved. Raises if it is missing."""
        if source not in self.unknown:
            return True
        if not self.failed.isdisjoint((source, "jobs")) or self.is_outdated(source):
            raise UnreadError(source)
        return False

    def require(self, source: str) -> None:
        if source in self.unknown:
            raise UnreadError(source)

    def outdated(self) -> "Snapshot":
        """With nodes, queues and scheduler marked as unread, as a base for a fresh look."""
        sources = ("nodes", "queues", "scheduler")
        unknown = {**self.unknown, **dict.fromkeys(sources, _OUTDATED)}
        return replace(self, unknown=unknown, failed=self.failed.difference(sources))

    def is_outdated(self, source: str) -> bool:
        return self.unknown.get(source) == _OUTDATED

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity(self.nodes, self.policy)

    @property
    def size(self) -> int:
        """How many jobs were listed, with arrays' members and parents."""
        return len(self.jobs) + len(self.unread)

    @cached_property
    def _unread_shorts(self) -> frozenset[str]:
        return frozenset(map(short_id, self.unread))

    @cached_property
    def member_states(self) -> Mapping[str, Counter[str]]:
        """How many members are in each state, by the short id of the array's parent."""
        arrays: dict[str, Counter[str]] = defaultdict(Counter)
        for (parent, state), members in self.jobs.by(array_and_state).items():
            arrays[parent][state] = len(members)
        for job_id in filter(is_member, self.unread):
            arrays[short_id(parent_of(job_id))][self.unread[job_id]] += 1
        return dict(arrays)

    def members(self, parent: str, states: Iterable[str]) -> list[str]:
        """The ids of an array's members in these states."""
        short, groups = short_id(parent), self.jobs.by(array_and_state)
        unread = (i for i, s in self.unread.items() if s in states and i.startswith(short[:-1]))
        return [*(i for state in states for i in groups.get((short, state), ())), *unread]

    @cached_property
    def on_silent_nodes(self) -> list[Job]:
        """The started jobs that have a silent node."""
        groups = self.jobs.by(nodes_in_use) if self.silent_nodes else {}
        lost = {i: j for n in sorted(self.silent_nodes) for i, j in groups.get(n, {}).items()}
        return [*lost.values()]

    @cached_property
    def silent_nodes(self) -> frozenset[str]:
        fresh_for = max(self.server.node_check_rate, _SHORTEST_FRESHNESS)
        nodes = self.nodes.values()
        # The other nodes' reports say what time it is, even in a file that was saved long ago.
        now = max((n.rectime for n in nodes if n.rectime and not n.down), default=self.taken_at)
        return frozenset(n.name for n in nodes if n.is_silent(now, fresh_for))

    def with_jobs(self, asked: Iterable[str], jobs: Mapping[str, Job]) -> "Snapshot":
        """With these records. Those that were asked for and are not among them are gone."""
        answered = set(map(short_id, jobs))
        gone = {short_id(job_id) for job_id in asked} - answered
        left = filter(None, map(self.jobs.with_short_id, gone))
        table, settled = self.jobs.updated(jobs, (job.id for job in left)), answered | gone
        unread = {i: state for i, state in self.unread.items() if short_id(i) not in settled}
        return replace(self, jobs=table, unread=unread, gone=self.gone - answered | gone)

    def find(self, wanted: str) -> Job | None:
        job = self.jobs.get(wanted) or self.jobs.with_short_id(short_id(wanted))
        return job if job and (names_job(wanted, job.id) or names_job(job.id, wanted)) else None

    def parent(self, job: Job) -> Job | None:
        """The record of a member's array."""
        return self.jobs.get(parent_of(job.id)) if is_member(job.id) else None

    def is_gone(self, job_id: str) -> bool:
        """True only on evidence: absence from a listing that may be partial is none."""
        if job_id in self.jobs:
            return False
        short = short_id(job_id)
        if short in self.gone:
            return True
        if self.one_job_only or "listing" in self.unknown or short in self.member_states:
            return False
        if short in self._unread_shorts or (is_parent(short) and "arrays" in self.unknown):
            return False
        return self.jobs.with_short_id(short) is None

    def lost_since(self, job: Job) -> int:
        """The earliest time at which the server may have lost touch with this running job."""
        reports = [self.nodes[name].rectime or 0 for name in job.nodes if name in self.silent_nodes]
        return max(min(reports, default=0), job.start_time or job.ctime or 0)

    def scheduled(self, job: Job) -> ScheduledJob | None:
        listed = self.schedule.jobs
        return listed.get(job.id.partition(".")[0]) or listed.get(job.id)
