"""What people have told torquewatch to leave alone."""

from torquewatch.cluster.ids import is_member, names_job, parent_of
from torquewatch.cluster.node import is_same_node
from torquewatch.diagnosis.findings import Finding
from torquewatch.journal.state import Control, State
from torquewatch.system.text import span


def in_force(state: State, now: float) -> list[Control]:
    return [control for control in state.controls.values() if control.until > now]


def pause_in_force(state: State, now: float) -> Control | None:
    return next((control for control in in_force(state, now) if control.kind == "pause"), None)


def describe(control: Control, now: float) -> str:
    what = "paused" if control.kind == "pause" else f"{control.key} is ignored"
    return f"{what} for another {span(control.until - now)}, by {control.who}: {control.why}"


def is_about(control: Control, kind: str, target: str) -> bool:
    """Whether a person who types `target` means this control."""
    if control.kind != kind:
        return False
    if kind == "node":
        return is_same_node(control.target, target)
    return control.target.lower() == target.lower()


def ignores(control: Control, finding: Finding) -> bool:
    job, target = finding.job, control.target.lower()
    if job is None:
        return control.kind == "node" and is_same_node(target, finding.subject)
    match control.kind:
        case "job":
            ids = [job.id, parent_of(job.id)] if is_member(job.id) else [job.id]
            return any(names_job(target, job_id) or names_job(job_id, target) for job_id in ids)
        case "user":
            return job.owner.lower() == target
        case "queue":
            return job.queue.lower() == target
        case "node":
            return any(is_same_node(target, node) for node in job.nodes)
    return False
