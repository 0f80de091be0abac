"""Keeping every job's record from poll to poll, and deciding what to read again."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from zlib import crc32

from torquewatch.cluster.ids import is_job_id, is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import RUNNING, Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.snapshot import array_and_state, is_array
from torquewatch.system.clock import Clock
from torquewatch.system.errors import TooLargeError
from torquewatch.torque.reader import Listing, Reader

_OVERLAP = 2  # seconds, since mtime is whole seconds


@dataclass(frozen=True)
class ReadLimits:
    small_queue: int = 2_000  # jobs; a queue up to this size may be read whole at any time
    refresh_every: int = 30  # polls in which every job of a larger queue is read again
    catch_up: int = 5_000  # new or changed jobs that a daemon's poll reads through the commands
    every_blocked_job: bool = False  # ask the scheduler about each, past its usual cap


class JobTracker:
    def __init__(self, clock: Clock, limits: ReadLimits) -> None:
        self.jobs = JobTable()
        self.unread: Mapping[str, str] = {}
        self.just_read: Set[str] = frozenset()
        self.parents_fault = ""  # why arrays' parents are missing from `jobs`
        self._clock, self._limits = clock, limits
        self._polls = self._parents_read_in = 0
        self._parents_due = False
        self._last: tuple[float, float] | None = None  # the last read's wall and monotonic time

    def poll(self, reader: Reader, total: int, watched: Collection[str], at_once: bool) -> None:
        """Brings `jobs` up to date. Without `at_once`, a slow reader may leave some `unread`."""
        refresh = self._polls % self._limits.refresh_every == 0
        listing = refresh or total <= min(self._limits.small_queue, reader.cheap_to_list)
        self._read(reader, total, listing, self._due(reader, total, watched), at_once)
        self._polls += 1

    def read_waiting_jobs(self, reader: Reader, total: int) -> None:
        """Reads again at least every job that could be waiting for another."""
        waiting = (job.id for job in self.jobs.in_states("HW"))
        self._read(reader, total, True, waiting, at_once=True)

    def _read(
        self, reader: Reader, total: int, whole: bool, again: Iterable[str], at_once: bool
    ) -> None:
        now = self._clock.wall(), self._clock.monotonic()
        # If this read fails, the server may be restarting, which changes jobs and not their mtime.
        last, self._last = self._last, None
        whole = whole or last is None
        listing = _everything(reader) if whole and total <= reader.most_listed else None
        if listing is None:
            # The earlier of the two allows for a clock that has stepped back.
            since = min(last[0], now[0] - (now[1] - last[1])) - _OVERLAP if last else 0
            most = math.inf if at_once else self._limits.catch_up
            ids = [job_id for job_id in again if not is_parent(job_id)]
            self._take(reader, reader.changes(self.jobs, int(since), ids, most), whole)
        else:
            self._take(reader, listing, False)
            self._parents_due, self.parents_fault = False, ""
        if self._parents_due and (whole or self._may_read_parents(reader)):
            self._read_parents(reader)
        self._last = now

    def _take(self, reader: Reader, listing: Listing, parents_due: bool) -> None:
        known, parents = self.jobs, self.jobs.where(is_array)
        gone = [i for i in known.keys() - listing.ids if i not in parents]
        # A job that has come from another server keeps its old mtime.
        unseen = listing.ids - known.keys() - listing.jobs.keys() - listing.unread.keys()
        jobs = {**listing.jobs, **reader.jobs(list(unseen))}
        self.just_read = listing.jobs.keys()
        if listing.parents is not None:
            parents_due |= bool(listing.parents.keys() - parents.keys())
            gone += parents.keys() - listing.parents.keys()
            jobs |= listing.parents
        self.jobs, self.unread = known.updated(jobs, [*gone, *listing.unread]), listing.unread
        if listing.jobs.keys() != listing.ids or listing.parents is None:
            touched = {parent_of(i) for i in (*gone, *jobs) if is_member(i)}
            self._parents_due |= parents_due or any(map(self._is_outdated, touched))

    def _is_outdated(self, parent_id: str) -> bool:
        """The server works a parent's state out only when it lists the whole queue."""
        parent, short = self.jobs.get(parent_id), short_id(parent_id)
        alive = [s for s in "RQHW" if (short, s) in self.jobs.by(array_and_state)]
        return not parent or not alive or (parent.state == "R") != ("R" in alive)

    def _may_read_parents(self, reader: Reader) -> bool:
        few = self.jobs.count_plain() <= self._limits.small_queue
        return few or self._polls - self._parents_read_in >= reader.parents_every

    def _read_parents(self, reader: Reader) -> None:
        parents, self.parents_fault = {}, ""
        try:
            if self.jobs.count_plain() + len(self.unread) <= reader.most_listed:
                parents = reader.parents()
            elif reader.has_arrays():
                self.parents_fault = too_many_for_parents(reader)
        except TooLargeError as error:
            self.parents_fault = f"arrays' parents were not read: {error}"
        self.jobs = self.jobs.updated(parents, self.jobs.where(is_array))
        self._parents_due, self._parents_read_in = False, self._polls

    def _due(self, reader: Reader, total: int, watched: Collection[str]) -> Iterator[str]:
        """The jobs that may have changed in a way that the reader would not see."""
        jobs, now = self.jobs, self._clock.wall()
        with_findings = [*filter(is_job_id, watched)]
        yield from self._in_turn(with_findings, len(with_findings) / reader.most_read_again)
        in_passing = [job.id for job in jobs.in_states("WRET") if _must_have_moved_on(job, now)]
        yield from self._in_turn(in_passing, len(in_passing) / reader.most_read_again)
        if total > reader.most_listed:
            yield from self._in_turn(jobs, self._limits.refresh_every)

    def _in_turn(self, ids: Iterable[str], polls: float) -> list[str]:
        """This poll's share of the ids, if each is to have a turn within that many polls."""
        turns = max(1, min(math.ceil(polls), self._limits.refresh_every))
        return [i for i in ids if crc32(i.encode()) % turns == self._polls % turns]


def too_many_for_parents(reader: Reader) -> str:
    return (
        f"qstat cannot list arrays' parents beside more than {reader.most_listed:,} plain jobs. "
        "Read through libtorque; `torquewatch check` says what stops that"
    )


def _everything(reader: Reader) -> Listing | None:
    try:
        return reader.everything()
    except TooLargeError:  # jobs with huge environments, which can still be read a few at a time
        return None


def _must_have_moved_on(job: Job, now: float) -> bool:
    if job.state == "W":
        return (job.execution_time or 0) <= now
    if job.substate != RUNNING:
        return True
    limit = job.walltime
    return bool(limit and job.start_time and job.start_time + limit < now)
