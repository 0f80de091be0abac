"""Holds a job for a while, which frees its reservation, and says why in its comment."""

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, OwnHold, Repair
from torquewatch.plan import comments, own_holds, preconditions, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    Step,
    tell,
    wait,
)
from torquewatch.plan.actions.comment import WriteComment
from torquewatch.plan.budget import one_users_share
from torquewatch.plan.repairs import Change
from torquewatch.system.text import span

_TOO_CLOSE_TO_RETRY = 30


class SetHold(Step[Job]):
    name = "hold"
    word = "hold"
    also_needs = ("release",)  # a job is held only if that hold could be lifted again
    kind = "o"

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        # On a running job, qhold starts a checkpoint.
        return ["qhold", "-h", self.kind, job.id] if job.state in "QW" and not job.holds else None

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is not None and self.kind in job.holds

    def predict(self, view: ClusterView, job: Job, repair: Repair) -> tuple[Job, Repair]:
        return job, repairs.with_hold(repair, OwnHold(self.kind, "", None))

    def after_success(self, outcome: Outcome, job: Job) -> Change:
        return own_holds.after_qhold(
            outcome.view, outcome.repair, job, outcome.intent, outcome.at_once, outcome.account
        )

    def after_failure(self, outcome: Outcome) -> Change:
        """A qhold that a hung server has queued can still land, much later."""
        in_doubt = outcome.repair.holds_in_doubt + self.kind
        counts = outcome.intent.ended_at is not None
        return repairs.fail(
            outcome.repair, outcome.note, outcome.now, counts, holds_in_doubt=in_doubt
        )


class ExplainHold(WriteComment):
    name = "mark"
    survives_crash = True

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        return super().command(view, job, repair) if repair.hold else None


def is_explained(repair: Repair) -> bool:
    return repair.hold is not None and repair.hold.comment == repair.comment


def after_holding(repair: Repair, now: float) -> Change:
    """A hold without its comment is undone at once."""
    if repair.hold is None:
        return repairs.rest(repair)
    return repairs.keep_held(repair, repair.lift_at if is_explained(repair) else now)


class Hold(Action[Job]):
    name = "hold"
    steps = (SetHold(), ExplainHold())

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view = candidate.record, candidate.view
        if is_parent(job.id):
            return tell("an array is never held as a whole")
        if job.state not in "QW":
            return wait("a job is held only while it is queued or waiting")
        if is_member(job.id) and arrays.has_slot_limit(view, job):
            return tell(
                "it is not held, since its array has a slot limit, and each failed start keeps one "
                f"slot taken. Fix the cause, then {arrays.raise_limit_advice(view, job)}"
            )
        if is_member(job.id) and (unread := view.read.unknown.get("arrays")):
            return tell(f"it is not held, since its array may have a slot limit: {unread}")
        if comments.is_a_persons(job.comment):
            return tell(preconditions.PERSONS_COMMENT)
        if job.state == "W" and abs((job.execution_time or 0) - view.now) < _TOO_CLOSE_TO_RETRY:
            return wait("TORQUE is about to try it again")
        return preconditions.held_back_on_purpose(candidate)

    def begin(self, candidate: Candidate[Job]) -> Repair:
        finding, repair = candidate.finding, candidate.repair
        an_hour = min(one_users_share(candidate.config, step.word) for step in self.steps)
        shortest = candidate.extent.shortest_hold(finding.rule.name, repair.owner, an_hour)
        delay = max(candidate.back_off(repair.rounds + 1), shortest)
        outlook = f"{comments.HELD}{span(delay)} before it is tried again"
        return self.attempt(
            candidate,
            self.steps,
            comment=comments.for_finding(finding, outlook),
            lift_at=candidate.view.steady + delay,
            retries_stage_in=candidate.record.substate == STAGE_IN_FAILED,
            old_nodes=(),
        )

    def finish(self, repair: Repair, now: float) -> Change:
        return after_holding(repair, now)


ACTION = Hold()
