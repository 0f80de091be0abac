"""The simulated qsub, qhold, qrls, qalter, qrerun, qdel, qrun and qmgr."""

import copy
import getopt
import re
import time

from torquewatch.cluster.ids import is_parent
from torquewatch.cluster.request import parse_nodes
from torquewatch.simulator.listings import unknown_job
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.server import SimJob, SimServer
from torquewatch.torque import qsub as qsub_options


def _start_time(text: str) -> int:
    return int(time.mktime(time.strptime(text, "%Y%m%d%H%M.%S" if "." in text else "%Y%m%d%H%M")))


def _job(server: SimServer, user: str, command: str, job_id: str) -> SimJob:
    job = server.find(job_id)
    if job is None:
        newer_qdel = command == "qdel" and not server.old
        raise Refusal(
            153,
            f"qdel: nonexistent job id: {job_id}"
            if newer_qdel
            else unknown_job(server, command, job_id),
        )
    if job.owner != user and not is_operator(user):
        raise Refusal(159, f"{command}: Unauthorized Request  MSG=operation not permitted {job.id}")
    if job.state == "C" and command != "qrerun":
        said = "Request invalid for state of job MSG=invalid state for job - COMPLETE"
        raise Refusal(170, f"{command}: {said} {job.id}")
    return job


def qsub(server: SimServer, user: str, words: list[str], script: str) -> str:
    pairs, _ = qsub_options.parse_arguments(words)
    options = dict(pairs)
    extra = dict(value.partition("=")[::2] for option, value in pairs if option == "-W")
    resources, queue = qsub_options.requested(pairs)
    sleep, status = re.search(r"sleep (\d+)", script), re.search(r"exit (\d+)", script)
    job = SimJob(
        id=f"{server.next_number}{'[]' if '-t' in options else ''}.head",
        owner=user,
        ctime=server.now,
        mtime=server.now,
        name=options.get("-N", "STDIN"),
        queue=queue or "batch",
        account=options.get("-A", ""),
        holds=frozenset("u" if "-h" in options else ""),
        resources={"nodes": "1", "walltime": "01:00:00", **dict(resources)},
        environment=f",{options['-v']}" if "-v" in options else "",
        stagein=extra.get("stagein", ""),
        execution_time=_start_time(options["-a"]) if "-a" in options else None,
        rerunnable=options.get("-r") != "n",
        fault_tolerant="-f" in options,
        runtime=int(sleep[1]) if sleep else 0,
        script_status=int(status[1]) if status else 0,
    )
    server.next_number += 1
    job.neednodes = job.resources["nodes"]
    job.resources["nodect"] = str(sum(chunk.count for chunk in job.request.chunks))
    if "depend" in extra:
        kind, _, target = extra["depend"].partition(":")
        if (other := server.find(target)) is None or other.state == "C":
            raise Refusal(208, "qsub: submit error (Invalid Job Dependency)")
        job.after, job.holds = [(kind, other.id)], job.holds | {"s"}
        if not is_parent(other.id):
            other.before.append((kind.replace("after", "before"), job.id))
    server.jobs[job.id] = job
    server.evaluate(job)
    if "-t" in options and server.queues[job.queue]["queue_type"].lower() == "execution":
        _clone(server, job, options["-t"])
    return f"{job.id}\n"


def _clone(server: SimServer, parent: SimJob, request: str) -> None:
    indices, _, limit = request.partition("%")
    first, _, last = indices.partition("-")
    for place, index in enumerate(range(int(first), int(last or first) + 1)):
        member = copy.copy(parent)
        member.id, member.after, member.before = (
            parent.id.replace("[]", f"[{index}]"),
            [*parent.after],
            [],
        )
        if limit and place >= int(limit):
            member.holds |= {"l"}
        server.jobs[member.id] = member
        server.evaluate(member)


def qhold(server: SimServer, user: str, words: list[str]) -> str:
    job, kinds = _hold_request(server, user, "qhold", words)
    if not kinds <= job.holds:
        job.holds |= kinds
        server.evaluate(job)
    return ""


