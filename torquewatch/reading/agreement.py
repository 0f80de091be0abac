"""Making reads that were taken moments apart agree, so that a busy queue shows no false fault."""

from collections.abc import Collection, Set
from dataclasses import replace

import msgspec

from torquewatch.cluster.ids import is_job_id, is_parent
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.reading import relatives
from torquewatch.system.clock import Clock
from torquewatch.torque.reader import Reader

_MOST_ARRAYS = 20  # that are read again in one poll
_SERVER_CATCHES_UP_IN = 1  # seconds, to release a job's dependants or make an array's members


def with_nodes(reader: Reader, snapshot: Snapshot, watched: Collection[str]) -> Snapshot:
    """Asks by id for each job that a node or the journal has, and the listing has otherwise."""
    jobs, unread = snapshot.jobs, snapshot.unread
    misplaced = [
        job_id
        for node in snapshot.nodes.values()
        for job_id in node.jobs
        if (job := jobs.get(job_id)) is None
        or job.state not in "RSE"
        or node.name not in job.exec_host
        if node.down or job_id not in unread
    ]
    unlisted = [i for i in watched if i not in jobs and is_job_id(i) and not is_parent(i)]
    return relatives.with_jobs(reader, snapshot, [*misplaced, *unlisted])


def with_suspects(
    reader: Reader, snapshot: Snapshot, suspects: Collection[str], fresh: Set[str], clock: Clock
) -> Snapshot:
    """Reads these jobs and nodes again, after what they depend on.

    A `fresh` record is from this poll, and only another job's record can be at odds with it.
    """
    jobs = [job for subject in suspects if (job := snapshot.jobs.get(subject))]
    jobs = [job for job in jobs if job.id not in fresh or _waits_for_the_past(snapshot, job)]
    jobs = jobs[: 2 * reader.most_read_again]
    arrays = [job.id for job in jobs if is_parent(job.id)][:_MOST_ARRAYS]
    missing = [target for job in jobs for target in job.awaited if snapshot.is_gone(target)]
    if any(_has_just_changed(snapshot, job) for job in jobs):
        clock.sleep(_SERVER_CATCHES_UP_IN)
    again = relatives.with_targets(reader, snapshot, missing[: reader.most_read_again])
    again = relatives.with_jobs(reader, again, (job.id for job in jobs if not is_parent(job.id)))
    for parent in arrays:
        again = relatives.with_array(reader, again, parent)
    again = _without_freed_cores(reader, again, suspects)
    same = again.jobs is snapshot.jobs and again.nodes is snapshot.nodes
    return snapshot if same and again.unread == snapshot.unread else again


def _waits_for_the_past(snapshot: Snapshot, job: Job) -> bool:
    others = ((target, snapshot.find(target)) for target in job.awaited)
    return any(other.state == "C" if other else snapshot.is_gone(i) for i, other in others)


def _has_just_changed(snapshot: Snapshot, job: Job) -> bool:
    return is_parent(job.id) and snapshot.taken_at - (job.ctime or 0) < 5


def _without_freed_cores(reader: Reader, snapshot: Snapshot, suspects: Collection[str]) -> Snapshot:
    """A job is a ghost only if its node lists it both before and after the server denied it."""
    nodes = [node for name in suspects if (node := snapshot.nodes.get(name))]
    haunted = [node for node in nodes if any(map(snapshot.is_gone, node.jobs))]
    if not haunted:
        return snapshot
    now, corrected = reader.nodes(), dict(snapshot.nodes)
    for node in haunted:
        still = now[node.name].jobs if node.name in now else {}
        jobs = {i: cores for i, cores in node.jobs.items() if i in still or not snapshot.is_gone(i)}
        corrected[node.name] = msgspec.structs.replace(node, jobs=jobs)
    return replace(snapshot, nodes=corrected)
