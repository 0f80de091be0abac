"""The cluster as facts and actions see it: one snapshot, the state, and indexes over both."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from torquewatch.cluster.fit import Capacity, Fit
from torquewatch.cluster.ids import id_order, is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import Job, Resources
from torquewatch.cluster.node import Node
from torquewatch.cluster.schedule import HoldHistory, ScheduledJob
from torquewatch.cluster.server import Queue
from torquewatch.cluster.snapshot import Snapshot, UnreadError
from torquewatch.journal.state import Repair, Start, State
from torquewatch.system.text import clip

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class SiteWideFault:
    users: tuple[str, ...]
    since: float  # steady time, as is `until`
    until: float


class ClusterView:
    """Touching a source of `snapshot` that was not read raises `UnreadError`, so no fact needs a
    list of its sources. `read` is the same snapshot without that guard."""

    def __init__(self, snapshot: Snapshot, state: State, guarded: bool = True) -> None:
        self.read = snapshot
        self.snapshot = snapshot.guarded if guarded else snapshot
        self._guarded = guarded
        self.state = state
        self.observed = state.observations
        self.now = snapshot.taken_at
        self.steady = state.steady(self.now)
        # Notes that one assessment takes as it goes.
        self.site_wide: dict[str, SiteWideFault] = {}  # by rule
        self.errors: dict[str, str] = {}  # by rule: a fault of torquewatch's own in judging it
        self.missed: set[str] = set()  # sources that were asked for and not read
        self.fits: dict[tuple[str, Resources, str | None], Fit] = {}  # by queue and request
        self._answers: dict[tuple[object, str], Any] = {}

    def with_state(self, state: State) -> "ClusterView":
        """The same read with a later state, and the notes taken so far."""
        view = ClusterView(self.read, state)
        view.site_wide, view.errors, view.missed = self.site_wide, self.errors, self.missed
        return view

    @property
    def capacity(self) -> Capacity:
        return self.snapshot.capacity

    def scheduled_if_any(self, job: Job) -> ScheduledJob | None:
        """For a fact that also holds on a site without a scheduler."""
        return self.snapshot.scheduled(job) if self._has("scheduler") else None

    def queue_if_saved(self, job: Job) -> Queue | None:
        """For a fact that also holds for saved output without the queues."""
        return self.snapshot.queues.get(job.queue) if self._has("queues") else None

    def _has(self, source: str) -> bool:
        return self.read.has(source) if self._guarded else source not in self.read.unknown

    def repair_of(self, record: Job | Node) -> Repair | None:
        """Not that of an earlier job with the same id."""
        if isinstance(record, Node):
            return self.state.repairs.get(record.name)
        repair = self.state.repairs.get(record.id)
        return repair if repair and record.ctime in (repair.ctime, None) else None

    def record_of(self, repair: Repair) -> Job | Node | None:
        if repair.on_node:
            return self.read.nodes.get(repair.subject)
        job = self.read.jobs.get(repair.subject)
        return job if job and job.ctime in (repair.ctime, None) else None

    def once(self, question: Callable[["ClusterView", str], Answer], subject: str) -> Answer:
        """Works out once, for an array or a queue, what each of its jobs would ask again."""
        if (question, subject) not in self._answers:
            self._answers[question, subject] = question(self, subject)
        return cast(Answer, self._answers[question, subject])

    @contextmanager
    def alone(self, rule: str, subject: str) -> Iterator[None]:
        """Notes an error of our own and goes on, so that one rule or job stops no other."""
        try:
            yield
        except UnreadError as unread:
            self.missed.add(unread.source)
        except Exception as error:
            self.errors.setdefault(rule, f"{subject} could not be judged: {clip(repr(error))}")

    def age(self, moment: float | None) -> float | None:
        return None if moment is None else max(0, self.now - moment)

    def unbroken_since(self, *sources: str) -> float:
        """The steady time of the last clock step, or the end of these sources' last outage."""
        outages = (self.observed.outage_until.get(source, 0) for source in sources)
        return max(self.state.timeline.stepped_at, *outages, 0)

    def hold_history(self, job: Job) -> HoldHistory:
        return self.observed.hold_histories.get(short_id(job.id)) or HoldHistory(job.ctime)

    def silent_since(self, name: str) -> float | None:
        """The node's last report, or else when it was first seen silent, by the wall clock."""
        steady = self.observed.silent_since.get(name)
        first_seen = None if steady is None else self.state.wall(steady)
        if (rectime := self.snapshot.nodes[name].rectime) is not None:
            return min(rectime, first_seen or rectime)
        return first_seen if self.state.observing else None

    def dependants(self, job: Job) -> list[str]:
        """The jobs that wait for this one, or for the array that it is part of."""
        noted = [d.target for d in job.dependencies if d.kind.startswith("before")]
        short = short_id(job.id)
        targets = [short, parent_of(short)] if is_member(short) else [short]
        waiting_for = self.snapshot.jobs.by(waits_for)
        waiting = [short_id(other) for target in targets for other in waiting_for.get(target, ())]
        return sorted({*noted, *waiting})

    @cached_property
    def silences(self) -> Mapping[str, float]:
        """When each silent node fell silent, taking now where that is not known."""
        return {name: self.silent_since(name) or self.now for name in self.snapshot.silent_nodes}

    @cached_property
    def nodes_by_job(self) -> Mapping[str, list[str]]:
        """Where the server counts cores as taken."""
        nodes = defaultdict(list)
        for node in self.snapshot.nodes.values():
            for job_id in node.jobs:
                nodes[job_id].append(node.name)
        return dict(nodes)

    @cached_property
    def total_cores(self) -> int:
        return sum(node.cores for node in self.read.nodes.values())

    @cached_property
    def failed_starts(self) -> Mapping[str, list[Start]]:
        self.read.require("jobs")
        by_node = defaultdict(list)
        for start in self.observed.failed_starts.values():
            if not start.dealt_with:
                by_node[start.node].append(start)
        return dict(by_node)

    @cached_property
    def in_dependency_cycle(self) -> frozenset[str]:
        """What is left after peeling off every job that waits for none, or that none waits for."""
        jobs, awaited = self.snapshot.jobs, dict[str, tuple[str, ...]]()
        # A cycle has a job that waits for a later one, so only what those lead to can be in one.
        to_visit = [*jobs.where(_waits_for_a_later_job).values()]
        while to_visit:
            if (short := short_id((job := to_visit.pop()).id)) not in awaited:
                awaited[short] = waits_for(job)
                to_visit += filter(None, map(jobs.with_short_id, awaited[short]))
        waiting = defaultdict(list)
        for short, targets in awaited.items():
            for target in targets:
                waiting[target].append(short)
        left = set(awaited)
        directions: tuple[Mapping[str, Sequence[str]], ...] = awaited, waiting
        for edges, reverse in (directions, directions[::-1]):
            open_edges = {short: len(left.intersection(edges.get(short, ()))) for short in left}
            loose = [short for short, count in open_edges.items() if not count]
            while loose:
                left.remove(short := loose.pop())
                for other in left.intersection(reverse.get(short, ())):
                    open_edges[other] -= 1
                    if not open_edges[other]:
                        loose.append(other)
        return frozenset(left)


def waits_for(job: Job) -> tuple[str, ...]:
    """The short ids that a job still waits for."""
    return job.awaited if job.depend and (job.state not in "RCE" or is_parent(job.id)) else ()


def _waits_for_a_later_job(job: Job) -> bool:
    """Or for itself. Any fixed order would do; in this one, few jobs pass."""
    return any(id_order(target) >= id_order(short_id(job.id)) for target in waits_for(job))
