"""Which jobs can never run, and in which order they can be deleted without starting another.

TORQUE 6 takes a deleted job for one that succeeded, and starts the jobs that waited for it.
"""

from collections.abc import Iterator

from torquewatch.cluster.ids import is_of_an_array, short_id
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.dependencies import dependency_fault
from torquewatch.diagnosis.facts.requests import fits
from torquewatch.diagnosis.view import ClusterView, waits_for
from torquewatch.plan.preconditions import PERSONS_HOLD, person_holds_it
from torquewatch.system.text import listed


def against_deleting(view: ClusterView, job: Job) -> str:
    """Why it must stay, even after the jobs that wait for it have gone; empty if it need not."""
    if why := _own_reason(view, job):
        return why
    spared = view.once(_needed_by_others, "").get(job.id)
    return f"{spared}, and deleting this one could start that job" if spared else ""


def waiting_for(view: ClusterView, job: Job) -> list[Job]:
    """The jobs here that deleting this one could start."""
    found = map(view.snapshot.find, view.dependants(job))
    return [other for other in found if other and (other.state != "C" or _could_revive(other))]


def _could_revive(deleted: Job) -> bool:
    """From version 4, a deleted job that is still listed is held again when one of several
    dependencies is met, and starts after the last. Only a list of one kind, other than afterany,
    is checked just once."""
    kinds = [d.kind for d in deleted.dependencies if d.kind.startswith("after")]
    return len(kinds) > 1 and (len(set(kinds)) > 1 or kinds[0] == "afterany")


def _own_reason(view: ClusterView, job: Job) -> str:
    view.read.require("listing")
    if is_of_an_array(job.id):
        return "an array or its member is only deleted by a person"
    if job.state == "H":
        doomed, held = bool(dependency_fault(view, job)), job.holds != "s"
    else:
        doomed, held = job.state == "Q" and fits(view, job) == "never", person_holds_it(view, job)
    if not doomed:
        return "nothing proves that it can never run"
    if held:
        return PERSONS_HOLD
    if short_id(job.id) in view.in_dependency_cycle:
        return "it is part of a cycle, and deleting any job of that could start the others"
    if "sync" in job.depend:
        return "it is one of a set of jobs that start together"
    if unseen := [*_unseen_dependants(view, job)]:
        return f"job {listed(unseen)} waits for it, and could not be read"
    return ""


def _unseen_dependants(view: ClusterView, job: Job) -> Iterator[str]:
    snapshot = view.snapshot
    for noted in (d for d in job.dependencies if d.kind.startswith("before")):
        if job.is_elsewhere(noted):
            yield f"{noted.target}.{noted.server}"
        elif not snapshot.find(noted.target) and not snapshot.is_gone(noted.target):
            yield noted.target


def _needed_by_others(view: ClusterView, _: str) -> dict[str, str]:
    """By id: the jobs that one which must stay waits for, however far up its chain they are."""
    jobs, needed = view.snapshot.jobs, dict[str, str]()
    linked = [job for job in jobs.in_states("HQ") if job.depend]
    linked += filter(None, map(jobs.with_short_id, jobs.by(waits_for)))
    to_visit = [
        (job, f"job {short_id(other.id)} depends on it and has to stay")
        for job in linked
        if job.state in "HQ" and not _own_reason(view, job)
        for other in waiting_for(view, job)
        if other.state != "C" and _own_reason(view, other)
    ]
    while to_visit:
        job, why = to_visit.pop()
        if job.id not in needed:
            needed[job.id] = why
            to_visit += ((before, why) for before in map(jobs.with_short_id, job.awaited) if before)
    return needed
