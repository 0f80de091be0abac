"""Writes a finding's cause in the job's comment, where its owner looks first."""

from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.requests import request
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import comments, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    Step,
    skip,
)
from torquewatch.plan.repairs import Change


class WriteComment(Step[Job]):
    """Sets the comment that the repair has ready. It never replaces a person's."""

    word = "comment"

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        # On a running job, qalter can hang.
        if job.state not in "QWH" or comments.is_a_persons(job.comment):
            return None
        if job.comment == repair.comment:
            return None
        return ["qalter", "-W", f"comment={repair.comment}", job.id]

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is not None and f"comment={job.comment}" == intent.argv[2]


def comment_failed(outcome: Outcome, counts: bool) -> Change:
    tries = outcome.repair.failed_comments + 1
    return repairs.back_to_before(
        outcome.repair, counts, failed_comments=tries, comment_failed_at=outcome.now
    )


class WriteCause(WriteComment):
    name = "comment"

    def after_success(self, outcome: Outcome, job: Job) -> Change:
        repair = outcome.repair
        return repairs.back_to_before(
            repair,
            commented=tuple(dict.fromkeys((*repair.commented, repair.rule))),
            commented_request=request(outcome.view, job),
            failed_comments=0,
        )

    def after_failure(self, outcome: Outcome) -> Change:
        """A crash says nothing against the rule."""
        return comment_failed(outcome, counts=outcome.intent.ended_at is not None)


class Comment(Action[Job]):
    name = "comment"
    steps = (WriteCause(),)
    is_attempt = False

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, repair, view = candidate.record, candidate.repair, candidate.view
        # On a parent, qalter would change every member.
        if job.state not in "QWH" or is_parent(job.id) or comments.is_a_persons(job.comment):
            return skip()
        same_request = repair.commented_request in ("", request(view, job))
        written = candidate.finding.rule.name in repair.commented and same_request
        if written or job.comment == comments.for_finding(candidate.finding):
            return skip()
        return None if comments.may_try(repair, view.steady) else skip()

    def begin(self, candidate: Candidate[Job]) -> Repair:
        return self.attempt(candidate, self.steps, comment=comments.for_finding(candidate.finding))

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.back_to_before(repair)


ACTION = Comment()
