"""Puts a job back in the queue after one of its nodes was proven off."""

import shlex

from msgspec.structs import replace

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts.jobs import exiting, silent_nodes
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import comments, old_node, preconditions, proof, repairs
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
from torquewatch.system.text import clip, listed, local_time, span

_LOST_WITHIN = 300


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
    frees_the_job = True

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
            or _lacks_its_hold(candidate)
            or proof.lacks_proof(
                candidate, preconditions.suspended(job) or _may_be_deleted(view, job)
            )
        )

    def nodes_to_prove(self, candidate: Candidate[Job]) -> tuple[str, ...]:
        return silent_nodes(candidate.view, candidate.record)

    def caveat(self, candidate: Candidate[Job]) -> str:
        if not (why := _cannot_wait_held(candidate)):
            return ""
        return f"it could end unrun if it starts on its old node just after a boot, as {why}"

    def begin(self, candidate: Candidate[Job]) -> Repair:
        """The job is held where a new start could meet what is left of this run."""
        job, view = candidate.record, candidate.view
        delay, dead = candidate.finding.rule.file.hold_after_requeue, silent_nodes(view, job)
        if old_node.has_nowhere_else(view, job) and not _against_holding(candidate):
            outlook = f"{span(delay)} after {listed(dead)} is back or until it can start elsewhere"
        elif preconditions.leaves_processes(candidate):
            outlook = f"{span(delay)} while its other nodes clean up"
        else:
            return self.attempt(candidate, (self.steps[0], self.steps[-1]))
        return self.attempt(
            candidate,
            self.steps,
            comment=comments.for_finding(candidate.finding, comments.HELD + outlook),
            lift_at=view.steady + delay,
            retries_stage_in=False,
            old_nodes=dead,
        )

    def finish(self, repair: Repair, now: float) -> Change:
        if repair.hold:
            return hold.after_holding(repair, now)
        if is_member(repair.subject):  # a slot limit that nothing showed could still stop it
            return repairs.follow(repair)
        return repairs.succeed(repair, "it was requeued", now)

    def may_have_lost(self, repair: Repair, now: float) -> str:
        """TORQUE can abort a job that starts again while it still polls the old run."""
        if repair.hold or repair.note or now - repair.acted_at >= _LOST_WITHIN:
            return ""
        return (
            "it left the queue just after it was requeued. Unless it has run or someone deleted "
            "it, TORQUE has aborted it, and it must be submitted again"
        )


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


def _against_holding(candidate: Candidate[Job]) -> str:
    job = candidate.record
    if not {"hold", "comment", "release"} <= set(candidate.config.allow):
        return "a hold needs hold, comment and release to be allowed"
    if is_member(job.id) and arrays.has_slot_limit(candidate.view, job):
        return "a member of an array with a slot limit is never held"
    if is_member(job.id) and "arrays" in candidate.view.read.unknown:
        return "its array may have a slot limit"
    return preconditions.PERSONS_COMMENT if comments.is_a_persons(job.comment) else ""


def _cannot_wait_held(candidate: Candidate[Job]) -> str:
    waits = old_node.has_nowhere_else(candidate.view, candidate.record)
    return _against_holding(candidate) if waits else ""


def _lacks_its_hold(candidate: Candidate[Job]) -> Objection | None:
    job, view = candidate.record, candidate.view
    if preconditions.leaves_processes(candidate):
        if objection := preconditions.leftovers_would_stay(candidate):
            return objection
        if why := _against_holding(candidate):
            return tell(
                "its processes on live nodes outlast a forced requeue, so it must be held "
                f"meanwhile, but {why}"
            )
    # Left on a dead first node, it is sure to end unrun at the boot, so the risk is worth taking.
    if job.nodes[0] not in view.snapshot.silent_nodes and (why := _cannot_wait_held(candidate)):
        dead = silent_nodes(view, job)
        return tell(
            f"it would have to wait for {listed(dead)} under a hold, but {why}. Once that node is "
            f"known to be off, run {shlex.join(['pbsnodes', '-o', *dead])} and "
            f"qrerun {shlex.quote(job.id)}, and leave the node drained for 5 min after it is back"
        )
    return None


ACTION = Requeue()
