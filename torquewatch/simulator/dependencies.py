"""Jobs that wait for other jobs, or for whole arrays, on the simulated server."""

from typing import TYPE_CHECKING

from torquewatch.simulator.records import SimJob

if TYPE_CHECKING:
    from torquewatch.simulator.server import SimServer

ABORTED = 55
_HELD_FOR_DEPENDENCY = 22


def register(server: "SimServer", job: SimJob) -> None:
    """Holds the job, and notes it on each job that it waits for, which moves that job's mtime.

    This happens when the job is queued, and again at each restart of the server.
    """
    if not job.after or (job.state == "C" and not server.old):
        return
    _update_hold(server, job)
    for kind, target in [*job.after]:
        if (other := server.jobs.get(target)) is None:
            continue
        if other.array and kind.endswith("array"):
            if (kind, job.id) not in other.array.waiting:
                other.array.waiting.append((kind, job.id))
            settle_array(server, other)
        elif not is_unmet(server, kind, target):
            job.after.remove((kind, target))
            job.empty_depend = True
            _update_hold(server, job)
        else:
            if (entry := (kind.replace("after", "before"), job.id)) not in other.before:
                other.before.append(entry)
            other.modified = True
            server.save(other)


def settle(server: "SimServer", job: SimJob) -> None:
    """Releases or aborts the jobs that waited for one that has ended."""
    succeeded = job.outcome == 0 and (server.old or job.substate != ABORTED)
    for kind, name in job.before:
        if other := server.jobs.get(name):
            other.modified = True
            if kind == "beforeany" or (kind == "beforeok") == succeeded:
                release(server, other, kind.replace("before", "after"), job.id)
            else:
                _abort(server, other, f"Job deleted as result of dependency on job {job.id}")
                server.save(other)


def release(
    server: "SimServer", job: SimJob, kind: str, target: str, at_once: bool = False
) -> None:
    if (kind, target) in job.after:
        job.after.remove((kind, target))
        if at_once or all(other != kind for other, _ in job.after):
            _update_hold(server, job)  # even for a job that has been deleted
        server.save(job)


def settle_array(server: "SimServer", parent: SimJob) -> None:
    """Runs whenever a member starts or ends, and sets the hold again if someone has lifted it."""
    if (array := parent.array) is None:
        return
    for kind, name in array.waiting:
        if (job := server.jobs.get(name)) is None:
            continue
        if (array.succeeded if kind == "afterokarray" else array.done) >= len(array.indices):
            if not server.old and (kind, parent.id) in job.after:
                job.after.remove((kind, parent.id))
            _update_hold(server, job)
        elif kind == "afterokarray" and array.failed and server.major >= 6:
            never = f"its dependency of array {parent.id} can never be satisfied"
            _abort(server, job, f"Job {job.id} deleted because {never}")
        else:
            _hold(server, job)


def is_unmet(server: "SimServer", kind: str, target: str) -> bool:
    other = server.jobs.get(target)
    return other is None or other.state != "C" or (kind == "afterok" and other.outcome != 0)


def _update_hold(server: "SimServer", job: SimJob) -> None:
    if any(is_unmet(server, *pair) for pair in job.after if not pair[0].endswith("array")):
        _hold(server, job)
    elif job.substate == _HELD_FOR_DEPENDENCY:
        job.holds -= {"s"}
        server.evaluate(job)


def _hold(server: "SimServer", job: SimJob) -> None:
    job.holds |= {"s"}
    server.set_state(job, "H", _HELD_FOR_DEPENDENCY)


def _abort(server: "SimServer", job: SimJob, why: str) -> None:
    """6.1 keeps the job as complete, with the reason added to its comment."""
    if job.state not in "QHW" and not (server.old and job.state == "C"):
        return
    if "[]" not in job.id:
        server.log(f"Job;{job.id};{why}")
    server.abort(job)
    if server.major >= 6:
        job.comment, job.exit_status = f"{job.comment}. {why}" if job.comment else why, 271
    else:
        server.remove(job)
