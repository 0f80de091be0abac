"""Frees a job from a dead node that `neednodes` names and its owner did not ask for."""

from torquewatch.cluster.job import Job
from torquewatch.cluster.request import parse_nodes
from torquewatch.diagnosis.facts.holds import scheduler_holds
from torquewatch.diagnosis.facts.requests import tied_to
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import preconditions, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Step,
    skip,
    tell,
)
from torquewatch.plan.repairs import Change


class ResetNeednodes(Step[Job]):
    name = "untie"
    word = "alter"
    reads = ("nodes", "queues")

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        if job.state not in "QH" or not tied_to(view, job):
            return None
        queue = view.snapshot.queues.get(job.queue)
        usual = (queue and queue.limits.default.get("neednodes")) or job.resource("nodes") or ""
        return ["qalter", "-l", f"neednodes={usual if parse_nodes(usual) else ''}", job.id]

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is not None and not tied_to(view, job)


class Untie(Action[Job]):
    name = "untie"
    steps = (ResetNeednodes(),)
    frees_the_job = True

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view = candidate.record, candidate.view
        if job.state != "Q" or not tied_to(view, job):
            return skip()
        batch_held = "batch" in scheduler_holds(view, job)
        if batch_held and (doubt := preconditions.whose_scheduler_hold(candidate)):
            return doubt
        return (
            tell(preconditions.PERSONS_HOLD) if preconditions.person_holds_it(view, job) else None
        )

    def caveat(self, candidate: Candidate[Job]) -> str:
        return preconditions.unchecked_neednodes(candidate)

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.rest(repair)


ACTION = Untie()