def qrls(server: SimServer, user: str, words: list[str]) -> str:
    job, kinds = _hold_request(server, user, "qrls", words)
    if kinds & job.holds:
        job.holds -= kinds
        server.evaluate(job)
    elif job.holds and not server.old:
        said = "The requested state or substate can't be set from the job's current state"
        raise Refusal(70, f"qrls: {said} (slot limit in effect). {job.id}")
    return ""


def _hold_request(
    server: SimServer, user: str, command: str, words: list[str]
) -> tuple[SimJob, frozenset[str]]:
    pairs, ids = getopt.getopt(words, "h:")
    job, kinds = _job(server, user, command, ids[0]), frozenset(dict(pairs).get("-h", "u"))
    if kinds != {"u"} and not is_operator(user):
        raise Refusal(159, f"{command}: Unauthorized Request  {job.id}")
    return job, kinds


def qalter(server: SimServer, user: str, words: list[str]) -> str:
    pairs, ids = getopt.getopt(words, "W:a:l:N:")
    job = _job(server, user, "qalter", ids[0])
    for option, value in pairs:
        name, _, setting = value.partition("=")
        if (name == "comment" and not is_operator(user)) or (
            name == "neednodes" and user != "root"
        ):
            raise Refusal(
                155, f"qalter: Cannot set attribute, read only or insufficient permission  {job.id}"
            )
        if option == "-W" and "=" in setting.partition(",")[0]:
            raise Refusal(2, "qalter: illegal -W value")
        if option == "-W":
            job.comment = setting.partition(",")[0]
        elif option == "-a":
            job.execution_time = _start_time(value)
        elif option == "-N":
            job.name = value
        elif name == "neednodes":
            job.neednodes = setting or None
        else:
            job.resources = job.resources | {name: setting}
    server.evaluate(job)
    return ""


def qrerun(server: SimServer, user: str, words: list[str]) -> str:
    job = _job(server, user, "qrerun", words[-1])
    if job.state not in "RC":
        if "-f" in words and not server.old:
            return ""
        raise Refusal(170, f"qrerun: Request invalid for state of job {job.id}")
    if not job.rerunnable:
        detail = "" if server.old else f"MSG=job {job.id} not rerunnable "
        raise Refusal(192, f"qrerun: job is not rerunnable {detail}{job.id}")
    if "-f" not in words and job.slots and not server.nodes[next(iter(job.slots))].reachable:
        detail = "" if server.old else "MSG=Rejected by mom "
        raise Refusal(195, f"qrerun: Execution server rejected request {detail}{job.id}")
    server.requeue(job)
    return ""


def qdel(server: SimServer, user: str, words: list[str]) -> str:
    job = _job(server, user, "qdel", words[-1])
    if is_parent(job.id):
        members = list(server.members(job))
        for member in members:
            server.remove(member)
        if not members and not server.old:
            server.remove(job)
    elif "-p" in words:
        server.remove(job)
    elif job.state in "RE" and not server.nodes[next(iter(job.slots))].reachable:
        raise Refusal(224, f"qdel: Server could not connect to MOM {job.id}")
    else:
        server.complete(job, 271 if job.state == "R" else None)
    return ""


def qrun(server: SimServer, user: str, words: list[str]) -> str:
    pairs, ids = getopt.getopt(words, "H:")
    hosts = parse_nodes(dict(pairs)["-H"]) or ()
    server.start(_job(server, user, "qrun", ids[0]), {host.names[0]: host.ppn for host in hosts})
    return ""


def qmgr(server: SimServer, user: str, words: list[str]) -> str:
    _, kind, rest = words[-1].split(maxsplit=2)
    target = server.settings
    if kind == "queue":
        name, rest = rest.split(maxsplit=1)
        target = server.queues.setdefault(name, {})
    for setting in rest.split(","):
        key, value = map(str.strip, setting.split("="))
        target[key] = value.capitalize() if value in ("true", "false") else value
    return ""
