"""What facts are worked out from: a snapshot, the memory, and indexes over both."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.schedule import HoldHistory
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.journal.state import Memory, Start
from torquewatch.system.text import clip


@dataclass(frozen=True)
class SiteWideFault:
    users: tuple[str, ...]
    since: float  # steady time, as is `until`
    until: float


class ClusterView:
    def __init__(self, snapshot: Snapshot, memory: Memory) -> None:
        self.snapshot = snapshot
        self.memory = memory
        self.now = snapshot.taken_at
        self.steady = memory.steady(self.now)
        self.site_wide: dict[str, SiteWideFault] = {}  # by rule; filled in by `diagnose`
        self.errors: dict[str, str] = {}  # by rule: a fault of torquewatch's own in judging it
        self._answers: dict[tuple[object, str], bool] = {}

    def once(self, question: Callable[["ClusterView", str], bool], subject: str) -> bool:
        """Asks once for a whole array what each of its members would ask again."""
        if (question, subject) not in self._answers:
            self._answers[question, subject] = question(self, subject)
        return self._answers[question, subject]

    @contextmanager
    def alone(self, rule: str, subject: str) -> Iterator[None]:
        """Notes an error of our own and goes on, so that one rule or job stops no other."""
        try:
            yield
        except Exception as error:
            self.errors.setdefault(rule, f"{subject} could not be judged: {clip(repr(error))}")

    def age(self, moment: float | None) -> float | None:
        return None if moment is None else max(0, self.now - moment)

    def horizon(self, sources: Iterable[str]) -> float:
        """The steady time of the last clock step or outage. Nothing has lasted from before it."""
        outages = (self.memory.marks.get(f"outage {source}", 0) for source in sources)
        return max(self.memory.timeline.stepped_at, *outages, 0)

    def trail(self, job: Job) -> HoldHistory:
        return self.memory.trails.get(short_id(job.id)) or HoldHistory(job.ctime)

    def silent_since(self, name: str) -> float | None:
        """Its last report, or else when it was first seen silent, by the wall clock."""
        if (rectime := self.snapshot.nodes[name].rectime) is not None:
            return min(rectime, self._first_seen_silent(name) or rectime)
        return self._first_seen_silent(name) if self.memory.observing else None

    def _first_seen_silent(self, name: str) -> float | None:
        mark = self.memory.marks.get(f"silent {name}")
        return None if mark is None else mark - self.memory.timeline.offset

    def dependants(self, job: Job) -> list[str]:
        """The jobs that wait for this one, or for the array that it is part of."""
        noted = [d.target for d in job.dependencies if d.kind.startswith("before")]
        short = short_id(job.id)
        targets = [short, parent_of(short)] if is_member(short) else [short]
        waiting = [other for target in targets for other in self._waiting_for.get(target, ())]
        return sorted({*noted, *waiting})

    @cached_property
    def silences(self) -> Mapping[str, float]:
        """When each silent node fell silent, taking now where that is not known."""
        return {name: self.silent_since(name) or self.now for name in self.snapshot.silent_nodes}

    @cached_property
    def total_cores(self) -> int:
        return sum(node.cores for node in self.snapshot.nodes.values())

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity(self.snapshot.nodes, self.snapshot.policy)

    @cached_property
    def failed_starts(self) -> Mapping[str, list[Start]]:
        by_node = defaultdict(list)
        for start in self.memory.failed_starts.values():
            by_node[start.node].append(start)
        return dict(by_node)

    @cached_property
    def in_dependency_cycle(self) -> frozenset[str]:
        """What is left after peeling off every job that waits for none, or that none waits for."""
        waits_for = self._waits_for
        left = set(waits_for)
        for edges, reverse in ((waits_for, self._waiting_for), (self._waiting_for, waits_for)):
            open_edges = {job: len(left.intersection(edges.get(job, ()))) for job in left}
            loose = [job for job, count in open_edges.items() if not count]
            while loose:
                left.remove(job := loose.pop())
                for other in left.intersection(reverse.get(job, ())):
                    open_edges[other] -= 1
                    if not open_edges[other]:
                        loose.append(other)
        return frozenset(left)

    @cached_property
    def _waits_for(self) -> Mapping[str, set[str]]:
        return {
            short_id(job.id): {d.target for d in job.dependencies if d.kind.startswith("after")}
            for job in self.snapshot.jobs.values()
            if job.depend and (job.state not in "RCE" or is_parent(job.id))
        }

    @cached_property
    def _waiting_for(self) -> Mapping[str, set[str]]:
        waiting = defaultdict(set)
        for job, targets in self._waits_for.items():
            for target in targets:
                waiting[target].add(job)
        return dict(waiting)
