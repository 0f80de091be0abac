"""Facts about copying a job's input files to its node."""

from torquewatch.cluster.job import STAGE_IN_FAILED, STAGE_IN_RETRY, Job
from torquewatch.diagnosis.facts.registry import fact
from torquewatch.diagnosis.view import ClusterView

_TIMER_SLACK = 60


@fact("job", "flag")
def stage_in_failed(view: ClusterView, job: Job) -> bool:
    """Its input files could not be copied in, and it waits for TORQUE's next try."""
    if job.state != "W":
        return False
    view.read.require("rights")
    if job.substate == STAGE_IN_FAILED:
        return True
    # qalter or a server restart resets the substate. The node and TORQUE's timer stay.
    if not (job.stagein and job.exec_host and job.execution_time):
        return False
    repair = view.repair_of(job)
    dealt_with = repair is not None and repair.timer == job.execution_time
    owners_time = job.execution_time - (job.mtime or 0) > STAGE_IN_RETRY + _TIMER_SLACK
    return not dealt_with and not owners_time


@fact("job", "time")
def stage_in_failed_at(view: ClusterView, job: Job) -> float | None:
    """When its input files last failed to be copied in."""
    if not stage_in_failed(view, job):
        return None
    timer = job.execution_time
    return job.mtime if job.substate == STAGE_IN_FAILED or not timer else timer - STAGE_IN_RETRY


@fact("job", "time")
def stage_in_worked_at(view: ClusterView, job: Job) -> float | None:
    """When any job on the cluster was last seen to start with its input files copied in."""
    return view.state.wall(at) if (at := view.observed.stage_in_worked_at) else None
