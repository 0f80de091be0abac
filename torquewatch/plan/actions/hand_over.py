"""Gives a job back to its owner, under a user hold that the owner can lift."""

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.diagnosis.arrays import owners_release
from torquewatch.journal.state import Repair
from torquewatch.plan import comments, preconditions, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Objection,
)
from torquewatch.plan.actions import hold
from torquewatch.plan.repairs import Change


class _SetUserHold(hold.SetHold):
    name = "user-hold"
    kind = "u"


class HandOver(Action[Job]):
    name = "hand-over"
    steps = (_SetUserHold(), hold.ExplainHold())

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        return hold.ACTION.objection(candidate) or preconditions.may_be_mended(candidate)

    def begin(self, candidate: Candidate[Job]) -> Repair:
        job = candidate.record
        command = " ".join([*owners_release(candidate.view, job)[:-1], short_id(job.id)])
        outlook = f"{comments.HANDED_OVER}fix the cause and run {command} or delete the job"
        return self.attempt(
            candidate,
            self.steps,
            comment=comments.for_finding(candidate.finding, outlook),
            retries_stage_in=job.substate == STAGE_IN_FAILED,
        )

    def finish(self, repair: Repair, now: float) -> Change:
        if hold.is_explained(repair):
            return repairs.hand_over(repair)
        return hold.after_holding(repair, now)


ACTION = HandOver()
