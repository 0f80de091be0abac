"""Lifts a hold of our own, so that the job is tried again."""

import shlex
import time

from msgspec.structs import replace

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.arrays import has_hold_of_no_kind, lift_command, owners_release
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import comments, old_node, own_holds, repairs
from torquewatch.plan.action import (
    JOBS,
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    Step,
    tell,
)
from torquewatch.plan.actions.correct_comment import ReplaceOwnComment
from torquewatch.plan.repairs import Change
from torquewatch.system.text import span

_MOST_TRIES = 3
_TRY_AGAIN_AFTER = 300
_WAITING_FOR_ITS_TIME = 30  # the substate


class _SayReleased(ReplaceOwnComment):
    name = "unmark"
    optional = True


class _LiftHold(Step[Job]):
    name = "lift"
    word = "release"

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        if repair.hold is None or not own_holds.is_on(repair.hold, job):
            return None
        return lift_command(view, job, repair.hold.kind)

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        if job is None:
            return True
        holds, named = set(job.holds) & set("uos"), set(intent.argv[2])
        if intent.argv[0] == "qrls":  # which names the hold to lift, and qalter those to keep
            return holds.isdisjoint(named)
        return holds <= named and not has_hold_of_no_kind(job)

    def predict(self, view: ClusterView, job: Job, repair: Repair) -> tuple[Job, Repair]:
        return replace(job, state="W" if (job.execution_time or 0) > view.now else "Q"), repair

    def after_success(self, outcome: Outcome, job: Job) -> Change:
        return Change(repairs.with_hold(outcome.repair, None))

    def after_failure(self, outcome: Outcome) -> Change:
        repair, tries = outcome.repair, outcome.repair.failed_lifts + 1
        if tries >= _MOST_TRIES or repair.vouched:
            return repairs.leave(
                repair, "torquewatch could not lift its own hold", failed_lifts=tries
            )
        again_at = outcome.now + _TRY_AGAIN_AFTER
        return repairs.fail(repair, outcome.note, again_at, counts=False, failed_lifts=tries)


class _RetryNow(Step[Job]):
    """Brings TORQUE's next try of a failed stage-in forward."""

    name = "retry-now"
    word = "alter"
    optional = True

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        # Any other start time was set by a person.
        if job.state != "W" or not repair.retries_stage_in or job.execution_time != repair.timer:
            return None
        # qalter takes local time with no zone. Three hours back is past, whatever DST does.
        past = time.strftime("%Y%m%d%H%M", time.localtime(view.now - 10800))
        return ["qalter", "-a", past, job.id]

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is not None and (job.state != "W" or job.substate != _WAITING_FOR_ITS_TIME)


class Lift(Action[Job]):
    name = "lift"
    steps = (_SayReleased(), _LiftHold(), _RetryNow())
    frees_the_job = True
    is_attempt = False
    for_rules = False
    uses_budget = False  # or a spent budget would keep a job held

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, repair, view = candidate.record, candidate.repair, candidate.view
        if repair.phase == "handed-over":
            command = shlex.join(owners_release(view, job))
            return tell(f"handed over to {job.owner}, who can run {command}")
        if repair.phase == "left" and not candidate.vouched:
            return tell(
                f"{repair.note}; if nobody else wants that hold: {self.by_hand(candidate)}",
                f"Are you sure that nobody else wants the hold on {JOBS}?",
            )
        wanted = (job.state == "H" and candidate.finding.rule.file.enabled) or repair.failed_lifts
        if repair.phase != "held" or not wanted:
            return None
        if job.comment == repair.comment and (objection := old_node.too_soon(candidate)):
            return objection
        if (left := repair.lift_at - view.steady) > 0:
            return Objection("wait", f"held by torquewatch; released in {span(left)}", takes=None)
        return None

    def by_hand(self, candidate: Candidate[Job]) -> str:
        assert candidate.repair.hold
        return shlex.join(
            lift_command(candidate.view, candidate.record, candidate.repair.hold.kind)
        )

    def disregards_changes(self, repair: Repair) -> bool:
        return repair.vouched

    def begin(self, candidate: Candidate[Job]) -> Repair:
        repair = candidate.repair
        return repairs.start(
            repair,
            self.name,
            (step.name for step in self.steps),
            comment=comments.comment_text(
                repair.rule, repair.summary, "Released to be tried again"
            ),
            vouched=candidate.vouched,
            old_nodes=(),
        )

    def finish(self, repair: Repair, now: float) -> Change:
        if repair.hold is None:
            return repairs.follow(repair)
        return repairs.keep_held(repair, now)  # a crash came before the lift itself


ACTION = Lift()
