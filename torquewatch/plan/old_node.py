"""Keeping a requeued job off its old node just after that node has booted.

pbs_mom reports the node free before it drops its record of the old run. A job that starts there
in between ends at once without running, with exit status 0 or -1.
"""

from msgspec.structs import replace

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.requests import awaited_nodes
from torquewatch.diagnosis.view import ClusterView
from torquewatch.plan.action import Candidate, Objection, wait
from torquewatch.system.text import listed, span


def has_nowhere_else(view: ClusterView, job: Job) -> bool:
    """Whether it could not start on the nodes that are up, so that a hold costs it nothing."""
    queue = view.queue_if_saved(job)
    untied = replace(job, neednodes=job.resource("nodes") or "")
    return bool(queue and not queue.started) or bool(awaited_nodes(view, untied))


def too_soon(candidate: Candidate[Job]) -> Objection | None:
    """Why the hold after a requeue must stay a while longer."""
    view, old = candidate.view, candidate.repair.old_nodes
    if not old:
        return None
    delay = candidate.finding.rule.file.hold_after_requeue
    away = [name for name in old if name in view.snapshot.silent_nodes]
    if away and has_nowhere_else(view, candidate.record):
        return wait(
            f"held by torquewatch until {span(delay)} after {listed(away)} is back, or until it "
            "can start elsewhere"
        )
    back_at, name = max((view.observed.back_at.get(name, 0), name) for name in old)
    if (left := back_at + delay - view.steady) > 0:
        return wait(f"held by torquewatch, since {name} has only just come back; {span(left)} left")
    return None
