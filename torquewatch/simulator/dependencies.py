"""Jobs that wait for other jobs, or for whole arrays, on the simulated server."""

from typing import TYPE_CHECKING

from torquewatch.cluster.ids import is_parent
from torquewatch.simulator.records import SimJob

if TYPE_CHECKING:
    from torquewatch.simulator.server import SimServer


def register(server: "SimServer", job: SimJob) -> None:
    """Holds the job, and notes it on each job that it waits for, which moves that job's mtime."""
    for kind, target in job.after:
        if (other := server.jobs.get(target)) and not is_parent(target):
            other.before.append((kind.replace("after", "before"), job.id))
            other.modified = True
            server.save(other)
    if job.after:
        job.holds, job.substate = job.holds | {"s"}, 22


def settle(server: "SimServer", job: SimJob, status: int) -> None:
    """Releases or aborts the jobs that waited for one that has ended."""
    for other, kind in _waiting_for(server, job.id):
        if kind == "afterany" or (kind == "afterok") == (status == 0):
            _release(server, other, kind, job.id)
        else:
            _abort(server, other)


def settle_array(server: "SimServer", parent: SimJob) -> None:
    if (array := parent.array) is None or not (array.done or array.failed):
        return
    for other, kind in _waiting_for(server, parent.id):
        reached = {"afterokarray": array.succeeded, "afteranyarray": array.done}.get(kind, 0)
        if reached >= len(array.indices):
            _release(server, other, kind, parent.id)
        elif kind == "afterokarray" and array.failed and server.major >= 6:
            _abort(server, other)


def _waiting_for(server: "SimServer", job_id: str) -> list[tuple[SimJob, str]]:
    return [
        (other, kind)
        for other in server.jobs.values()
        for kind, target in other.after
        if target == job_id and not is_parent(other.id)
    ]


def _release(server: "SimServer", job: SimJob, kind: str, target: str) -> None:
    job.after.remove((kind, target))
    if not job.after and job.substate == 22:
        job.holds -= {"s"}
    server.change(job)


def _abort(server: "SimServer", job: SimJob) -> None:
    if job.state in "QHW" and job.id in server.jobs:
        server.remove(job)
        settle(server, job, 271)
