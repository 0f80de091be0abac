"""Facts about an array as a whole."""

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import STATES, Job
from torquewatch.cluster.snapshot import is_array
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts.registry import fact, unless
from torquewatch.diagnosis.view import ClusterView


def _members(view: ClusterView, parent: Job, states: str) -> list[Job]:
    return [*filter(None, map(view.snapshot.jobs.get, view.snapshot.members(parent.id, states)))]


@fact("job", "text", unless(is_array, ""))
def slot_fault(view: ClusterView, job: Job) -> str:
    """For an array with no member running, how its slots show that it will not go on by itself."""
    counts = view.snapshot.member_states.get(short_id(job.id)) if is_parent(job.id) else None
    if not counts or any(counts[state] for state in "RESWT"):
        return ""
    view.read.require("listing")
    if counts["Q"]:
        member = next(iter(_members(view, job, "Q")), None)
        if job.state != "R" or not member or not arrays.has_slot_limit(view, member):
            return ""
        return "pbs_server counts members of it as running, against its slot limit, but none is"
    held = _members(view, job, "H")
    # A member under a person's hold, or one of ours, can have the slot that the others wait for.
    if not held or any(not arrays.has_hold_of_no_kind(m) or view.repair_of(m) for m in held):
        return ""
    return f"no member is running, so the {len(held):,} that wait for a free slot never get one"


@fact("job", "time")
def members_changed_at(view: ClusterView, job: Job) -> float | None:
    """For an array, when any of its members last changed."""
    members = _members(view, job, STATES) if is_parent(job.id) else ()
    return max((member.mtime for member in members if member.mtime), default=None)


@fact("job", "text")
def slot_advice(view: ClusterView, job: Job) -> str:
    """For an array with a `slot_fault`, the steps that let it go on, on this version of TORQUE."""
    if not is_parent(job.id):
        return ""
    advice = arrays.raise_limit_advice(view, job)
    if held := view.snapshot.members(job.id, "H"):
        lift = f"qalter -h n '{held[0]}'"
        advice += f". If members stay held, release one for each slot: {lift}"
    return advice[0].upper() + advice[1:]
