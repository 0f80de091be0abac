"""The simulated qrun, qsig and qrerun."""

import getopt

from torquewatch.cluster.request import parse_nodes
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.requests import BAD_STATE, requested_job, unauthorized
from torquewatch.simulator.server import SimServer


def qrun(server: SimServer, user: str, words: list[str]) -> str:
    pairs, ids = getopt.getopt(words, "H:")
    hosts = parse_nodes(dict(pairs)["-H"]) or ()
    try:
        job = requested_job(server, user, "qrun", ids[0])
    except Refusal as refusal:
        raise Refusal(2, str(refusal)) from None
    try:
        if job.state not in ("QHW" if server.old else "QH"):
            raise Refusal(15018, BAD_STATE)
        if not is_operator(user):
            raise Refusal(15007, "Unauthorized Request ")
        server.run(job, {host.names[0]: host.ppn for host in hosts}, user)
    except Refusal as refusal:
        raise Refusal(2, f"qrun: {refusal} {job.id}") from None
    return ""


def qsig(server: SimServer, user: str, words: list[str]) -> str:
    """A suspended job keeps its exec_host and its processes, but its nodes no longer list it."""
    pairs, ids = getopt.getopt(words, "s:")
    job, signal = requested_job(server, user, "qsig", ids[0]), dict(pairs).get("-s")
    if job.state not in "RS" or (signal == "suspend" and job.state == "S"):
        raise Refusal(170, f"qsig: {BAD_STATE} {job.id}")
    if signal in ("suspend", "resume") and not is_operator(user):
        raise unauthorized("qsig", job)
    if not server.first_node(job).reachable:
        raise Refusal(224, f"qsig: Server could not connect to MOM {job.id}")
    if signal == "suspend":
        server.free_cores(job)
        job.modified = not server.old
        server.set_state(job, "S", job.substate)
    elif signal == "resume" and job.state == "S":
        server.occupy(job)
        job.modified = not server.old
        server.set_state(job, "R", job.substate)
    return ""


def qrerun(server: SimServer, user: str, words: list[str]) -> str:
    job = requested_job(server, user, "qrerun", words[-1], even_complete=True)

    def refusal(status: int, said: str, detail: str) -> Refusal:
        return Refusal(status, f"qrerun: {said} {'' if server.old else f'MSG={detail} '}{job.id}")

    if job.state == "Q" and not server.old:
        return ""
    if job.state not in "RSEC":
        raise refusal(170, BAD_STATE, f"job {job.id} is in a bad state")
    if not is_operator(user):
        raise refusal(159, "Unauthorized Request ", "additional permissions required")
    if not job.rerunnable:
        raise refusal(192, "job is not rerunnable", f"job {job.id} not rerunnable")
    if job.state in "EC":
        server.vacate(job)
        job.comp_time = job.kept_until = None
        server.set_state(job, *(("H", 20) if job.holds else ("Q", 10)))
    elif server.first_node(job).reachable:
        job.exit_status = 0
        server.rerun(job)
    elif "-f" in words:
        server.requeue(job)
    else:
        job.rerun_when_it_ends = server.major >= 6
        raise refusal(195, "Execution server rejected request", "Rejected by mom")
    server.log_request(job, "Job Rerun", user)
    return ""
