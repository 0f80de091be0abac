"""What the simulated server checks before it carries out a request about a job."""

import time

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.server import SimServer

BAD_STATE = "Request invalid for state of job"


def start_time(text: str) -> int:
    """The value of -a."""
    return int(time.mktime(time.strptime(text, "%Y%m%d%H%M.%S" if "." in text else "%Y%m%d%H%M")))


def unknown_job(server: SimServer, command: str, job_id: str) -> str:
    if command == "qdel" and not server.old:
        return f"qdel: nonexistent job id: {job_id}"
    return f"{command}: Unknown Job Id {'' if server.old else 'Error '}{short_id(job_id)}.head"


def unauthorized(command: str, job: SimJob, detail: str = "") -> Refusal:
    return Refusal(159, f"{command}: Unauthorized Request  {detail and f'MSG={detail} '}{job.id}")


def requested_job(
    server: SimServer, user: str, command: str, job_id: str, even_complete: bool = False
) -> SimJob:
    job = server.find(job_id)
    if job is None:
        raise Refusal(153, unknown_job(server, command, job_id))
    if job.owner != user and not is_operator(user):
        raise unauthorized(command, job, "operation not permitted")
    if job.state == "C" and not even_complete and (command == "qalter" or not is_parent(job.id)):
        raise Refusal(170, f"{command}: {BAD_STATE} MSG=invalid state for job - COMPLETE {job.id}")
    return job


def check_hold_rights(user: str, command: str, job: SimJob, kinds: frozenset[str]) -> None:
    if ("s" in kinds and user != "root") or ("o" in kinds and not is_operator(user)):
        raise unauthorized(command, job)
