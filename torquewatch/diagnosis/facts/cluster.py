"""Facts about the cluster as a whole."""

from torquewatch.cluster.binding import bindings
from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.facts.registry import fact
from torquewatch.diagnosis.scene import Scene
from torquewatch.text import counted, listed, span

_LONG_WITHOUT_A_START = 1800


@fact("cluster", "number")
def cores(scene: Scene, cluster: None) -> int:
    """How many cores are free."""
    return sum(node.free_cores for node in scene.snapshot.nodes.values())


@fact("cluster", "number")
def queued_jobs(scene: Scene, cluster: None) -> int:
    """How many jobs are in state Q."""
    return sum(state == "Q" for state in scene.snapshot.states.values())


@fact("cluster", "number", needs="nodes")
def down_nodes(scene: Scene, cluster: None) -> int:
    """How many nodes are down."""
    return sum(node.down for node in scene.snapshot.nodes.values())


@fact("cluster", "time")
def idle_since(scene: Scene, cluster: None) -> float | None:
    """Since when nothing has started although the next job in line fits the free cores."""
    snapshot = scene.snapshot
    # With running jobs unread, the last start is only known from having watched.
    unsure = "details" in snapshot.unknown and not scene.memory.observing
    if unsure or not snapshot.unknown.keys().isdisjoint({"scheduler", "nodes", "queues"}):
        return None
    last_start = scene.memory.marks.get("last start", 0) - scene.memory.timeline.offset
    if scene.now - last_start < _LONG_WITHOUT_A_START:
        return None
    job = _next_in_line(scene)
    if job is None:
        return None
    bound_by = bindings(snapshot.queues.get(job.queue), snapshot.policy)
    pools = [scene.capacity, *map(scene.capacity.within, bound_by)]
    if not all(pool.fits_free_cores(job.resources) for pool in pools):
        return None
    since = max(last_start, job.etime or scene.now, job.mtime or 0)
    return since if scene.now - since >= _LONG_WITHOUT_A_START else None


def _next_in_line(scene: Scene) -> Job | None:
    """Only the first counts: cores stay free for it on purpose, though smaller jobs would fit."""
    snapshot = scene.snapshot
    eligible = {s: job for s, job in snapshot.schedule.jobs.items() if job.section == "eligible"}
    if eligible:
        jobs = [snapshot.find(max(eligible, key=lambda short: eligible[short].priority))]
    elif snapshot.schedule.at_capacity or snapshot.schedule.incomplete:
        return None
    else:  # a Maui that was stopped says nothing of it, and just lists no new job
        jobs = [job for job in snapshot.by_state.get("Q", ()) if not snapshot.scheduled(job)]
    for job in jobs:
        queue = job and snapshot.queues.get(job.queue)
        startable = queue and queue.started and not queue.routing
        if job and startable and job.state == "Q" and not job.holds and not is_parent(job.id):
            return job
    return None


@fact("cluster", "text")
def scheduler_trouble(scene: Scene, cluster: None) -> str:
    """How the scheduler is silent, paused or idle; empty if it is none of these."""
    snapshot = scene.snapshot
    if "scheduler" in snapshot.failed and "authoriz" not in snapshot.unknown["scheduler"]:
        return f"the scheduler does not answer: {snapshot.unknown['scheduler']}"
    if snapshot.schedule.paused:
        return "the scheduler says that it is paused or stopped"
    if since := idle_since(scene, cluster):
        return (
            f"nothing has started for {span(scene.now - since)}, "
            "although the next job in line fits the free cores"
        )
    return ""


@fact("cluster", "text")
def site_wide_fault(scene: Scene, cluster: None) -> str:
    """Which rule's failures are taken for one fault of the site; empty if there are none."""
    return "; ".join(
        f"jobs of {counted(len(fault.users), 'user')} ({listed(fault.users)}) began to fail "
        f"together {span(scene.steady - fault.since)} ago ({rule}). They are retried for another "
        f"{span(fault.until - scene.steady)} before their attempts start to count"
        for rule, fault in scene.site_wide.items()
    )


@fact("cluster", "time")
def site_wide_since(scene: Scene, cluster: None) -> float | None:
    """When the first of the jobs in `site_wide_fault` failed."""
    first = min((fault.since for fault in scene.site_wide.values()), default=None)
    return None if first is None else first - scene.memory.timeline.offset
