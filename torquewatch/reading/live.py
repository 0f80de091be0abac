"""Reading a live cluster: a poll of all of it, or a fresh look at one job."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from torquewatch.cluster.acts import Acts
from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import DEPENDENCY_HOLD, Job, has_our_comment
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.node import marking_may_be_off
from torquewatch.cluster.schedule import Policy, Schedule
from torquewatch.cluster.server import Rights, Server
from torquewatch.cluster.snapshot import SOURCES, Snapshot, is_array, nodes_in_use
from torquewatch.reading import agreement, relatives, rights
from torquewatch.reading.gaps import Gaps, shortfall
from torquewatch.reading.readers import Choice, choose_reader
from torquewatch.reading.retry import retrying
from torquewatch.reading.tracker import JobTracker, ReadLimits
from torquewatch.scheduler.connect import Connection
from torquewatch.settings.config import Config
from torquewatch.system.clock import Clock
from torquewatch.system.errors import ReadError
from torquewatch.system.process import Commands
from torquewatch.system.text import counted
from torquewatch.torque.act_log import ActLog
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.library import UnusableError
from torquewatch.torque.reader import Reader
from torquewatch.torque.server_log import ServerLog

_POLICY_EVERY = 10  # polls
_MOST_RELATIVES = 200
_HOLDS_LOGGED_WITHIN = 86400  # of today and yesterday; our own holds last hours
_NOT_READ = dict.fromkeys(("nodes", "queues", "scheduler"), "not read")


class LiveCluster:
    def __init__(
        self, commands: Commands, config: Config, clock: Clock, identity: str, limits: ReadLimits
    ) -> None:
        self.scheduler = retrying(Connection(commands, config.scheduler, limits.every_blocked_job))
        self.identity, self.limits = identity, limits
        self.choice = choose_reader(config, commands)
        self.seconds: dict[str, float] = {}  # what the last poll spent on each source
        self._may_fall_back = config.reader == "auto"  # until a read has worked
        self._log = ServerLog(config.torque_home / "server_logs")
        self._act_log = ActLog(config.torque_home / "server_logs")
        self._may_be_off = config.may_be_off
        self._clock = clock
        self._tracker = JobTracker(clock, limits)
        self._polls = 0
        self._policy = Policy()

    @property
    def reader(self) -> Reader:
        return retrying(self.choice.reader)

    def progress(self) -> tuple[int, int]:
        """Jobs read and jobs to read, during a long read by id."""
        return self.choice.reader.progress

    def read(self, watched: Collection[str] = (), at_once: bool = True) -> Snapshot:
        """Polls the cluster. `watched` are the subjects that have a finding or a repair.

        Without `at_once`, the commands take several polls to read a very large queue.
        """
        started, self.seconds = self._clock.monotonic(), {}

        def poll() -> Snapshot:
            if self._polls % _POLICY_EVERY == 0:
                self._policy = self.scheduler.policy()
            snapshot = self._whole(lambda n: self._tracker.poll(self.reader, n, watched, at_once))
            self._polls += 1
            snapshot = self._unless_hidden(agreement.with_nodes, snapshot, watched)
            return self._finish(self._kept(snapshot))

        snapshot = self._attempt(poll)
        self.seconds["jobs"] = self._clock.monotonic() - started - sum(self.seconds.values())
        return snapshot

    def confirm(self, snapshot: Snapshot, suspects: Collection[str]) -> Snapshot:
        """Reads the subjects of new findings again. Returns the same snapshot if nothing differs.

        A finding must not rest on a record from an earlier poll, or on two reads that disagree
        only because they were taken moments apart.
        """

        def read_again() -> Snapshot:
            fresh = self._tracker.just_read
            again = agreement.with_suspects(self.reader, snapshot, suspects, fresh, self._clock)
            return snapshot if again is snapshot else self._finish(self._kept(again))

        confirmed = self._attempt(read_again)
        # One job that cannot be read by id must not hide all the others.
        return snapshot if "jobs" in confirmed.failed else confirmed

    def look(self, base: Snapshot | None, job_id: str | None, needs: Collection[str]) -> Snapshot:
        """Returns `base` with one job, its relatives and the sources in `needs` read again."""

        def read() -> Snapshot:
            if "listing" in needs:
                snapshot = self._whole(partial(self._tracker.read_waiting_jobs, self.reader))
            else:
                snapshot = self._with_sources(base or self._bare(), needs, short_id(job_id or ""))
            if job_id:
                snapshot = self._with_family(snapshot, job_id)
            job = snapshot.find(job_id or "")
            return self._finish(snapshot, JobTable({job.id: job} if job else {}))

        return self._attempt(read)

    def ask_about(self, snapshot: Snapshot, job_id: str) -> Snapshot:
        """Adds all that the scheduler can say of why this job waits."""
        if "scheduler" in snapshot.unknown:
            return snapshot
        schedule = self.scheduler.ask_about(snapshot.schedule, short_id(job_id), snapshot.taken_at)
        return replace(snapshot, schedule=schedule)

    def read_acts(self, snapshot: Snapshot, since: float) -> Acts:
        """Reads from the server's log who did what to jobs since that time."""
        if not snapshot.server.logs_jobs:
            return Acts(fault="the server's log_events setting leaves out what is done to jobs")
        return self._act_log.read(since, snapshot.taken_at)

    def _attempt(self, read: Callable[[], Snapshot]) -> Snapshot:
        try:
            snapshot = read()
        except ReadError as error:
            if isinstance(error, UnusableError) and self._may_fall_back:
                self.choice = Choice(CommandReader(self.choice.reader.commands), str(error))
                return self._attempt(read)
            unknown = dict.fromkeys(SOURCES, "not read, since pbs_server gave no answer")
            unknown["jobs"] = str(error)
            return Snapshot(self._clock.wall(), unknown=unknown, failed=frozenset({"jobs"}))
        self._may_fall_back &= not snapshot.jobs
        return snapshot

    def _bare(self) -> Snapshot:
        server, self._policy = self.reader.server(), self.scheduler.policy()
        return Snapshot(self._clock.wall(), one_job_only=True, server=server, unknown=_NOT_READ)

    def _whole(self, read_jobs: Callable[[int], None]) -> Snapshot:
        """Every source. `read_jobs` takes the server's count of jobs, and updates the tracker."""
        server, tracker, gaps = self.reader.server(), self._tracker, Gaps()
        read_jobs(server.total_jobs or 0)
        listed = len(tracker.jobs) - len(tracker.jobs.where(is_array)) + len(tracker.unread)
        if missing := self._shortfall(server, listed):
            gaps.fail("listing", missing)
        if tracker.unread:
            gaps.unknown["details"] = (
                f"{counted(len(tracker.unread), 'job')} not read yet, and so not judged; "
                "the commands need more polls to catch up"
            )
        if tracker.parents_fault:
            gaps.unknown["arrays"] = tracker.parents_fault
        snapshot = Snapshot(
            self._clock.wall(),
            tracker.jobs,
            tracker.unread,
            server=server,
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )
        return self._with_sources(snapshot, ("nodes", "queues", "scheduler"), None)

    def _kept(self, snapshot: Snapshot) -> Snapshot:
        """The next poll starts from these records, and from the indexes that judging them makes."""
        self._tracker.jobs = snapshot.jobs
        return snapshot

    def _with_family(self, snapshot: Snapshot, job_id: str) -> Snapshot:
        if not is_parent(job_id):
            snapshot = relatives.with_jobs(self.reader, snapshot, [job_id])
        job = snapshot.find(job_id)
        # A parent shows its array's slot limit, and the other members whether it was deleted.
        in_doubt = job and (not snapshot.parent(job) or _is_lost(snapshot, job))
        if is_parent(job_id) or (is_member(job_id) and in_doubt):
            snapshot = relatives.with_array(self.reader, snapshot, parent_of(job_id))
        if (job := snapshot.find(job_id)) is None:
            return snapshot
        targets = list(job.awaited)
        if scheduled := snapshot.scheduled(job):
            targets += [m.blocker for m in scheduled.messages if m.blocker and m.blocker.isdigit()]
        return self._unless_hidden(relatives.with_targets, snapshot, targets[:_MOST_RELATIVES])

    def _unless_hidden(
        self,
        read: Callable[[Reader, Snapshot, Collection[str]], Snapshot],
        snapshot: Snapshot,
        ids: Collection[str],
    ) -> Snapshot:
        """The server may refuse to show an ordinary user others' jobs, which then stay unknown."""
        try:
            return read(self.reader, snapshot, ids)
        except ReadError:
            if rights.granted(snapshot.server, self.identity) > Rights.USER:
                raise
            return snapshot

    def _with_sources(
        self, snapshot: Snapshot, needs: Collection[str], only: str | None
    ) -> Snapshot:
        gaps = Gaps(dict(snapshot.unknown), set(snapshot.failed))
        nodes, queues, schedule = snapshot.nodes, snapshot.queues, snapshot.schedule
        for source in needs:
            started = self._clock.monotonic()
            if source == "nodes":
                nodes = gaps.attempt(source, self.reader.nodes, {})
                nodes = marking_may_be_off(nodes, self._may_be_off)
            elif source == "queues":
                queues = gaps.attempt(source, self.reader.queues, {})
            elif source == "scheduler":
                read = partial(self.scheduler.read, self._clock.wall(), only, snapshot.server)
                schedule = gaps.attempt(source, read, Schedule({}))
            if only is None:
                self.seconds[source] = self._clock.monotonic() - started
        return replace(
            snapshot,
            taken_at=self._clock.wall(),
            nodes=nodes,
            queues=queues,
            policy=self._policy,
            schedule=schedule,
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )

    def _shortfall(self, before: Server, listed: int) -> str:
        """Compares the listing with the server's counts from before it and after it."""
        if listed >= (before.total_jobs or 0):
            return ""
        after = self.reader.server()
        arrived = max(0, after.next_job_number - before.next_job_number)
        return shortfall(min(before.total_jobs or 0, after.total_jobs or 0), listed, arrived)

    def _finish(self, snapshot: Snapshot, jobs: JobTable | None = None) -> Snapshot:
        """Adds what these records show of the scheduler and of our rights, and their log lines."""
        jobs = snapshot.jobs if jobs is None else jobs
        if self.scheduler.recognise_from(jobs):
            self._policy = self.scheduler.policy()
            snapshot = self._with_sources(snapshot, ["scheduler"], None)
        assumed = snapshot.rights or rights.granted(snapshot.server, self.identity)
        have = rights.shown(jobs.values(), assumed)
        gaps = Gaps(dict(snapshot.unknown), set(snapshot.failed))
        if have == Rights.USER:
            gaps.fail("rights", f"{self.identity} has {rights.TOO_FEW}")
            gaps.unknown.setdefault("listing", "other users' jobs may be hidden")
        else:
            gaps.close("rights")
        rejected = jobs.where(_is_held_for_a_dependency) if snapshot.server.before_version_4 else {}

        def runs(short: str) -> bool:
            return (job := snapshot.jobs.with_short_id(short)) is not None and job.state in "RE"

        return replace(
            snapshot,
            rights=have,
            log=self._log.notes(snapshot.taken_at, rejected.values(), runs),
            acts=self._acts(snapshot, jobs),
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )

    def _acts(self, snapshot: Snapshot, jobs: JobTable) -> Acts:
        """Reads the server's log, if a decision about these jobs needs it, and only so far back."""
        now = snapshot.taken_at
        lost = [job for job in snapshot.on_silent_nodes if job.id in jobs]
        held = jobs.values() if len(jobs) == 1 else jobs.where(has_our_comment).values()
        if not lost and not any("o" in job.holds for job in held):
            return Acts()
        # An array's slot limit can have been set at any time since it was submitted.
        moments = [
            (parent.ctime or now) if (parent := snapshot.parent(job)) else snapshot.lost_since(job)
            for job in lost
        ]
        return self.read_acts(snapshot, min([now - _HOLDS_LOGGED_WITHIN, *moments]))


def _is_held_for_a_dependency(job: Job) -> bool:
    return job.substate == DEPENDENCY_HOLD


def _is_lost(snapshot: Snapshot, job: Job) -> bool:
    return not snapshot.silent_nodes.isdisjoint(nodes_in_use(job))
