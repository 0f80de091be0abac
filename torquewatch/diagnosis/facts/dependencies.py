"""Facts about what a job waits for."""

from collections.abc import Collection, Iterator

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import DEPENDENCY_HOLD, Dependency, Job
from torquewatch.diagnosis.facts.registry import Usually, fact, field
from torquewatch.diagnosis.view import ClusterView, waits_for

field("job", "depend", "text", "Its dependencies, as qsub -W depend takes them.")


@fact("job", "list")
def dependants(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The jobs that wait for it, or for its array."""
    return tuple(view.dependants(job))


def _is_malformed(job: Job) -> bool:
    if not job.depend:
        return job.substate == DEPENDENCY_HOLD
    return ("array" in job.depend or "[]" in job.depend) and any(
        d.kind.endswith("array") != is_parent(d.target) for d in job.dependencies
    )


def _perhaps_waiting_in_vain(view: ClusterView, states: Collection[str]) -> Iterator[Job]:
    jobs = view.snapshot.jobs
    yield from jobs.where(_is_malformed).values()
    yield from filter(None, map(jobs.with_short_id, view.in_dependency_cycle))
    suffix = next(iter(jobs.suffixes), "")
    for target, waiting in jobs.by(waits_for).items():
        if (other := jobs.get(target + suffix)) is None or other.state == "C":
            yield from waiting.values()
    yield from (job for job in jobs.in_states(s for s in states if s in "RCE") if job.holds)


@fact("job", "text", Usually("", _perhaps_waiting_in_vain))
def dependency_fault(view: ClusterView, job: Job) -> str:
    """Why a dependency that holds it can never be met; empty if none is known to be so."""
    if not job.holds:
        return ""
    short = short_id(job.id)
    logged = view.snapshot.log_notes.get(short)
    because = f' (the server\'s log says "{logged}")' if logged else ""
    # Old servers answer a dependency that they reject by dropping it and setting a user hold.
    if job.holds == "u" and job.substate == DEPENDENCY_HOLD and not job.depend:
        return f"pbs_server rejected its dependency when it was submitted{because}"
    if "s" not in job.holds or not job.depend:
        return ""
    if is_parent(job.id):
        # A parent keeps its hold and dependency after its members have been released.
        states = view.snapshot.member_states.get(short)
        if states is None or not states["H"] or states["Q"] or states["R"] or states["W"]:
            return ""
    if short in view.in_dependency_cycle:
        return "it is part of a cycle of jobs that wait for each other"
    own_server = [*job.id.split("."), ""][1]
    for dependency in job.dependencies:
        local = not own_server or dependency.server in ("", own_server)
        if local and dependency.kind.startswith("after") and (fault := _fault(view, dependency)):
            return fault + because
    return ""


def _fault(view: ClusterView, dependency: Dependency) -> str:
    kind, target = dependency.kind, dependency.target
    if kind.endswith("array") != is_parent(target):
        right = f"{kind}array" if is_parent(target) else kind.removesuffix("array")
        what = "an array" if is_parent(target) else "no array"
        return f"it depends on {target} with {kind}, but {target} is {what}, which needs {right}"
    if view.snapshot.is_gone(target):
        return f"it waits for {target} ({kind}), which no longer exists"
    other = view.snapshot.find(target)
    if other is None or other.state != "C" or is_parent(target):
        return ""
    if other.exit_status is None:
        return f"it waits for {target} ({kind}), which was deleted before it ran"
    if kind == ("afterok" if other.exit_status else "afternotok"):
        return f"it waits for {target} ({kind}), which ended with status {other.exit_status}"
    return ""
