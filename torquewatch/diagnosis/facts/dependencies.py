"""Facts about what a job waits for."""

from collections.abc import Collection, Iterable, Iterator

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import DEPENDENCY_HOLD, Dependency, Job
from torquewatch.cluster.snapshot import UnreadError
from torquewatch.diagnosis.facts import requests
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


def _perhaps_at_fault(view: ClusterView) -> Iterator[Job]:
    jobs = view.snapshot.jobs
    yield from jobs.where(_is_malformed).values()
    yield from filter(None, map(jobs.with_short_id, view.in_dependency_cycle))
    suffix = next(iter(jobs.suffixes), "")
    for target, waiting in jobs.by(waits_for).items():
        if (other := jobs.get(target + suffix)) is None or other.state == "C":
            yield from waiting.values()


def _awaited_and_too_large(view: ClusterView) -> list[Job]:
    jobs, waiting_for = view.snapshot.jobs, view.snapshot.jobs.by(waits_for)
    try:
        unfit = requests.perhaps_not_fitting(view, "Q") if waiting_for else ()
        awaited = (job for job in unfit if job.state == "Q" and short_id(job.id) in waiting_for)
        return [job for job in awaited if requests.fits(view, job) == "never"]
    except UnreadError as unread:
        # Saved output often lacks the nodes, and still shows the other chains.
        is_live = unread.source in view.read.failed or view.read.is_outdated(unread.source)
        if is_live and any(
            job and job.state == "Q" for job in map(jobs.with_short_id, waiting_for)
        ):
            raise
        return []


def _doomed(view: ClusterView, _: str) -> dict[str, tuple[str, str]]:
    """By id: why each job's dependency cannot be met, and the job at which that trouble begins."""
    jobs, waiting_for = view.snapshot.jobs, view.snapshot.jobs.by(waits_for)
    doomed = {j.id: (why, j.id) for j in _perhaps_at_fault(view) if (why := _own_fault(view, j))}
    roots = {job_id: job_id for job_id in doomed}
    roots |= {job.id: job.id for job in _awaited_and_too_large(view)}
    while roots:
        target, root = roots.popitem()
        for job in waiting_for.get(short_id(target), {}).values():
            if job.id not in doomed and _is_held_for_it(view, job) and target in jobs:
                chain = "" if root == target else f"; the chain begins at job {short_id(root)}"
                doomed[job.id] = (
                    f"it waits for {short_id(target)}, which can never start{chain}",
                    root,
                )
                roots[job.id] = root
    return doomed


def _waiting_in_vain(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return map(view.snapshot.jobs.__getitem__, view.once(_doomed, ""))


@fact("job", "text", Usually("", _waiting_in_vain))
def dependency_fault(view: ClusterView, job: Job) -> str:
    """Why a dependency that holds it can never be met; empty if none is known to be so."""
    return view.once(_doomed, "").get(job.id, ("", ""))[0] if job.holds else ""


@fact("job", "list")
def dependency_root(view: ClusterView, job: Job) -> tuple[str, ...]:
    """For a job with a `dependency_fault`, the job at which the trouble begins: perhaps itself."""
    return view.once(_doomed, "").get(job.id, ())[1:]


def _is_held_for_it(view: ClusterView, job: Job) -> bool:
    """A parent keeps its hold and dependency after its members have been released."""
    if not is_parent(job.id):
        return "s" in job.holds
    states = view.snapshot.member_states.get(short_id(job.id))
    if "s" not in job.holds or states is None or any(states[state] for state in "QRW"):
        return False
    held = map(view.snapshot.jobs.get, view.snapshot.members(job.id, "H"))
    return any(member is None or "s" in member.holds for member in held)


def _own_fault(view: ClusterView, job: Job) -> str:
    short = short_id(job.id)
    logged = view.snapshot.log.rejections.get(short)
    because = f' (the server\'s log says "{logged}")' if logged else ""
    # Old servers drop a dependency that they reject, and set a user hold. Only the log tells that
    # from `qsub -h` with a dependency that has since been met.
    if logged and job.holds == "u" and not job.depend:
        return f"pbs_server rejected its dependency when it was submitted{because}"
    if not job.depend or not _is_held_for_it(view, job):
        return ""
    if short in view.in_dependency_cycle:
        return "it is part of a cycle of jobs that wait for each other"
    after = [d for d in job.dependencies if d.kind.startswith("after")]
    faults = ["" if job.is_elsewhere(d) else _fault(view, d) for d in after]
    for dependency, fault in zip(after, faults, strict=True):
        # These stay on the job once they are met, so another one may be what still holds it.
        may_be_met = is_parent(job.id) or dependency.kind.endswith("array")
        if fault and (all(faults) or not (may_be_met and view.snapshot.is_gone(dependency.target))):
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
