"""Facts about the cluster as a whole."""

from torquewatch.cluster.binding import bindings
from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.registry import fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named
from torquewatch.system.text import counted, listed, span

_LONG_WITHOUT_A_START = 1800


@fact("cluster", "number")
def cores(view: ClusterView, cluster: None) -> int:
    """How many of the cluster's cores are free."""
    return sum(node.free_cores for node in view.snapshot.nodes.values())


@fact("cluster", "number")
def queued_jobs(view: ClusterView, cluster: None) -> int:
    """How many jobs are in state Q."""
    return view.snapshot.jobs.count_in("Q") + [*view.snapshot.unread.values()].count("Q")


@fact("cluster", "number")
def down_nodes(view: ClusterView, cluster: None) -> int:
    """How many nodes are down."""
    return sum(node.down for node in view.snapshot.nodes.values())


@fact("cluster", "time")
def idle_since(view: ClusterView, cluster: None) -> float | None:
    """Since when no job has started, although the scheduler's next job fits the free cores. Unknown
    for the first 30 minutes, and with a scheduler that lists no jobs."""
    snapshot = view.snapshot
    if not named(snapshot.policy.kind).lists_jobs:
        return None  # which job is next in line is not known
    # With running jobs unread, the last start is only known from having watched.
    unsure = "details" in snapshot.unknown and not view.state.observing
    if not all(map(snapshot.has, ("scheduler", "nodes", "queues"))) or unsure:
        return None
    last_start = view.state.wall(view.observed.last_start)
    if view.now - last_start < _LONG_WITHOUT_A_START:
        return None
    job = _next_in_line(view)
    if job is None:
        return None
    bound_by = bindings(snapshot.queues.get(job.queue), snapshot.policy)
    pools = [view.capacity, *map(view.capacity.within, bound_by)]
    if not all(pool.fits_free_cores(job.resources) for pool in pools):
        return None
    since = max(last_start, job.etime or view.now, job.mtime or 0)
    return since if view.now - since >= _LONG_WITHOUT_A_START else None


def _next_in_line(view: ClusterView) -> Job | None:
    """Finds the job that the scheduler should start next.

    Only that job counts: cores stay free for it on purpose, though smaller jobs would fit.
    """
    snapshot = view.snapshot
    eligible = {s: job for s, job in snapshot.schedule.jobs.items() if job.section == "eligible"}
    if eligible:
        jobs = [snapshot.find(max(eligible, key=lambda short: eligible[short].priority))]
    elif snapshot.schedule.at_capacity or snapshot.schedule.incomplete:
        return None
    else:  # a stopped scheduler may not say so, and just list no new job
        jobs = [job for job in snapshot.jobs.in_states("Q") if not snapshot.scheduled(job)]
    for job in jobs:
        queue = job and snapshot.queues.get(job.queue)
        startable = queue and queue.started and not queue.routing
        if job and startable and job.state == "Q" and not job.holds and not is_parent(job.id):
            return job
    return None


@fact("cluster", "text")
def scheduler_trouble(view: ClusterView, cluster: None) -> str:
    """What is wrong with the scheduler: it does not answer, is paused, or starts no jobs. Empty if
    none of these was seen."""
    snapshot = view.snapshot
    if "scheduler" in snapshot.failed and "authoriz" not in snapshot.unknown["scheduler"]:
        return f"the scheduler does not answer: {snapshot.unknown['scheduler']}"
    if snapshot.has("scheduler") and snapshot.schedule.paused:
        return named(snapshot.policy.kind).when_paused
    if since := idle_since(view, cluster):
        return (
            f"nothing has started for {span(view.now - since)}, "
            "although the next job in line fits the free cores"
        )
    return ""


@fact("cluster", "text")
def site_wide_fault(view: ClusterView, cluster: None) -> str:
    """Which jobs of several users began to fail together, so that one fault of the site is the
    likely cause. Empty if there are none."""
    return "; ".join(
        f"jobs of {counted(len(fault.users), 'user')} ({listed(fault.users)}) began to fail "
        f"together {span(view.steady - fault.since)} ago ({rule}). They are retried for another "
        f"{span(fault.until - view.steady)} before their attempts start to count"
        for rule, fault in view.site_wide.items()
    )


@fact("cluster", "time")
def site_wide_since(view: ClusterView, cluster: None) -> float | None:
    """When the first job failed, of several users' jobs that began to fail together."""
    first = min((fault.since for fault in view.site_wide.values()), default=None)
    return None if first is None else view.state.wall(first)
