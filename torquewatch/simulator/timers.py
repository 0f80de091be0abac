"""What happens by itself on the simulated server: nodes report, waits end and jobs finish."""

from typing import TYPE_CHECKING

from torquewatch.cluster.ids import is_parent
from torquewatch.simulator import dependencies
from torquewatch.simulator.records import SimJob, SimNode

if TYPE_CHECKING:
    from torquewatch.simulator.server import SimServer


def advance(server: "SimServer") -> None:
    for node in server.nodes.values():
        _hear_from(server, node)
    now = server.now
    for job in [
        job
        for job in server.jobs.values()
        if job.state in "RS" or job.execution_time or job.kept_until
    ]:
        if job.execution_time and max(job.execution_time, job.timer_stuck_until) <= now:
            _end_wait(server, job)
        if job.state in "RS" and not is_parent(job.id):
            _progress(server, job)
        elif job.kept_until and server.monotonic > job.kept_until:
            _stop_keeping(server, job)


def _stop_keeping(server: "SimServer", job: SimJob) -> None:
    """6.1 keeps a job that was deleted before it ran twice as long."""
    if job.state != "C":
        job.kept_until = None
    elif server.major >= 6 and job.comp_time is None and job.substate != dependencies.ABORTED:
        job.comp_time, job.kept_until = server.now, (job.kept_until or 0) + server.keep_completed
        server.save(job)
    else:
        server.remove(job)


def _hear_from(server: "SimServer", node: SimNode) -> None:
    silence = server.monotonic - node.reported
    if node.powered and server.monotonic > node.forgets_them_at:
        node.old_runs.clear()
    if node.reachable and (silence >= node.report_every or node.rectime is None):
        node.rectime, node.reported, node.down = server.now, server.monotonic, bool(node.fault)
        node.processes = {run for run in node.processes if _is_current(server, node, *run)}
    elif silence > server.node_check_rate or node.power_state != "Running":
        node.down = True


def _is_current(server: "SimServer", node: SimNode, job_id: str, start_count: int) -> bool:
    job = server.jobs.get(job_id)
    running_there = job is not None and job.state in "RSE" and node.name in job.slots
    return running_there and server.jobs[job_id].start_count == start_count


def _end_wait(server: "SimServer", job: SimJob) -> None:
    """Drops Execution_Time and saves the job, held or not. Nothing is logged."""
    job.execution_time, job.modified = None, True
    if job.state in "QHW":
        server.evaluate(job)


def _progress(server: "SimServer", job: SimJob) -> None:
    first, elapsed = server.first_node(job), server.monotonic - job.started
    if not first.reachable:
        return
    job.used = int(elapsed)
    if (job.id, job.start_count) not in first.processes:
        server.finish(job, 0)  # after a reboot, pbs_mom finds the processes gone and reports 0
    elif job.state == "S":
        return
    elif job.runtime <= job.walltime and elapsed >= job.runtime:
        if first.stage_out_hangs:
            server.set_state(job, "E", 52)
        else:
            server.finish(job, job.script_status)
    elif elapsed > job.walltime + first.kill_delay:
        server.finish(job, -10 if server.old else -11)
