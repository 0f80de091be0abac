"""Facts about the scheduler's limits and reservations, and advice that follows a hold's cause."""

import re
from collections.abc import Collection, Iterable

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.schedule import Reservation
from torquewatch.diagnosis.facts.holds import hold_reason, refusal
from torquewatch.diagnosis.facts.registry import Usually, fact
from torquewatch.diagnosis.facts.requests import awaited_nodes
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named
from torquewatch.system.text import counted, listed

RESERVED = ("ReserveTime", "Reserved")  # Maui's and Moab's reasons for rejecting a node
_NEVER_USABLE = ("Features", "Class", "HostList", "Partition", "Arch", "Opsys", "Network")
_UNKNOWN_USER = re.compile(r"Bad UID|password file|[Uu]nknown user|Bad GID|ruserok")


def _with_an_obstacle(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    listed_jobs = view.snapshot.schedule.jobs.items()
    shorts = (short for short, job in listed_jobs if job.block_reason or job.rejections)
    return filter(None, map(view.snapshot.jobs.with_short_id, shorts))


@fact("job", "text", Usually("", _with_an_obstacle))
def broken_scheduler_limit(view: ClusterView, job: Job) -> str:
    """The hard limit of the scheduler's that this job exceeds even with no other job running."""
    scheduled = view.snapshot.scheduled(job)
    limit = scheduled.limit if scheduled else None
    if not limit or not limit.is_never_met:
        return ""
    return f"it needs {limit.asked:,} of {limit.name}, and {limit.whose} may have {limit.most:,}"


def endless_reservations(view: ClusterView) -> list[Reservation]:
    reservations = view.snapshot.schedule.reservations or ()
    return [r for r in reservations if r.end is None and not r.for_a_job and r.start <= view.now]


def _perhaps_kept_out(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return view.snapshot.jobs.in_states(states) if endless_reservations(view) else ()


@fact("job", "list", Usually((), _perhaps_kept_out))
def kept_out_by(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The reservations without an end that take every node which the job could use."""
    scheduled, endless = view.snapshot.scheduled(job), endless_reservations(view)
    if not scheduled or not endless or scheduled.starts_at or job.holds:
        return ()
    names, covered = tuple(r.name for r in endless), sum(r.nodes for r in endless)
    rejected = {reason: len(nodes) for reason, nodes in scheduled.rejections.items()}
    reserved = sum(rejected.pop(reason, 0) for reason in RESERVED)
    usable = sum(node.usable for node in view.snapshot.nodes.values())
    if reserved:
        hopeless = reserved + sum(rejected.get(reason, 0) for reason in _NEVER_USABLE)
        return names if reserved <= covered and hopeless >= usable else ()
    # Without the scheduler's word on this job, nothing may be running that the reservation lets in.
    waits = scheduled.section == "eligible" or scheduled.hold_reason == "NoResources"
    takes_all = any(r.nodes >= len(view.snapshot.nodes) for r in endless)
    return names if waits and takes_all and not view.snapshot.jobs.count_in("R") else ()


@fact("job", "text")
def start_advice(view: ClusterView, job: Job) -> str:
    """For a job whose start failed, what to look at first, going by the cause."""
    reason, number = hold_reason(view, job), short_id(job.id).partition("[")[0]
    if "non-started queue" in reason:
        stopped = (queue := view.read.queues.get(job.queue)) is None or not queue.started
        return f"Start its queue with `qstart {job.queue}`" if stopped else "Its queue runs again"
    if _UNKNOWN_USER.search(reason):
        return f"See that the account {job.owner} exists on the head node and on every node"
    if "slot limit" in reason:
        return "See whether its array has as many members running as the server counts"
    if "nodes" in view.read.unknown:
        return "See that the nodes which it was sent to are up, and read their pbs_mom logs"
    if awaited := awaited_nodes(view, job):
        return f"Bring back {listed(awaited)}, which the job needs"
    if down := [name for name, node in view.snapshot.nodes.items() if node.down]:
        return (
            f"It may have been sent to a node that is down ({listed(down, 3)}); others fit it too"
        )
    return (
        "Every node is up now. Unless one has just come back, see that the job's script is still "
        f"in server_priv/jobs ({number}*.SC), and that {job.owner} is known on the nodes; "
        f"`tracejob {number}` names the node whose pbs_mom log says more"
    )


def _is_about_its_request(view: ClusterView, job: Job) -> bool:
    return "requested resources not available" in refusal(view, job)


@fact("job", "text")
def refusal_advice(view: ClusterView, job: Job) -> str:
    """What an administrator can do about the job's `refusal`."""
    if _is_about_its_request(view, job):
        return "No node that it may use has what it asks for, so ask the owner to request less"
    if "QOS" in (said := refusal(view, job)):
        return "Give the user access to that QOS, or ask the owner to choose another"
    if "AM request" in said and "funds" not in said and "Account" not in said:
        return "Check the accounting manager, and that the user and the account are known to it"
    return "Add credit to the account, add the user to it, or ask the owner to choose another"


@fact("job", "text")
def refusal_owner_advice(view: ClusterView, job: Job) -> str:
    """What its owner can do about the job's `refusal`."""
    if _is_about_its_request(view, job):
        return "No node that you may use has what the job asks for. Submit it again with less"
    if "QOS" in refusal(view, job):
        return "You may not use that QOS. Submit the job again with another, or ask for access"
    account = f"the account {job.account}" if job.account else "your default account"
    return f"Check that you may use {account}, and that it has credit. qalter -A chooses another"


@fact("job", "text")
def scheduler_lift_command(view: ClusterView, job: Job) -> str:
    """The command with which an administrator lifts the job's holds in the scheduler."""
    snapshot = view.snapshot
    members = map(snapshot.jobs.get, snapshot.members(job.id, "Q")) if is_parent(job.id) else [job]
    scheduled = next(filter(None, (snapshot.scheduled(m) for m in members if m)), None)
    if scheduled is None:
        return ""
    name = short_id(job.id) if is_parent(job.id) else scheduled.id
    return named(snapshot.policy.kind).lift_any_hold(name, scheduled.holds)


@fact("job", "text")
def mismatch_advice(view: ClusterView, job: Job) -> str:
    """What to do about the job's `scheduler_mismatch`."""
    if not (command := scheduler_lift_command(view, job)):
        return "Search the scheduler's log for the job's id. A stopped scheduler lists no new jobs"
    if job.holds:
        return "Ask the person who set the hold in TORQUE"
    return f"If nobody wants that hold, lift it: {command}"


@fact("cluster", "list")
def held_outside_torque(view: ClusterView, cluster: None) -> tuple[str, ...]:
    """The jobs that only the scheduler has, and that it holds or defers. A job from msub reaches
    TORQUE only when Moab passes it on."""
    snapshot = view.snapshot
    held = [(short, job) for short, job in snapshot.schedule.jobs.items() if job.scheduler_holds]
    if not named(snapshot.policy.kind).takes_jobs_itself:
        return ()
    return tuple(job.id for short, job in held if not job.finished and snapshot.is_gone(short))


@fact("cluster", "text")
def table_overflow(view: ClusterView, cluster: None) -> str:
    """How many queued jobs the scheduler ignores because its job table is full, in words."""
    snapshot, schedule = view.snapshot, view.snapshot.schedule
    if not schedule.at_capacity or schedule.incomplete or snapshot.one_job_only:
        return ""
    routing = {name for name, queue in snapshot.queues.items() if queue.routing}
    queued = (job for job in snapshot.jobs.in_states("Q") if job.queue not in routing)
    ignored = sum(
        "[" not in job.id and not snapshot.scheduled(job) and (view.age(job.mtime) or 0) > 600
        for job in queued
    )
    if not ignored:
        return ""
    return (
        f"it lists {counted(len(schedule.jobs), 'job')}, and not {ignored:,} more that TORQUE has"
    )
