"""One site's cluster and journal: polling it, and repairing it under the lock."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from torquewatch.diagnosis.observe import observe, observe_clock
from torquewatch.diagnosis.open_findings import break_observation
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.locks import locked
from torquewatch.journal.state import LastPoll, Memory
from torquewatch.journal.store import Event, Journal
from torquewatch.outputs import summary
from torquewatch.plan.assess import Assessment, assess
from torquewatch.plan.planner import Decision
from torquewatch.reading.cache import ReadLimits
from torquewatch.reading.live import LiveCluster
from torquewatch.reading.rights import own_identity
from torquewatch.remedy.ladder import Ladder
from torquewatch.remedy.repairer import Repairer
from torquewatch.site import Site
from torquewatch.system.clock import Clock
from torquewatch.system.errors import ConfigError, JournalError
from torquewatch.system.process import Commands, Runner, SystemRunner
from torquewatch.torque import pbs_python
from torquewatch.torque.commands import CommandReader

READING_SHARE = 0.1  # of the time between polls, at most
LONGEST_BACK_OFF = 900
_REPAIR_TIME_PER_POLL = 45
_LOCK_PATIENCE = 120


@dataclass(frozen=True)
class Poll:
    assessment: Assessment
    events: list[Event]
    seconds: dict[str, float]  # reading each source
    delay: float  # until the next poll
    journal_fault: str = ""


class Watchdog:
    def __init__(
        self,
        site: Site,
        runner: Runner | None = None,
        clock: Clock | None = None,
        identity: str = "",
        limits: ReadLimits | None = None,
    ) -> None:
        config = site.config
        self.site = site
        self.clock = clock or Clock()
        self.commands = Commands(
            runner or SystemRunner(config.command_path), config.command_timeout
        )
        self.cluster = LiveCluster(
            self._reader(),
            self.commands,
            config,
            self.clock,
            identity or own_identity(),
            limits or ReadLimits(),
        )
        self.journal = Journal(config.state_dir, self.clock)
        self.memory = Memory()
        self._delay: float = config.poll_interval

    def _reader(self) -> CommandReader:
        wanted = self.site.config.reader
        if wanted != "commands" and pbs_python.is_installed():
            return pbs_python.PbsPythonReader(
                self.commands, self.clock, self.site.attributes_in_use
            )
        if wanted == "pbs_python":
            raise ConfigError("reader is 'pbs_python', but this Python cannot import pbs and _pbs")
        return CommandReader(self.commands)

    def borrow_memory(self) -> tuple[Memory, str]:
        """The daemon's memory if it can be read, else an empty one and the reason."""
        journal = Journal(self.site.config.state_dir, self.clock, writable=False)
        try:
            return _as_a_visitor(journal.load()) if journal.was_created else Memory(), ""
        except JournalError as error:
            return Memory(), str(error)
        finally:
            journal.close()

    def assess(self, memory: Memory, named: Iterable[str] = ()) -> Assessment:
        """The `named` jobs are read in full, however large the queue."""
        watched = {seen.subject for seen in memory.sightings.values()} | memory.cases.keys()
        snapshot = self.cluster.read(watched)
        for job_id in named if not snapshot.unreadable else ():
            snapshot = self.cluster.look(snapshot, job_id, ("scheduler",))
        snapshot = observe_clock(snapshot, memory, self.clock)
        return assess(self.site, snapshot, memory, self.cluster.confirm)

    def poll(
        self, go_on: Callable[[], bool] = lambda: True, after: Callable[[Poll], None] | None = None
    ) -> Poll:
        """A daemon's poll. Without a working journal it still watches, and changes nothing.

        `go_on` is asked before each repair. What `after` adds to the memory is saved.
        """
        poll = None
        try:
            with self._repair_lock():
                self.memory = self.journal.load()
                poll = self._watch(self.memory)
                self.journal.save(self.memory, poll.events)
                with self._repairer(poll.assessment, self.memory, poll.events) as repairer:
                    self._repair_in_turn(repairer, poll.assessment.decisions, go_on)
                if after:
                    after(poll)
                now = self.memory.timeline.advanced(self.clock).steady
                self.memory.last_poll = replace(
                    self.memory.last_poll, next_by=self._next_by(now, poll.delay)
                )
                self.journal.save(self.memory)
                self.journal.prune(self.memory)
                return poll
        except JournalError as error:
            if poll is None:
                self.memory.timeline = self.memory.timeline.advanced(self.clock)
                poll = self._watch(self.memory)
            return Poll(poll.assessment, poll.events, poll.seconds, poll.delay, str(error))

    def prepare(self, named: Iterable[str] = ()) -> Assessment:
        """The poll that `repair` shows. It leaves a daemon's observations as they are."""
        with self._repair_lock():
            return self.assess(_as_a_visitor(self.journal.load()), named)

    def repair(self, shown: Assessment, chosen: Iterable[tuple[Decision, bool]]) -> list[Event]:
        """Carries out decisions that a person has agreed to, each vouched for or not."""
        events: list[Event] = []
        with self._repair_lock():
            memory = _as_a_visitor(self.journal.load())
            if not memory.observing:
                observe(ClusterView(shown.snapshot, memory))
            with self._repairer(shown, memory, events) as repairer:
                for decision, vouched in chosen:
                    repairer.carry_out(decision, vouched)
        return events

    def _watch(self, memory: Memory) -> Poll:
        if not memory.is_watched:
            break_observation(memory)
        memory.observing = True
        assessment = self.assess(memory)
        seconds, config = dict(self.cluster.seconds), self.site.config
        on_server = sum(spent for source, spent in seconds.items() if source != "scheduler")
        # It at most doubles from poll to poll, so that one slow answer costs little.
        slowed = min(on_server / READING_SHARE, 2 * self._delay, LONGEST_BACK_OFF)
        delay = self._delay = max(config.poll_interval, slowed)
        now = assessment.view.steady
        memory.last_poll = LastPoll(
            at=now,
            next_by=self._next_by(now, delay),
            by_daemon=True,
            allow=config.allow,
            summary=summary.one_line(assessment),
            unknown=tuple(assessment.unknown),
            for_a_person=summary.for_a_person(assessment),
        )
        return Poll(assessment, list(assessment.events), seconds, delay)

    def _next_by(self, now: float, delay: float) -> float:
        return now + delay + 2 * self.site.config.poll_interval + 10

    def _repair_in_turn(
        self, repairer: Repairer, decisions: Iterable[Decision], go_on: Callable[[], bool]
    ) -> None:
        """Stops after a while, so that a flood of repairs does not keep it from looking."""
        deadline = self.clock.monotonic() + _REPAIR_TIME_PER_POLL
        for decision in decisions:
            if decision.will_act:
                if repairer.server_lost or self.clock.monotonic() > deadline or not go_on():
                    return
                repairer.carry_out(decision)

    @contextmanager
    def _repairer(
        self, assessment: Assessment, memory: Memory, events: list[Event]
    ) -> Iterator[Repairer]:
        ladder = Ladder(
            self.site.config, self.cluster, self.commands, self.journal, memory, self.clock
        )
        repairer = Repairer(ladder, self.site.rules, assessment.spread)
        try:
            if "jobs" not in assessment.snapshot.unknown:
                repairer.resume_unfinished(assessment.snapshot)
            yield repairer
        finally:
            events += ladder.events

    @contextmanager
    def _repair_lock(self) -> Iterator[None]:
        busy = "another torquewatch process is repairing, and did not finish in time"
        with locked(self.site.config.state_dir / "repair.lock", _LOCK_PATIENCE, busy):
            yield


def _as_a_visitor(memory: Memory) -> Memory:
    memory.observing = memory.is_watched
    return memory
