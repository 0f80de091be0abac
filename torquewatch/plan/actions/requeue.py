"""Puts a job back in the queue after one of its nodes was proven off."""

import shlex

from msgspec.structs import replace

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts.jobs import exiting, silent_nodes
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import comments, preconditions, proof, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Step,
    skip,
    tell,
)
from torquewatch.plan.actions import hold, untie
from torquewatch.plan.repairs import Change
from torquewatch.system.text import clip, local_time, span


class _Rerun(Step[Job]):
    name = "requeue"
    word = "requeue"
    patience = 600

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        return [*_qrerun(view, job), job.id]

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is not None and (job.state in "QHW" or job.start_count > intent.start_count)

    def predict(self, view: ClusterView, job: Job, repair: Repair) -> tuple[Job, Repair]:
        return replace(job, state="Q"), repair


class _UntieAfterwards(untie.ResetNeednodes):
    name = "untie-after"
    optional = True
    survives_crash = True


class Requeue(Action[Job]):
    name = "requeue"
    steps = (_Rerun(), hold.SetHold(), hold.ExplainHold(), _UntieAfterwards())

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view = candidate.record, candidate.view
        if job.state not in "RS" or is_parent(job.id) or not job.nodes or exiting(view, job):
            return skip("only a running job is requeued")
        if job.fault_tolerant:
            return tell("it is fault-tolerant, so it may be running on without that node")
        if job.interactive or not job.rerunnable:
            return skip("it is interactive" if job.interactive else "it is not rerunnable")
        if job.holds:
            return tell(preconditions.PERSONS_HOLD)
        return (
            tried_to_delete(candidate)
            or preconditions.would_lose_a_slot(candidate, " ".join(_qrerun(view, job)))
            or _cannot_clean_up(candidate)
            or proof.lacks_proof(
                candidate, preconditions.suspended(job) or _may_be_deleted(view, job)
            )
        )

    def nodes_to_prove(self, candidate: Candidate[Job]) -> tuple[str, ...]:
        return silent_nodes(candidate.view, candidate.record)

    def begin(self, candidate: Candidate[Job]) -> Repair:
        """A job that leaves processes behind is held, so that a new start does not meet them."""
        if not preconditions.leaves_processes(candidate):
            return self.attempt(candidate, (self.steps[0], self.steps[-1]))
        delay = candidate.finding.rule.file.hold_after_requeue
        outlook = f"{comments.HELD}{span(delay)} while its other nodes clean up"
        return self.attempt(
            candidate,
            self.steps,
            comment=comments.for_finding(candidate.finding, outlook),
            lift_at=candidate.view.steady + delay,
            retries_stage_in=False,
        )

    def finish(self, repair: Repair, now: float) -> Change:
        if repair.hold:
            return hold.after_holding(repair, now)
        if is_member(repair.subject):  # a slot limit that nothing showed could still stop it
            return repairs.follow(repair)
        return repairs.succeed(repair, "it was requeued", now)


def _qrerun(view: ClusterView, job: Job) -> list[str]:
    return ["qrerun", "-f"] if job.nodes[0] in view.snapshot.silent_nodes else ["qrerun"]


def tried_to_delete(candidate: Candidate[Job]) -> Objection | None:
    """A qdel that cannot reach the node fails, and leaves no trace but in the log."""
    job = candidate.record
    for act in candidate.view.snapshot.acts.on(job.id):
        if act.kind == "delete":
            danger = preconditions.against_removal(candidate) or preconditions.would_lose_a_slot(
                candidate, "qdel -p"
            )
            by_hand = f"once its node is known to be off: qdel -p {shlex.quote(job.id)}"
            return tell(
                f"{clip(act.who, 60)} tried to delete it at {local_time(act.at)}, so it is not "
                f"restarted; {danger.reason if danger else by_hand}"
            )
    return None


def _may_be_deleted(view: ClusterView, job: Job) -> str:
    acts = view.snapshot.acts
    if not acts.covers(view.snapshot.lost_since(job)):
        return (
            f"someone may have tried to delete it, which only the server's log shows ({acts.fault})"
        )
    if is_member(job.id) and not arrays.shows_life(view, job):
        return "no other member of its array is alive, so someone may have deleted the array"
    return ""


def _cannot_clean_up(candidate: Candidate[Job]) -> Objection | None:
    if not preconditions.leaves_processes(candidate):
        return None
    if objection := preconditions.leftovers_would_stay(candidate):
        return objection
    if not {"hold", "comment", "release"} <= set(candidate.config.allow):
        return tell(
            "its processes on live nodes outlast a forced requeue, so it must be held "
            "meanwhile, which needs hold, comment and release to be allowed"
        )
    if comments.is_a_persons(candidate.record.comment):
        return tell(
            f"it must be held while its live nodes clean up, but {preconditions.PERSONS_COMMENT}"
        )
    return None


ACTION = Requeue()
