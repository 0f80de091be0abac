"""The only wiring: read the cluster, assess it, save, and repair under the lock."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from torquewatch.cluster.ids import covers, is_job_id, is_member, is_parent, parent_of
from torquewatch.cluster.node import marking_may_be_off
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis import observe, open_findings
from torquewatch.journal.locks import locked
from torquewatch.journal.state import Event, State
from torquewatch.journal.store import Journal
from torquewatch.journal.tallies import keep_tallies
from torquewatch.outputs.last_poll import record_poll
from torquewatch.plan.assess import Assessment, assess
from torquewatch.plan.offers import Offer
from torquewatch.reading.live import LiveCluster
from torquewatch.reading.rights import own_identity
from torquewatch.reading.saved import read_saved
from torquewatch.reading.tracker import ReadLimits
from torquewatch.repair.ledger import Ledger
from torquewatch.repair.repairer import Repairer
from torquewatch.site import Site
from torquewatch.system.clock import Clock
from torquewatch.system.errors import JournalError
from torquewatch.system.process import Commands, Runner, SystemRunner

READING_SHARE = 0.1  # of the time between polls, at most
LONGEST_BACK_OFF = 900
_REPAIR_TIME_PER_POLL = 45
_LOCK_PATIENCE = 120
_LONGEST_CHAIN = 20  # of dependencies that `explain` follows in a large queue


@dataclass(frozen=True)
class Poll:
    assessment: Assessment
    state: State  # after its repairs
    events: list[Event]
    seconds: dict[str, float]  # reading each source
    delay: float  # until the next poll
    journal_fault: str = ""


def assess_saved(site: Site, folder: Path) -> Assessment:
    snapshot = read_saved(folder)
    nodes = marking_may_be_off(snapshot.nodes, site.config.may_be_off)
    return assess(site.rules, site.config, dataclasses.replace(snapshot, nodes=nodes), State())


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
            self.commands,
            config,
            self.clock,
            identity or own_identity(),
            limits or ReadLimits(),
        )
        self.journal = Journal(config.state_dir, self.clock)
        self.state = State()  # after the last poll
        self._delay: float = config.poll_interval

    def borrow_state(self) -> tuple[State, str]:
        """The daemon's state if it can be read, else an empty one and the reason."""
        with closing(Journal(self.site.config.state_dir, self.clock, writable=False)) as journal:
            try:
                return _beside_the_daemon(journal.load()) if journal.was_created else State(), ""
            except JournalError as error:
                return State(), str(error)

    def assess(self, state: State, named: Iterable[str] = (), at_once: bool = True) -> Assessment:
        """Reads the cluster and assesses it. The scheduler is asked about each `named` job."""
        watched = {seen.subject for seen in state.findings.values()} | state.repairs.keys()
        snapshot = self.cluster.read(watched, at_once)
        for job_id in named if "jobs" not in snapshot.failed else ():
            snapshot = self.cluster.look(snapshot, job_id, ())
            snapshot = self._asked_about(snapshot, job_id)
        assessment = self._assess(snapshot, state)
        findings = (decision.finding for decision in assessment.decisions)
        suspects = [finding.subject for finding in findings if finding.key not in state.findings]
        confirmed = self.cluster.confirm(snapshot, suspects) if suspects else snapshot
        return assessment if confirmed is snapshot else self._assess(confirmed, state)

    def report(self, named: Iterable[str] = ()) -> Assessment:
        """What the daemon would decide now. Nothing is saved."""
        state, fault = self.borrow_state()
        return dataclasses.replace(self.assess(state, named), journal_fault=fault)

    def explain(self, job_id: str) -> Assessment:
        """The report. A large queue is read whole only if that job may have to be repaired."""
        state, fault = self.borrow_state()
        if not is_job_id(job_id):
            snapshot = self.cluster.look(None, None, ("nodes", "queues", "scheduler"))
            if not is_job_id(job_id := snapshot.schedule.torque_id(job_id)):
                return self._assess(self.cluster.ask_about(snapshot, job_id), state)
        snapshot = self.cluster.look(None, job_id, ("nodes", "queues", "scheduler"))
        if (job := snapshot.find(job_id)) is None:
            return self._assess(self.cluster.ask_about(snapshot, job_id), state)
        if (snapshot.server.total_jobs or 0) > self.cluster.limits.small_queue:
            quick = self._assess(
                self._asked_about(self._with_chain(snapshot, job.id), job.id), state
            )
            family = job.id, parent_of(job.id) if is_member(job.id) else job.id
            own = (
                d.finding
                for d in quick.decisions
                if covers(job.id, d.finding.subject) or d.finding.subject in family
            )
            # Whether a fault is the site's, and whose turn it is, takes all jobs to decide.
            if not any(f.rule.repairs or f.rule.file.delete_after for f in own):
                return dataclasses.replace(quick, journal_fault=fault)
        return self.report([job.id])

    def poll(self, go_on: Callable[[], bool] = lambda: True) -> Poll:
        """A daemon's poll. Without a working journal it still watches, and changes nothing.

        `go_on` is asked before each repair.
        """
        poll = None
        try:
            with self._repair_lock():
                poll = self._watch(self.journal.load())
                self.journal.save(poll.state, poll.events)
                ledger = Ledger(self.journal, poll.state, self.clock)
                try:
                    self._repair_in_turn(ledger, poll.assessment, go_on)
                finally:
                    self.state, events = ledger.state, poll.events + ledger.events
                    poll = dataclasses.replace(poll, state=self.state, events=events)
                next_by = self._next_by(ledger.now(), poll.delay)
                self.state = replace(
                    self.state, last_poll=replace(self.state.last_poll, next_by=next_by)
                )
                self.journal.save(self.state)
                self.journal.prune(self.state)
                with suppress(JournalError):  # `summary` then reads the entries, or says why not
                    keep_tallies(self.journal)
                return poll
        except JournalError as error:
            if poll is None:
                poll = self._watch(
                    replace(self.state, timeline=self.state.timeline.advanced(self.clock))
                )
            return dataclasses.replace(poll, journal_fault=str(error))

    def prepare(self, named: Iterable[str] = ()) -> Assessment:
        """The plan that `repair` shows. It changes no job, and saves no observation."""
        with self._repair_lock():
            state = _beside_the_daemon(self.journal.load())
            shown, ledger = self.assess(state, named), Ledger(self.journal, state, self.clock)
            self._repairer(ledger, shown).settle_unfinished()
            return (
                shown if ledger.state.repairs == state.repairs else self.assess(ledger.state, named)
            )

    def repair(self, shown: Assessment, accepted: Iterable[Offer], person: str) -> list[Event]:
        """Carries out the offers that this person has said yes to."""
        with self._repair_lock():
            state = _beside_the_daemon(self.journal.load())
            if not state.observing:
                state = replace(state, observations=shown.state.observations)
            ledger = Ledger(self.journal, state, self.clock)
            repairer = self._repairer(ledger, shown)
            for offer in accepted:
                for decision in offer.decisions:
                    if offer.to_vouch_for:
                        repairer.note_vouching(decision, person, offer.question)
                    repairer.carry_out(decision, vouched=bool(offer.to_vouch_for))
            self.journal.save(ledger.state)
        return ledger.events

    def _assess(self, snapshot: Snapshot, state: State) -> Assessment:
        snapshot, state = observe.on_the_clock(snapshot, state, self.clock)
        return assess(self.site.rules, self.site.config, snapshot, state)

    def _asked_about(self, snapshot: Snapshot, job_id: str) -> Snapshot:
        """With the scheduler's answers on this job, or on an array's first queued member."""
        if is_parent(job_id):
            job_id = next(iter(snapshot.members(job_id, "Q")), job_id)
        return self.cluster.ask_about(snapshot, job_id)

    def _with_chain(self, snapshot: Snapshot, job_id: str) -> Snapshot:
        """Adds the held jobs that this one waits for, and theirs, in which a cycle would show."""
        seen = {job_id}
        for _ in range(_LONGEST_CHAIN):
            held = (job.id for job in snapshot.jobs.values() if job.holds and job.depend)
            if (other := next((i for i in held if i not in seen and "[" not in i), None)) is None:
                break
            seen.add(other)
            snapshot = self.cluster.look(snapshot, other, ())
        return snapshot

    def _watch(self, state: State) -> Poll:
        if not state.is_watched:
            observations = observe.after_a_gap(state.observations)
            state = replace(
                state, findings=open_findings.after_a_gap(state), observations=observations
            )
        assessment = self.assess(replace(state, observing=True), at_once=False)
        seconds, config = dict(self.cluster.seconds), self.site.config
        on_server = sum(spent for source, spent in seconds.items() if source != "scheduler")
        # It at most doubles from poll to poll, so that one slow answer costs little.
        slowed = min(on_server / READING_SHARE, 2 * self._delay, LONGEST_BACK_OFF)
        delay = self._delay = max(config.poll_interval, slowed)
        now = assessment.view.steady
        last_poll = record_poll(assessment, self._next_by(now, delay), config.allow)
        self.state = replace(assessment.state, last_poll=last_poll)
        return Poll(assessment, self.state, list(assessment.events), seconds, delay)

    def _next_by(self, now: float, delay: float) -> float:
        return now + delay + 2 * self.site.config.poll_interval + 10

    def _repair_in_turn(self, ledger: Ledger, shown: Assessment, go_on: Callable[[], bool]) -> None:
        """Repairs for a while and then stops, so that a flood does not keep it from looking."""
        repairer = self._repairer(ledger, shown)
        repairer.settle_unfinished()
        deadline = self.clock.monotonic() + _REPAIR_TIME_PER_POLL
        for decision in shown.decisions:
            if decision.will_act:
                if repairer.server_lost or self.clock.monotonic() > deadline or not go_on():
                    return
                repairer.carry_out(decision)

    def _repairer(self, ledger: Ledger, shown: Assessment) -> Repairer:
        return Repairer(self.site, self.cluster, self.commands, ledger, shown)

    @contextmanager
    def _repair_lock(self) -> Iterator[None]:
        busy = "another torquewatch process is repairing, and did not finish in time"
        with locked(self.site.config.state_dir / "repair.lock", _LOCK_PATIENCE, busy):
            yield


def _beside_the_daemon(state: State) -> State:
    """For a single command. Findings age only while a daemon is polling."""
    return replace(state, observing=state.is_watched)
