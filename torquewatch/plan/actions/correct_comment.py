"""Corrects or removes a comment of our own that is no longer true."""

from torquewatch.cluster.job import SIGNATURE, Job
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Repair
from torquewatch.plan import comments, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    skip,
)
from torquewatch.plan.actions.comment import WriteComment, comment_failed
from torquewatch.plan.repairs import Change


class ReplaceOwnComment(WriteComment):
    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        return super().command(view, job, repair) if job.comment.startswith(SIGNATURE) else None


class _Correct(ReplaceOwnComment):
    name = "correct"

    def after_success(self, outcome: Outcome, job: Job) -> Change:
        return repairs.back_to_before(outcome.repair, commented=(), failed_comments=0)

    def after_failure(self, outcome: Outcome) -> Change:
        return comment_failed(outcome, counts=False)


class CorrectComment(Action[Job]):
    name = "correct-comment"
    steps = (_Correct(),)
    is_attempt = False
    for_rules = False

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        finding, repair, view = candidate.finding, candidate.repair, candidate.view
        ours = finding.outdated or repair.rule == finding.rule.name
        if not ours or self._wanted(candidate) is None or not view.state.observing:
            return skip()
        return None if comments.may_try(repair, view.steady) else skip()

    def disregards_changes(self, repair: Repair) -> bool:
        return True

    def begin(self, candidate: Candidate[Job]) -> Repair:
        comment = self._wanted(candidate) or ""
        # The date of its deletion goes with the comment, and so must the warning.
        repair = repairs.withdraw_warning(candidate.repair).repair
        return repairs.start(repair, self.name, [_Correct.name], comment=comment)

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.back_to_before(repair)

    def _wanted(self, candidate: Candidate[Job]) -> str | None:
        still_matches = not candidate.finding.outdated
        return comments.correction(candidate.repair, candidate.record, still_matches)


ACTION = CorrectComment()
