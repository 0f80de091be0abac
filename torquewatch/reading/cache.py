"""Which jobs to read in this poll, when the queue is too large to read whole."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice

from torquewatch.cluster.ids import is_member
from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node


@dataclass(frozen=True)
class ReadLimits:
    whole_queue: int = 2_000  # up to here, every job is read in every poll
    parents: int = 10_000  # up to this many plain jobs, an empty array's record can be read
    urgent: int = 5_000  # jobs a poll that a rule is likely to match
    watched: int = 100  # jobs a poll that have a finding or a repair, in turn
    routine: int = 200  # other jobs a poll, or one in a hundred if that is more
    survey_every: int = 10  # polls


class JobCache:
    def __init__(self) -> None:
        self.records: dict[str, Job] = {}  # in the order in which they were last read
        self._listed: Mapping[str, str] = {}
        self._changed: list[str] = []

    def store(self, jobs: Mapping[str, Job], asked: Iterable[str] = ()) -> None:
        for job_id in chain(jobs, asked):
            self.records.pop(job_id, None)
        self.records.update(jobs)

    def reconcile(self, states: Mapping[str, str]) -> None:
        """Drops each record that the new index contradicts."""
        listed, before = states.get, self._listed.get
        for job_id in [i for i, job in self.records.items() if listed(i) != job.state]:
            if (listed(job_id), self.records[job_id].state) != ("Q", "S"):
                del self.records[job_id]
        self._changed = [i for i, s in states.items() if before(i) != s] if self._listed else []
        self._listed = states

    def due(
        self,
        limits: ReadLimits,
        now: float,
        nodes: Mapping[str, Node],
        suspects: Iterable[str],
        watched: Collection[str],
        fresh: Collection[str],
    ) -> list[str]:
        states, records = self._listed, self.records
        unread = [i for i in states if i not in records] if len(records) < len(states) else []
        changed = [i for i in self._changed if i not in records]
        urgent = chain(
            self._misplaced(nodes),
            (i for i in chain(watched, suspects) if i in states and i not in records),
            (i for i in chain(changed, unread) if states[i] in "WET"),
            self._outdated(now),
        )
        chosen = dict.fromkeys(islice((i for i in urgent if i not in fresh), limits.urgent))
        in_turn = filter(watched.__contains__, records) if watched else ()
        chosen.update(dict.fromkeys(islice(in_turn, limits.watched)))

        def take(ids: Iterable[str], most: int) -> int:
            before = len(chosen)
            others = (i for i in ids if i not in chosen and i not in fresh)
            chosen.update(dict.fromkeys(islice(others, most)))
            return len(chosen) - before

        allowance = max(limits.routine, len(states) // 100)
        spent = take(changed, allowance) + len(fresh)
        running = (i for i in unread if states[i] == "R")
        plain = (i for i in unread if not is_member(i))
        # A tenth is always left for the sweep, which is what bounds staleness.
        take(chain(running, plain, unread, records), max(allowance - spent, allowance // 10, 1))
        return list(chosen)

    def _misplaced(self, nodes: Mapping[str, Node]) -> Iterator[str]:
        """Jobs that a node holds against the index or the record, and unread ones on down nodes."""
        for node in nodes.values():
            for job_id in node.jobs:
                job = self.records.get(job_id)
                if job is None:
                    if node.down or self._listed.get(job_id) != "R":
                        yield job_id
                elif job.state not in "RS" or f"{node.name}/" not in job.exec_host:
                    yield job_id

    def _outdated(self, now: float) -> Iterator[str]:
        """Records whose own times say that the job must have moved on."""
        for job in self.records.values():
            if job.state == "W":
                if (job.execution_time or 0) <= now:
                    yield job.id
            elif job.state == "R" and job.start_time:
                limit = job.walltime
                if limit and job.start_time + limit < now:
                    yield job.id
