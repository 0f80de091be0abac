"""What an action is made of. Each file in actions/ fills this in once."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.facts import SubjectKind
from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.open_findings import stuck_since
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Observations, Repair
from torquewatch.plan import own_holds, repairs
from torquewatch.plan.extent import Extent
from torquewatch.plan.repairs import Change
from torquewatch.settings.config import Config, Word

Record = TypeVar("Record", Job, Node)
Command = list[str] | None
JOBS = "{jobs}"  # in a question, so that it can be asked once about all the jobs that share it


@dataclass(frozen=True)
class Candidate(Generic[Record]):
    """A job or node that an action is being considered for."""

    finding: Finding
    record: Record
    repair: Repair
    view: ClusterView
    config: Config
    extent: Extent
    vouched: bool = False  # a person has answered the objection's question with yes
    foreseen: bool = (
        False  # this is only for showing a plan, in which earlier repairs count as done
    )

    @property
    def is_site_wide(self) -> bool:
        return self.extent.is_site_wide(self.finding.rule, self.repair, self.view.steady)

    def back_off(self, rounds: int) -> float:
        delays = self.finding.rule.file.retry_after
        return delays[min(rounds, len(delays)) - 1]


@dataclass(frozen=True)
class Objection:
    kind: Literal["skip", "wait", "tell"]  # skip: this action has nothing to do; try the next
    reason: str = ""
    question: str = ""  # a person who can say yes to this may overrule it
    cause_remains: bool = False  # the rule's time starts when this objection ends
    takes: float | None = 0  # a wait's time beyond the rule's; None if it cannot be overdue


def tell(reason: str, question: str = "") -> Objection:
    return Objection("tell", reason, question)


def wait(reason: str, cause_remains: bool = False) -> Objection:
    return Objection("wait", reason, cause_remains=cause_remains)


def skip(reason: str = "") -> Objection:
    return Objection("skip", reason)


@dataclass(frozen=True)
class Outcome:
    """A command whose effect, or lack of one, is now known."""

    view: ClusterView
    repair: Repair
    intent: Intent
    now: float
    account: str  # that ran it
    at_once: bool  # it was judged straight after it exited 0

    @property
    def accepted(self) -> bool:
        intent = self.intent
        return intent.ended_at is not None and not intent.unanswered and not intent.failed

    @property
    def note(self) -> str:
        return f"{self.intent.argv[0]} had no effect"


class Step(Generic[Record]):
    """One command that changes the cluster."""

    name: ClassVar[str]  # as the journal stores it
    word: ClassVar[Word]
    also_needs: ClassVar[tuple[Word, ...]] = ()  # words without which it must not start
    reads: ClassVar[tuple[str, ...]] = ()  # sources to read with the subject, to see its effect
    optional: ClassVar[bool] = False  # left out if not allowed, and no failure if without effect
    patience: ClassVar[float] = 0  # how long its effect may take to show
    survives_crash: ClassVar[bool] = False  # still worth running after an interruption

    def command(self, view: ClusterView, record: Record, repair: Repair) -> Command:
        """None if the step does not apply."""
        raise NotImplementedError

    def worked(self, view: ClusterView, record: Record | None, intent: Intent) -> bool:
        """`record` is None if the subject is gone."""
        raise NotImplementedError

    def predict(self, view: ClusterView, record: Record, repair: Repair) -> tuple[Record, Repair]:
        """What the next step will find, for showing the commands beforehand."""
        return record, repair

    def before(self, view: ClusterView, record: Record) -> Observations:
        """The observations to save with the intent."""
        return view.observed

    def after_success(self, outcome: Outcome, record: Record) -> Change:
        repair = outcome.repair
        if repair.hold is None or not isinstance(record, Job):
            return Change(repair)
        return own_holds.after_qalter(outcome.view, repair, record, outcome.intent, outcome.at_once)

    def after_failure(self, outcome: Outcome) -> Change:
        """A crash says nothing against the rule. A hold without its comment is undone at once."""
        if self.optional:
            return Change(outcome.repair)
        counts = outcome.intent.ended_at is not None
        return repairs.fail(outcome.repair, outcome.note, outcome.now, counts)


class Action(Generic[Record]):
    """Its preconditions, its steps, and what follows them. No rule can change any of that."""

    name: ClassVar[str]
    steps: ClassVar[tuple[Step[Any], ...]]
    subject: SubjectKind = "job"
    is_attempt: bool = True  # it uses up one of the attempts, and must wait for the back-off
    for_rules: ClassVar[bool] = True  # False if it follows from what torquewatch itself has done
    uses_budget: ClassVar[bool] = True
    frees_the_job: ClassVar[bool] = False  # the scheduler may start it straight afterwards
    instead: ClassVar[str] = ""  # as a last attempt that it objects to, this action is taken
    question: ClassVar[str] = ""  # what a person is asked whose word starts it

    @property
    def main_step(self) -> Step[Any]:
        return next(step for step in self.steps if not step.optional)

    def objection(self, candidate: Candidate[Record]) -> Objection | None:
        return None

    def caveat(self, candidate: Candidate[Record]) -> str:
        """What could not be checked, which the decision's reason then says."""
        return ""

    def nodes_to_prove(self, candidate: Candidate[Record]) -> tuple[str, ...]:
        """The nodes that must be proven off just before it runs."""
        return ()

    def goes_after(self, candidate: Candidate[Record]) -> tuple[str, ...]:
        """The subjects whose repairs must come first."""
        return ()

    def needs_whole_queue(self, record: Record) -> bool:
        """Whether the last look must read every job that could depend on the subject."""
        return False

    def disregards_changes(self, repair: Repair) -> bool:
        """Whether it goes on although someone has changed the job under our hold."""
        return False

    def begin(self, candidate: Candidate[Record]) -> Repair:
        """The repair as this action starts."""
        return self.attempt(candidate, self.steps)

    def finish(self, repair: Repair, now: float) -> Change:
        """What follows its last step."""
        return repairs.succeed(repair, f"{self.name} worked", now)

    def follow(self, view: ClusterView, record: Record, repair: Repair) -> Change | None:
        """Judges, in a later poll, a subject that `finish` said to follow."""
        return None

    def may_have_lost(self, repair: Repair, now: float) -> str:
        """For a job that has left the queue: what its owner must hear, if this may be why."""
        return ""

    def attempt(
        self, candidate: Candidate[Record], steps: tuple[Step[Any], ...], **fields: Any
    ) -> Repair:
        """Starts these steps and counts the attempt. A site-wide fault uses none up."""
        repair, finding, now = candidate.repair, candidate.finding, candidate.view.steady
        counted = self.is_attempt and not escalating(repair)
        earlier = repair.stuck_since if repair.rule == finding.rule.name else 0
        return repairs.start(
            repair,
            self.name,
            (step.name for step in steps),
            rule=finding.rule.name,
            summary=finding.comment,
            stuck_since=earlier or stuck_since(candidate.view, finding) or now,
            attempts=repair.attempts + (counted and not candidate.is_site_wide),
            rounds=repair.rounds + counted,
            acted_at=now if self.is_attempt else repair.acted_at,
            note="" if self.is_attempt else repair.note,
            failed_lifts=0,
            vouched=False,
            **{"lift_at": now, **fields},
        )


def escalating(repair: Repair) -> bool:
    """Its last command was accepted and did nothing, so the next is part of the same attempt."""
    return repair.action in repair.without_effect
