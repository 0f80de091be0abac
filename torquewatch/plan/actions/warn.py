"""Tells an owner when a job that can never run will be deleted."""

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.requests import request
from torquewatch.journal.state import Repair
from torquewatch.plan import comments, dead_wood, repairs
from torquewatch.plan.action import Action, Candidate, Objection, Outcome, skip, tell
from torquewatch.plan.actions.comment import WriteCause
from torquewatch.plan.repairs import Change
from torquewatch.system.text import local_time


class _WriteDate(WriteCause):
    name = "warn"
    also_needs = ("delete",)  # no owner is warned of what will not happen

    def after_success(self, outcome: Outcome, job: Job) -> Change:
        repair = repairs.with_warning(super().after_success(outcome, job).repair, outcome.now)
        said = repair.comment.partition("): ")[2]
        owners = [{"job": job.id, "owner": job.owner, "text": said}]
        return Change(repair, "warned", said, {"owners": owners})


def terms(candidate: Candidate[Job]) -> str:
    """What a warning is about. If any of it changes, the owner is warned anew."""
    job, rule = candidate.record, candidate.finding.rule
    return f"{rule.name} {rule.file.delete_after} {job.awaited} {request(candidate.view, job)}"


def stands(candidate: Candidate[Job]) -> bool:
    return bool(candidate.repair.warned_at) and candidate.repair.warned_of == terms(candidate)


class Warn(Action[Job]):
    name = "warn"
    steps = (_WriteDate(),)
    is_attempt = False
    for_rules = False

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view = candidate.record, candidate.view
        if stands(candidate):
            return skip()
        if why := dead_wood.against_deleting(view, job):
            return tell(f"it is not deleted: {why}")
        if not view.state.observing:
            return tell("its owner is only warned while a daemon is polling")
        if not candidate.config.mail.owners:
            return tell("it is not deleted, since its owner cannot be warned without mail.owners")
        if comments.is_a_persons(job.comment):
            return tell("it is not deleted, since the warning would replace a person's comment")
        if not comments.may_try(candidate.repair, view.steady):
            return tell("it is not deleted, since the warning could not be written in its comment")
        return None

    def begin(self, candidate: Candidate[Job]) -> Repair:
        day = local_time(candidate.view.now + (candidate.finding.rule.file.delete_after or 0))[:16]
        outlook = f"It will be deleted after {day} unless it can run by then"
        comment = comments.for_finding(candidate.finding, outlook)
        return self.attempt(
            candidate, self.steps, comment=comment, warned_at=0, warned_of=terms(candidate)
        )

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.back_to_before(repair)


ACTION = Warn()
