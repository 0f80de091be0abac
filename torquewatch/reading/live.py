"""Reading a live cluster: a poll of all of it, or a fresh look at one job."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import chain

from torquewatch.cluster.acts import Acts
from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import DEPENDENCY_HOLD, SIGNATURE, Job
from torquewatch.cluster.node import marking_may_be_off
from torquewatch.cluster.schedule import Policy, Schedule
from torquewatch.cluster.server import Rights, Server
from torquewatch.cluster.snapshot import SOURCES, Snapshot
from torquewatch.reading import arrays, rights
from torquewatch.reading.cache import ReadLimits
from torquewatch.reading.gaps import Gaps, shortfall
from torquewatch.reading.retry import retrying
from torquewatch.reading.sampling import Sampler
from torquewatch.scheduler.connect import Connection
from torquewatch.settings.config import Config
from torquewatch.system.clock import Clock
from torquewatch.system.errors import ReadError
from torquewatch.system.process import Commands
from torquewatch.torque.act_log import ActLog
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.server_log import ServerLog

_MOST_RELATIVES = 200
_HOLDS_LOGGED_WITHIN = 86400  # of today and yesterday; our own holds last hours


class LiveCluster:
    def __init__(
        self,
        reader: CommandReader,
        commands: Commands,
        config: Config,
        clock: Clock,
        identity: str,
        limits: ReadLimits,
    ) -> None:
        self.scheduler = retrying(Connection(commands, config.scheduler))
        self.identity = identity
        self.seconds: dict[str, float] = {}  # what the last poll spent on each source
        self._log = ServerLog(config.torque_home / "server_logs")
        self._act_log = ActLog(config.torque_home / "server_logs")
        self._may_be_off = config.may_be_off
        self._clock = clock
        self.sampler = Sampler(reader, limits)
        self._polls = 0
        self._parents: dict[str, Job] = {}
        self._policy = Policy()

    @property
    def reader(self) -> CommandReader:
        return self.sampler.reads

    def read(self, watched: Collection[str] = ()) -> Snapshot:
        """Polls the cluster. `watched` are the jobs that have a finding or a repair under way."""
        started, self.seconds = self._clock.monotonic(), {}
        try:
            return self._poll(watched)
        except ReadError as error:
            return self._unreadable(error)
        finally:
            self.seconds["jobs"] = self._clock.monotonic() - started - sum(self.seconds.values())

    def confirm(self, snapshot: Snapshot, suspects: Collection[str]) -> Snapshot:
        """Reads the suspects again, so that no new finding rests on a cached record."""
        if len(snapshot.states) <= self.sampler.limits.whole_queue:
            return snapshot
        try:
            return self.sampler.confirm(snapshot, suspects)
        except ReadError as error:
            return self._unreadable(error)

    def look(self, base: Snapshot | None, job_id: str | None, needs: Collection[str]) -> Snapshot:
        """Returns `base` with one job, its relatives and the sources in `needs` read again."""
        try:
            if base is None:
                unknown = dict.fromkeys(("nodes", "queues", "scheduler"), "not read")
                base = Snapshot(
                    self._clock.wall(),
                    one_job_only=True,
                    server=self.reader.server(),
                    unknown=unknown,
                )
                self._policy = self.scheduler.policy()
            if "listing" in needs:
                base = self._poll(())
                needs = ()
            snapshot = self._with_sources(base, needs, short_id(job_id or ""))
            if job_id:
                snapshot = self._with_family(snapshot, job_id)
            return self._finish(snapshot, [job] if (job := snapshot.find(job_id or "")) else [])
        except ReadError as error:
            return self._unreadable(error)

    def with_dependants(self, snapshot: Snapshot) -> Snapshot:
        """Adds every job that may wait for an array, since only those jobs record that."""
        waiting = [*snapshot.waiting, *arrays.sample_members(snapshot.states).values()]
        try:
            return snapshot.with_jobs(waiting, self.sampler.fetch(waiting))
        except ReadError as error:
            return self._unreadable(error)

    def read_acts(self, snapshot: Snapshot, since: float) -> Acts:
        """Reads from the server's log who did what to jobs since that time."""
        if not snapshot.server.logs_jobs:
            return Acts(fault="the server's log_events setting leaves out what is done to jobs")
        return self._act_log.read(since, snapshot.taken_at)

    def _poll(self, watched: Collection[str]) -> Snapshot:
        surveying = self._polls % self.sampler.limits.survey_every == 0
        server = self.reader.server()
        if surveying:
            self._policy = self.scheduler.policy()
        states, changed = self.reader.index(afresh=surveying)
        snapshot = Snapshot(self._clock.wall(), states, server=server)
        if missing := self._shortfall(server, len(states)):
            snapshot = replace(
                snapshot, unknown={"listing": missing}, failed=frozenset({"listing"})
            )
        snapshot = self._with_sources(snapshot, ("nodes", "queues", "scheduler"), None)
        self.sampler.begin_poll(states, changed)
        if len(states) <= self.sampler.limits.whole_queue:
            snapshot = self._read_whole(snapshot)
        else:
            snapshot = self.sampler.read(snapshot, watched, surveying)
        self._polls += 1
        return self._finish(snapshot, snapshot.jobs.values())

    def _read_whole(self, snapshot: Snapshot) -> Snapshot:
        on_nodes = (job_id for node in snapshot.nodes.values() for job_id in node.jobs)
        asked = dict.fromkeys(chain(snapshot.states, on_nodes))
        jobs = self.reader.all_jobs(asked)
        self.sampler.cache.store(jobs, asked)
        # Listing parents costs as much again, so the table first says whether there are any.
        if self._parents or any(map(is_member, jobs)) or self.reader.survey().parents:
            self._parents = self.reader.parents()
            jobs = jobs | self._parents
        return snapshot.with_jobs(asked, jobs)

    def _with_family(self, snapshot: Snapshot, job_id: str) -> Snapshot:
        if is_parent(job_id):
            snapshot = self._with_array(snapshot, job_id)
        else:
            snapshot = snapshot.with_jobs([job_id], self.sampler.fetch([job_id], every=True))
        job = snapshot.find(job_id)
        if job is None:
            return snapshot
        if is_member(job.id) and (snapshot.one_job_only or _is_lost(snapshot, job)):
            snapshot = self._with_array(snapshot, parent_of(job.id))
        targets = [d.target for d in job.dependencies if d.kind.startswith("after")]
        if scheduled := snapshot.scheduled(job):
            targets += [m.blocker for m in scheduled.messages if m.blocker and m.blocker.isdigit()]
        targets = list(dict.fromkeys(targets))[:_MOST_RELATIVES]
        for parent in filter(is_parent, targets):
            if self.reader.members(parent) is None:
                snapshot = snapshot.with_jobs([parent], {})
        plain = [target for target in targets if not is_parent(target)]
        return snapshot.with_jobs(plain, self.sampler.fetch(plain)) if plain else snapshot

    def _with_array(self, snapshot: Snapshot, parent: str) -> Snapshot:
        members = self.reader.members(parent)
        if members is None:
            self.sampler.empty_arrays.pop(parent, None)
            return snapshot.with_jobs([parent], {})
        plain_jobs = sum(not is_member(i) for i in snapshot.states) or snapshot.server.total_jobs
        limits = self.sampler.limits
        if (plain_jobs or 0) <= (limits.whole_queue if members else limits.parents):
            jobs = self.reader.parents()
        elif members:
            jobs = self.sampler.fetch(list(arrays.sample_members(members).values()))
            jobs |= {parent_of(i): self.sampler.parent_like(job) for i, job in jobs.items()}
        else:
            raise ReadError(arrays.TOO_LARGE)
        full = next((i for i in jobs if short_id(i) == short_id(parent)), parent)
        server = full.partition("]")[2]
        states = {short_id(member) + server: state for member, state in members.items()}
        prefix = parent.partition("]")[0]
        left = [i for i in snapshot.states if i.startswith(prefix) and i not in states]
        snapshot = replace(snapshot, states={**snapshot.states, **states})
        return snapshot.with_jobs([parent, *left], jobs)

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

    def _finish(self, snapshot: Snapshot, jobs: Collection[Job]) -> Snapshot:
        """Adds what these records show of the scheduler and of our rights, and their log lines."""
        if self.scheduler.recognise_from(jobs):
            self._policy = self.scheduler.policy()
            snapshot = self._with_sources(snapshot, ["scheduler"], None)
        have = rights.shown(jobs, snapshot.rights or rights.granted(snapshot.server, self.identity))
        gaps = Gaps(dict(snapshot.unknown), set(snapshot.failed))
        if have == Rights.USER:
            gaps.fail("rights", f"{self.identity} has {rights.TOO_FEW}")
            gaps.unknown.setdefault("listing", "other users' jobs may be hidden")
        else:
            gaps.close("rights")
        rejected = (job for job in jobs if job.substate == DEPENDENCY_HOLD)
        return replace(
            snapshot,
            rights=have,
            log_notes=self._log.rejections(rejected) if snapshot.server.before_version_4 else {},
            acts=self._acts(snapshot, jobs),
            unknown=gaps.unknown,
            failed=frozenset(gaps.failed),
        )

    def _acts(self, snapshot: Snapshot, jobs: Collection[Job]) -> Acts:
        """Reads the server's log, if a decision about these jobs needs it, and only so far back."""
        now = snapshot.taken_at
        lost = [job for job in jobs if _is_lost(snapshot, job)] if snapshot.silent_nodes else []
        held = (job for job in jobs if "o" in job.holds)
        if not lost and not any(len(jobs) == 1 or j.comment.startswith(SIGNATURE) for j in held):
            return Acts()
        # An array's slot limit can have been set at any time since it was submitted.
        moments = [
            (parent.ctime or now) if (parent := snapshot.parent(job)) else snapshot.lost_since(job)
            for job in lost
        ]
        return self.read_acts(snapshot, min([now - _HOLDS_LOGGED_WITHIN, *moments]))

    def _unreadable(self, error: ReadError) -> Snapshot:
        unknown = dict.fromkeys(SOURCES, "not read, since pbs_server gave no answer")
        unknown["jobs"] = str(error)
        return Snapshot(self._clock.wall(), unknown=unknown, failed=frozenset({"jobs"}))


def _is_lost(snapshot: Snapshot, job: Job) -> bool:
    return job.state in "RSE" and not snapshot.silent_nodes.isdisjoint(job.nodes)
