"""Whether nothing starts although it could. A page follows, so every doubt counts against that."""

from collections.abc import Iterator

from torquewatch.cluster.binding import bindings
from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.job import Job
from torquewatch.cluster.schedule import Reservation
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named

LONG_WITHOUT_A_START = 1800
_MOST_TRIED = 200  # queued jobs, where the scheduler does not say which is next


def idle_since(view: ClusterView) -> float | None:
    """Since when no job has started, although one could have started on idle nodes."""
    snapshot = view.snapshot
    # With jobs unread, the last start is only known from having watched.
    if snapshot.one_job_only or ("details" in snapshot.unknown and not view.state.observing):
        return None
    last_start = view.state.wall(view.observed.last_start)
    if view.now - last_start < LONG_WITHOUT_A_START or not all(
        map(snapshot.has, ("nodes", "queues"))
    ):
        return None
    waited = (
        since
        for job in _next_in_line(view)
        if view.now - (since := max(last_start, job.etime or view.now, job.mtime or 0))
        >= LONG_WITHOUT_A_START
        and could_start(view, job)
    )
    return next(waited, None)


def could_start(view: ClusterView, job: Job) -> bool:
    """On nodes without any job, with nothing known to be in its way."""
    snapshot, scheduled = view.snapshot, view.read.scheduled(job)
    if scheduled and (scheduled.cannot_run or (scheduled.starts_at or 0) > view.now + 300):
        return False
    if reservations_in_the_way(view, job) or any(
        "reservation" in n for n in view.read.schedule.notes
    ):
        return False
    bound_by = bindings(snapshot.queues.get(job.queue), snapshot.policy)
    pools = [view.capacity, *map(view.capacity.within, bound_by)]
    return all(pool.fits_idle_nodes(job.resources) for pool in pools)


def reservations_in_the_way(view: ClusterView, job: Job) -> list[Reservation]:
    """People's reservations that a start now would run into, the earliest first."""
    end = view.now + (job.walltime or float("inf"))
    met = (r for r in view.read.schedule.reservations or () if not r.for_a_job and r.start < end)
    return sorted(met, key=lambda reservation: reservation.start)


def _next_in_line(view: ClusterView) -> Iterator[Job]:
    """The jobs that the scheduler should start next.

    Where it has an order, only the first counts: cores stay free for that job on purpose.
    """
    snapshot, scheduler = view.snapshot, named(view.snapshot.policy.kind)
    if scheduler.lists_jobs and not snapshot.has("scheduler"):
        return
    schedule, queued = view.read.schedule, snapshot.jobs.in_states("Q")
    if first := schedule.next_in_line:
        queued = [job] if (job := snapshot.find(first)) else []
    elif schedule.at_capacity or schedule.incomplete:
        return
    elif scheduler.lists_jobs:  # a stopped scheduler may not say so, and just list no new job
        queued = [job for job in queued if not snapshot.scheduled(job)]
    elif snapshot.jobs.count_in("R"):
        # Any limit could be the reason, unless a comment of the scheduler's shows otherwise.
        queued = [job for job in queued if scheduler.says_no_nodes_were_free(job.comment)]
    else:
        queued = [job for job in queued if not scheduler.says_it_must_wait(job.comment)]
    for job in queued[:_MOST_TRIED]:
        queue = snapshot.queues.get(job.queue)
        startable = queue and queue.started and not queue.routing
        if startable and job.state == "Q" and not job.holds and not is_parent(job.id):
            yield job
