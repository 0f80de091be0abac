"""Arrays' parents in a large queue, where asking for one would list every job."""

from collections.abc import Mapping

from msgspec.structs import replace

from torquewatch.cluster.ids import parent_of
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot

TOO_LARGE = "the queue is too large to read the record of an array that has no members"


def sample_members(states: Mapping[str, str]) -> dict[str, str]:
    """One member for each parent: a queued one if there is one, else a held one."""
    rank = {"Q": 0, "H": 1}
    best: dict[str, tuple[int, str]] = {}
    for job_id in [job_id for job_id in states if "[" in job_id and "[]" not in job_id]:
        number, place = job_id.partition("[")[0], rank.get(states[job_id], 2)
        if number not in best or place < best[number][0]:
            best[number] = place, job_id
    return {parent_of(member): member for _, member in best.values()}


def parent_like(member: Job, array_request: str) -> Job:
    """Makes an array's record from a member's, which has the same request, dependency and owner."""
    return replace(
        member,
        id=parent_of(member.id),
        state="Q",
        exec_host="",
        start_count=0,
        array_request=array_request,
    )


def parent_from_table(row: Job, short: str, snapshot: Snapshot) -> Job:
    """Makes an array's record from its row in qstat's table, which cuts ids and queues short.

    The record has no ctime, which marks it as unfit to act on.
    """
    server = "".join(next(iter(snapshot.states), "").partition(".")[1:])
    meant = [queue for name, queue in snapshot.queues.items() if name[:8] == row.queue]
    queue = max(meant, key=lambda queue: queue.routing).name if meant else row.queue
    return replace(row, id=short + server, queue=queue)
