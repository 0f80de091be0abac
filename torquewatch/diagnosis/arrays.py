"""What is known of an array: its slot limit, its other members, and its unmade tasks.

pbs_server counts an array's running members. A failed stage-in or a forced requeue leaves that
count too high. With a slot limit, the array then starts fewer members or none, and from TORQUE
5.1 a `qrls` on a member can hang the server.
"""

import shlex

from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id, task_count
from torquewatch.cluster.job import SIGNATURE, Job
from torquewatch.diagnosis.view import ClusterView

_PEOPLES_HOLDS = "uos"


def has_hold_of_no_kind(job: Job) -> bool:
    """Held as if for a slot. A server restart turns every hold on a member into such a one."""
    return is_member(job.id) and job.state == "H" and set(job.holds).isdisjoint(_PEOPLES_HOLDS)


def has_slot_limit(view: ClusterView, member: Job) -> bool:
    """On evidence. The server never shows the limit itself."""
    snapshot, parent = view.snapshot, view.snapshot.parent(member)
    if snapshot.server.max_slot_limit is not None or (parent and "%" in parent.array_request):
        return True
    gone_at = view.observed.slot_limit_gone_at or view.now
    if view.observed.slot_limit_seen_at and ((parent or member).ctime or 0) <= gone_at:
        return True
    return view.once(_has_members_behind_a_limit, parent_of(member.id))


def may_have_slot_limit(view: ClusterView, member: Job) -> bool:
    snapshot, parent = view.snapshot, view.snapshot.parent(member)
    if not (parent and parent.array_request and snapshot.server.shows_slot_limits):
        return True
    # qalter -t sets a limit that only the log shows, as a change to the parent.
    unchanged = snapshot.acts.covers(parent.ctime or 0) and not snapshot.acts.on(parent.id)
    return has_slot_limit(view, member) or not unchanged


def _has_members_behind_a_limit(view: ClusterView, parent: str) -> bool:
    for job_id in view.snapshot.members(parent, "H"):
        job, repair = view.snapshot.jobs.get(job_id), view.state.repairs.get(job_id)
        if repair and repair.hold and (job is None or has_hold_of_no_kind(job)):
            continue
        # Of a job that was not read, why it is held is not known.
        if job is None or (job.state == "H" and ("l" in job.holds or not job.holds)):
            return True
    return False


def limit_command(view: ClusterView, member: Job) -> str:
    """Sets the slot limit to N, with the reason where the command looks odd."""
    parent = shlex.quote(parent_of(member.id))
    if not view.snapshot.server.qalter_revives_members:
        return f"qalter -t %N {parent}"
    # A range confines qalter to its members, and 99999 is the highest index there can be.
    return f"qalter -t 99999%N {parent} (without 99999, finished tasks would run again)"


def raise_limit_advice(view: ClusterView, member: Job) -> str:
    command = limit_command(view, member)
    advice = f"raise the array's limit by one for each lost slot, with {command}"
    if view.snapshot.server.qrls_can_hang:
        return f"{advice}. Do not run qrls on this array: that can hang pbs_server"
    return advice


def shows_life(view: ClusterView, member: Job) -> bool:
    """Whether a member is left that a qdel of the whole array would have ended."""
    return view.once(_shows_life, parent_of(member.id))


def _shows_life(view: ClusterView, parent: str) -> bool:
    snapshot = view.snapshot
    running = filter(None, map(snapshot.jobs.get, view.snapshot.members(parent, "R")))
    live = (job for job in running if snapshot.silent_nodes.isdisjoint(job.nodes))
    # A member that we have requeued since then proves nothing.
    waiting = (i for i in view.snapshot.members(parent, "QHW") if i not in view.state.repairs)
    return any(live) or any(waiting)


def held_as_a_whole(view: ClusterView, member: Job) -> bool:
    """qhold on an array is not logged. It shows on the members that we did not hold."""
    return view.once(_held_as_a_whole, parent_of(member.id))


def _held_as_a_whole(view: ClusterView, parent: str) -> bool:
    snapshot, repairs = view.snapshot, view.state.repairs.values()
    ours = {
        repair.subject
        for repair in repairs
        if repair.hold or repair.intent or repair.holds_in_doubt
    }
    return any(
        "o" in job.holds
        and job.id not in ours
        and not job.comment.startswith(SIGNATURE)
        and not any(act.kind == "hold" for act in snapshot.acts.on(job.id))
        for job in filter(None, map(snapshot.jobs.get, view.snapshot.members(parent, "HR")))
    )


def unseen_tasks(view: ClusterView, parent: Job) -> int | None:
    """How many of its tasks no poll has seen as a member; None if its size is not known."""
    size, seen = task_count(parent.array_request), view.observed.tasks_seen.get(short_id(parent.id))
    if size is None:
        return None
    same_array = seen and (parent.ctime or 0) <= seen.ctime
    return max(0, size - seen.count) if seen and same_array else size


def lift_command(view: ClusterView, job: Job, kinds: str) -> list[str]:
    """Lifts those holds and keeps the others.

    On a member, qrls can hang the server, and does nothing to a hold that has lost its kind.
    """
    can_hang = view.snapshot.server.qrls_can_hang
    if is_member(job.id) or (can_hang and is_parent(job.id) and view.once(_was_tried, job.id)):
        kept = "".join(kind for kind in _PEOPLES_HOLDS if kind in job.holds and kind not in kinds)
        return ["qalter", "-h", kept or "n", job.id]
    lifted = "".join(kind for kind in kinds if kind in _PEOPLES_HOLDS)
    return ["qrls", "-h", lifted, job.id]


def owners_release(view: ClusterView, job: Job) -> list[str]:
    """What an owner types to lift a user hold."""
    command = lift_command(view, job, "u")
    return ["qrls", job.id] if command[0] == "qrls" else command


def _was_tried(view: ClusterView, parent: str) -> bool:
    """Until a member is started, the count of running members cannot be wrong."""
    records = filter(None, map(view.snapshot.jobs.get, view.snapshot.members(parent, "H")))
    return bool(view.snapshot.members(parent, "QWRSEC")) or any(
        job.exec_host or job.start_count or job.stagein for job in records
    )
