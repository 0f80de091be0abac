"""Facts about the queue that a job is in, and about where a routing queue would send it."""

from collections.abc import Collection, Iterable

from torquewatch.cluster.admission import broken_limit, destinations
from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.server import Queue
from torquewatch.diagnosis.facts.registry import Usually, fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.system.text import listed


def _queue(job: Job) -> tuple[str]:
    return (job.queue,)


def _jobs_in(view: ClusterView, queues: Iterable[Queue]) -> list[Job]:
    return [j for q in queues for j in view.snapshot.jobs.by(_queue).get(q.name, {}).values()]


def _in_stopped_queues(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return _jobs_in(view, [queue for queue in view.snapshot.queues.values() if not queue.started])


def _in_routing_queues(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return _jobs_in(view, [queue for queue in view.snapshot.queues.values() if queue.routing])


@fact("job", "flag", Usually(True, _in_stopped_queues))
def queue_started(view: ClusterView, job: Job) -> bool | None:
    """Its queue is started, so that jobs may leave it to run or be routed."""
    queue = view.snapshot.queues.get(job.queue)
    return queue.started if queue else None


def ways_out(view: ClusterView, job: Job) -> list[Queue]:
    """The execution queues whose limits on resources would let this job in."""
    snapshot, queue = view.snapshot, view.snapshot.queues.get(job.queue)
    ends = destinations(queue, snapshot.queues) if queue and queue.routing else None
    return [end for end in ends or () if not broken_limit(job.resources, end, snapshot.server)]


def filled_by(view: ClusterView, queue: Queue, owner: str) -> tuple[str, list[Job]] | None:
    """The limit that keeps this user's next job out of the queue, and the jobs that use it up."""
    for name, whose in (("max_queuable", ""), ("max_user_queuable", owner)):
        if (most := queue.limits.jobs.get(name)) is not None:
            jobs = view.once(_occupants, f"{queue.name} {whose}")
            if len(jobs) >= most:
                return f"{name} of {most:,}", jobs
    return None


def _occupants(view: ClusterView, queue_and_owner: str) -> list[Job]:
    queue, _, owner = queue_and_owner.partition(" ")
    jobs = view.snapshot.jobs.by(_queue).get(queue, {}).values()
    return [j for j in jobs if j.state != "C" and owner in ("", j.owner) and not is_parent(j.id)]


def _waits_for_a_job_on_its_way(view: ClusterView, job: Job) -> bool:
    """Directly, or through other held jobs."""
    seen, waiting = {job.id}, [job]
    while waiting:
        job = waiting.pop()
        for other in map(view.snapshot.find, job.awaited if "s" in job.holds else ()):
            if other and other.id not in seen:
                if (queue := view.snapshot.queues.get(other.queue)) and queue.routing:
                    return True
                seen.add(other.id)
                waiting.append(other)
    return False


def _obstacle(view: ClusterView, queue_and_owner: str) -> str:
    """Why this queue will never take another job of this user by itself."""
    name, _, owner = queue_and_owner.partition(" ")
    if not (queue := view.snapshot.queues[name]).enabled:
        return f"queue {name} is disabled"
    limit, jobs = filled_by(view, queue, owner) or ("", [])
    if not limit or not all(_waits_for_a_job_on_its_way(view, job) for job in jobs):
        return ""
    holders = listed([short_id(job.id) for job in jobs], 3)
    deadlock = f", taken by job {holders}, which waits for a job that is not routed yet" * bool(
        jobs
    )
    return f"queue {name} is at its {limit}{deadlock}"


@fact("job", "text", Usually("", _in_routing_queues))
def routing_fault(view: ClusterView, job: Job) -> str:
    """Why a job in a routing queue cannot move on until someone steps in. A destination that is
    only full for now is no fault."""
    obstacles = [view.once(_obstacle, f"{end.name} {job.owner}") for end in ways_out(view, job)]
    return "; ".join(obstacles) if all(obstacles) else ""
