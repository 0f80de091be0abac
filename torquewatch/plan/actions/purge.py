"""Removes a job from the server without asking its nodes, or an array that qdel left."""

import shlex

from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.jobs import exiting, silent_nodes
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Repair
from torquewatch.plan import preconditions, proof, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    skip,
    tell,
)
from torquewatch.plan.actions import delete
from torquewatch.plan.repairs import Change


class _Purge(delete.Qdel):
    name = "purge"
    word = "purge"

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        return ["qdel", "-p", job.id]


class Purge(Action[Job]):
    name = "purge"
    steps = (_Purge(),)

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view = candidate.record, candidate.view
        if objection := preconditions.against_removal(candidate):
            return objection
        if is_parent(job.id):
            deleted = delete.ACTION.name in candidate.repair.without_effect
            return None if deleted else tell("qdel is tried first")
        if job.state not in "RES":
            return tell("only a job that is stuck on a dead node is ever purged")
        if not exiting(view, job) and (job.rerunnable or job.fault_tolerant):
            return skip()
        if objection := preconditions.would_lose_a_slot(candidate, "qdel -p"):
            return objection
        if _Purge.word not in candidate.config.allow:
            why = "" if exiting(view, job) else "it is not rerunnable, and "
            by_hand = f"qdel -p {shlex.quote(job.id)}"
            return tell(f"{why}purge is not allowed; once its node is known to be off: {by_hand}")
        if job.holds:
            return tell(preconditions.PERSONS_HOLD)
        leftovers = preconditions.leftovers_would_stay(candidate)
        return leftovers or proof.lacks_proof(candidate, preconditions.suspended(job))

    def nodes_to_prove(self, candidate: Candidate[Job]) -> tuple[str, ...]:
        job = candidate.record
        return () if is_parent(job.id) else silent_nodes(candidate.view, job)

    def needs_whole_queue(self, job: Job) -> bool:
        return delete.ACTION.needs_whole_queue(job)

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.succeed(repair, "it was purged", now)


ACTION = Purge()
