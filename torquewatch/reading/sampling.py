"""Reading a queue that is too large to read whole: a survey, a cache, and records by id."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain

from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.reading import arrays
from torquewatch.reading.cache import JobCache, ReadLimits
from torquewatch.reading.retry import retrying
from torquewatch.system.errors import ReadError
from torquewatch.system.text import counted
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.survey import Survey

_MOST_ARRAYS = 200  # that are asked about in one go


class Sampler:
    def __init__(self, reader: CommandReader, limits: ReadLimits) -> None:
        self.limits = limits
        self.cache = JobCache()
        self.empty_arrays: dict[str, Job] = {}
        self.reader = reader
        self._array_requests: dict[str, str] = {}  # by the parent's id
        self._survey = Survey()
        self._fresh: set[str] = set()  # read in this poll

    @property
    def reads(self) -> CommandReader:
        return retrying(self.reader)

    def begin_poll(self, states: Mapping[str, str], changed: Mapping[str, Job]) -> None:
        self.cache.reconcile(states)
        self.cache.store(changed)
        self._fresh = set(changed)

    def fetch(self, ids: list[str], every: bool = False) -> dict[str, Job]:
        jobs = self.reads.jobs(ids, every_attribute=every)
        self.cache.store(jobs, ids)
        self._fresh.update(ids)
        return jobs

    def read(self, snapshot: Snapshot, watched: Collection[str], survey: bool) -> Snapshot:
        samples = arrays.sample_members(snapshot.states)
        suspects = [name for name, job in snapshot.schedule.jobs.items() if job.scheduler_holds]
        if survey:
            try:
                suspects += self._take_survey(snapshot, samples)
            except ReadError as error:  # the costliest read, and the only one that can be spared
                snapshot = replace(snapshot, unknown={**snapshot.unknown, "survey": str(error)})
        named = (snapshot.full_ids.get(short, "") for short in suspects)
        asked = self.cache.due(
            self.limits,
            snapshot.taken_at,
            snapshot.nodes,
            chain(samples.values(), named),
            watched,
            self._fresh,
        )
        jobs = self.fetch(asked)
        records = self.cache.records
        self.empty_arrays = {i: job for i, job in self.empty_arrays.items() if i not in samples}
        self._read_array_requests(snapshot, samples, watched)
        parents = {i: self.parent_like(records[m]) for i, m in samples.items() if m in records}
        jobs |= parents | self.empty_arrays
        return self._note_unread(replace(snapshot, jobs=records).with_jobs(asked, jobs))

    def parent_like(self, member: Job) -> Job:
        request = self._array_requests.get(parent_of(member.id), member.array_request)
        return arrays.parent_like(member, request)

    def _read_array_requests(
        self, snapshot: Snapshot, samples: Mapping[str, str], watched: Collection[str]
    ) -> None:
        """Reads the slot limits of the arrays that have a watched member.

        A slot limit shows only on the parent, and reading a parent lists every plain job.
        """
        known = self._array_requests = {
            parent: request for parent, request in self._array_requests.items() if parent in samples
        }
        wanted = {parent_of(i) for i in watched if is_member(i)} & samples.keys() - known.keys()
        if wanted and sum(not is_member(i) for i in snapshot.states) <= self.limits.parents:
            parents = self.reads.parents()
            known |= dict.fromkeys(wanted, "") | {i: p.array_request for i, p in parents.items()}

    def confirm(self, snapshot: Snapshot, suspects: Collection[str]) -> Snapshot:
        """Reads afresh the jobs that newly match a rule, and those that look just like them."""
        wanted = [i for i in suspects if i in snapshot.jobs and not is_parent(i)]
        shorts = set(map(short_id, wanted))
        for group in self._survey.alike if shorts else ():
            if not shorts.isdisjoint(group):
                alike = (snapshot.full_ids.get(short) for short in group)
                wanted += [i for i in alike if i and i not in snapshot.jobs]
        wanted = [i for i in wanted if i not in self._fresh][: self.limits.urgent]
        found = self._unsurveyed_arrays(snapshot, suspects)
        self.empty_arrays |= found
        if not wanted and not found:
            return snapshot
        return self._note_unread(snapshot.with_jobs(wanted, self.fetch(wanted) | found))

    def _take_survey(self, snapshot: Snapshot, samples: Mapping[str, str]) -> list[str]:
        """Surveys the whole queue, and returns the short ids that are worth reading in full."""
        survey = self._survey = self.reads.survey()
        self.empty_arrays = self._find_empty_arrays(snapshot, samples)
        dependants = [short_id(i) for i in self.reads.select("-h", "s") if not is_member(i)]
        return survey.overrunning + [group[0] for group in survey.alike] + dependants

    def _find_empty_arrays(self, snapshot: Snapshot, samples: Mapping[str, str]) -> dict[str, Job]:
        with_members = set(map(short_id, samples))
        empty, asked = {}, 0
        for short, row in self._survey.parents.items():
            if short not in with_members:
                parent = arrays.parent_from_table(row, short, snapshot)
                queue = snapshot.queues.get(parent.queue)
                routed = queue is not None and queue.routing
                asked += not routed
                if routed or (asked <= _MOST_ARRAYS and self.reads.members(parent.id) == {}):
                    empty[parent.id] = parent
        return empty

    def _unsurveyed_arrays(self, snapshot: Snapshot, suspects: Iterable[str]) -> dict[str, Job]:
        """Arrays that these jobs wait for, and that only seem gone for having no members yet."""
        jobs = filter(None, map(snapshot.jobs.get, suspects))
        targets = {d.target for job in jobs for d in job.dependencies if is_parent(d.target)}
        missing = sorted(filter(snapshot.is_gone, targets))[:_MOST_ARRAYS]
        there = (short for short in missing if self.reads.members(short) is not None)
        parents = (arrays.parent_from_table(Job(short, "Q"), short, snapshot) for short in there)
        return {parent.id: parent for parent in parents}

    def _note_unread(self, snapshot: Snapshot) -> Snapshot:
        unknown = {key: why for key, why in snapshot.unknown.items() if key != "details"}
        if unread := len(snapshot.states) - len(snapshot.jobs):
            unknown["details"] = (
                f"{counted(unread, 'job')} showed no trouble when screened; not read in full"
            )
        empty = self.empty_arrays
        if empty and sum(not is_member(i) for i in snapshot.states) > self.limits.parents:
            unknown["arrays"] = arrays.TOO_LARGE
        return replace(snapshot, unknown=unknown)
