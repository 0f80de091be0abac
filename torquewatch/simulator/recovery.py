"""What the simulated server remembers, and what it gets wrong, when it starts again."""

from typing import TYPE_CHECKING

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.simulator import arrays, dependencies
from torquewatch.simulator.records import SimJob

if TYPE_CHECKING:
    from torquewatch.simulator.server import SimServer


def recover(server: "SimServer") -> None:
    """It forgets what nodes reported, and why a job waits."""
    for node in server.nodes.values():
        node.rectime, node.down, node.reported, node.slots = None, True, server.monotonic, {}
    for job in server.jobs.values():
        _read_back(server, job)
    for job in list(server.jobs.values()):
        if job.state in "QHW" or (job.state == "C" and is_parent(job.id) and server.old):
            server.evaluate(job)
            job.etime = job.etime or (server.now if job.state == "Q" else None)
        if is_parent(job.id):
            arrays.recover(server, job)
        elif job.state in "RE":
            server.occupy(job)
        elif job.state == "C" and server.old:
            arrays.count_end(server, job, "R", job.outcome)  # for the second time
        dependencies.register(server, job)
        if job.state == "C" and not is_parent(job.id):
            _keep_again(server, job)


def _read_back(server: "SimServer", job: SimJob) -> None:
    job.modified, job.kept_until, job.timer_stuck_until = False, None, 0
    if job.array:
        job.array.slot_limit, job.array.running = job.array.on_disk
    for name, value in job.on_disk._asdict().items() if job.on_disk else ():
        if name != "substate" or job.state == "C":  # the others' is worked out again
            setattr(job, name, value)
    if server.old:
        job.holds -= {"l"}
    if is_member(job.id) and (job.state, job.substate) == ("H", 20):
        job.holds = frozenset("l")  # whoever held the member, it becomes a hold for the slot limit


def _keep_again(server: "SimServer", job: SimJob) -> None:
    job.comp_time = job.comp_time or server.now
    kept = server.now - job.comp_time if server.old else 0
    job.kept_until = server.monotonic + server.keep_completed - kept
