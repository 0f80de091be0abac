"""pbs_sched, the scheduler that comes with TORQUE. It has no holds and no list of jobs."""

from torquewatch.scheduler.interface import Scheduler


class PbsSched(Scheduler):
    kind = title = "pbs_sched"
    rank = 90
    comments = (r"Not Running(?::| - PBS Error:) ", r"Job started on \w{3} \w{3} +\d")


SCHEDULER = PbsSched()
