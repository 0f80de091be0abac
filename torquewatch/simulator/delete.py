"""The simulated qdel."""

from torquewatch.cluster.ids import is_parent
from torquewatch.simulator import arrays, dependencies
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.requests import requested_job, unauthorized
from torquewatch.simulator.server import SimServer

_KILLED = 271


def qdel(server: SimServer, user: str, words: list[str]) -> str:
    purge = "-p" in words
    job = requested_job(server, user, "qdel", words[-1], even_complete=purge)
    if is_parent(job.id):
        _delete_array(server, job, purge and not server.old)
    elif purge:
        if not is_operator(user):
            raise unauthorized("qdel", job)
        _purge(server, job)
    else:
        for kind, name in job.before if server.major >= 6 else []:
            if kind == "beforeany" and name in server.jobs:  # even if the qdel then fails
                dependencies.release(server, server.jobs[name], "afterany", job.id, at_once=True)
        server.log_request(job, "Job deleted", user)
        if job.state not in "RSE":
            _delete_waiting(server, job)
        elif server.first_node(job).reachable:
            server.finish(job, _KILLED)
        else:
            raise Refusal(224, f"qdel: Server could not connect to MOM {job.id}")
    return ""


def _purge(server: SimServer, job: SimJob) -> None:
    """The log does not say who asked. On 6.1 the job counts as having succeeded."""
    name = "" if server.old else f"{job.id} "
    server.log(f"Job;{job.id};purging job {name}without checking MOM")
    if not server.old:
        arrays.count_end(server, job, job.state, 0)
    server.remove(job)
    if server.major >= 6:
        dependencies.settle(server, job)


def _delete_waiting(server: SimServer, job: SimJob) -> None:
    """Before 6.1, the jobs that depend on it stay held for good."""
    state = job.state
    if not server.old:
        arrays.count_end(server, job, state, 0)
    elif "l" not in job.holds:
        arrays.free_a_slot(server, job)
    if server.major >= 6:
        job.substate = dependencies.ABORTED if state == "Q" else job.substate
        dependencies.settle(server, job)
    server.complete(job)


def _delete_array(server: SimServer, parent: SimJob, purge: bool) -> None:
    """It logs no request, and exits 0 even if a member on a dead node runs on."""
    if (array := parent.array) is None or not any(server.members(parent)):
        if not server.old:
            del server.jobs[parent.id]  # with any tasks that it had yet to make
        return
    signalled, deleted = [], 0
    for index in array.indices:  # each deletion may make a further member
        member = server.jobs.get(parent.id.replace("[]", f"[{index}]"))
        if member and purge:
            _purge(server, member)
        elif member and (state := member.state) not in "EC":
            if state in "RS":
                signalled.append(member)
            else:
                server.complete(member)
                deleted += 1
            if not server.old:
                arrays.count_end(server, member, state, 0)
    if not server.old:
        array.failed, array.done = array.failed + deleted, array.done + deleted
    for member in signalled:
        if server.first_node(member).reachable:
            server.finish(member, _KILLED)
