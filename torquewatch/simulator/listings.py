"""The simulated qselect, qstat and pbsnodes."""

import getopt
from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.cluster.units import clock_text
from torquewatch.simulator import arrays
from torquewatch.simulator.records import SimJob, SimNode
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.requests import unknown_job
from torquewatch.simulator.server import SimServer

_STATE_NAMES = ("Transit", "Queued", "Held", "Waiting", "Running", "Exiting", "Complete")
_TABLE_HEAD = (
    "Job ID                    Name             User            Time Use S Queue\n"
    "------------------------- ---------------- --------------- -------- - -----\n"
)


def _visible(server: SimServer, user: str) -> list[SimJob]:
    return [job for job in server.jobs.values() if is_operator(user) or job.owner == user]


def qselect(server: SimServer, user: str, words: list[str]) -> str:
    options = dict(getopt.getopt(words, "s:h:")[0])
    jobs = [job for job in _visible(server, user) if "[]" not in job.id]
    if set(options.get("-s", "")) - set("CEHQRTW"):
        raise Refusal(2, "qselect: illegal -s value")
    if "-s" in options:
        jobs = [job for job in jobs if job.state in options["-s"]]
    if "-h" in options:
        jobs = [job for job in jobs if job.holds == frozenset(options["-h"])]
    return "".join([f"{job.id}\n" for job in jobs])


def qstat(server: SimServer, user: str, words: list[str]) -> str:
    pairs, ids = getopt.getopt(words, "xtfBQ")
    options = dict(pairs)
    if "-B" in options:
        return _server_status(server)
    if "-Q" in options:
        return "".join(_queue_status(server, name) for name in server.queues)

    def show(jobs: list[SimJob]) -> str:
        return _as_xml(server, user, jobs) if "-x" in options else _table(jobs)

    def whole_queue() -> list[SimJob]:
        hidden = is_parent if "-t" in options else is_member
        jobs = [job for job in _visible(server, user) if not hidden(job.id)]
        for parent in [job for job in jobs if job.array and is_parent(job.id)]:
            arrays.show_progress(server, parent)
        return jobs

    output, errors = [] if ids else [show(whole_queue())], []
    for job_id in ids:
        job = server.find(job_id)
        if job is None:
            errors.append(unknown_job(server, "qstat", job_id))
        elif not is_operator(user) and job.owner != user:
            raise Refusal(159, f"qstat: Unauthorized Request  {job.id}")
        elif is_parent(job.id):
            output.append(show(list(server.members(job)) if "-t" in options else whole_queue()))
        else:
            output.append(show([job]))
    if errors:
        raise Refusal(153, "\n".join(errors), "".join(output))
    return "".join(output)


def pbsnodes(server: SimServer, user: str, words: list[str]) -> str:
    pairs, names = getopt.getopt(words, "xocN:")
    options = dict(pairs)
    if "-x" in options:
        records = (
            _element("Node", _node_attributes(server, node)) for node in server.nodes.values()
        )
        return f"<Data>{''.join(records)}</Data>\n"
    for node in map(server.nodes.__getitem__, names):
        node.offline = "-o" in options or (node.offline and "-c" not in options)
        node.note = options.get("-N", node.note)
    return ""


def _table(jobs: list[SimJob]) -> str:
    rows = (
        f"{j.id:<26} {j.name[-16:]:<16} {j.owner:<15} {0:>8} {j.state} {j.queue:<15}\n"
        for j in jobs
    )
    return _TABLE_HEAD + "".join(rows) if jobs else ""


def _as_xml(server: SimServer, user: str, jobs: list[SimJob]) -> str:
    records = "".join(_element("Job", job_attributes(server, user, job)) for job in jobs)
    data = f"<Data>{records}</Data>\n"
    if server.old:
        return data if jobs else ""
    return f'<?xml version="1.0"?>\n{data}'


def _element(tag: str, value: object) -> str:
    if isinstance(value, dict):
        inner = "".join([_element(k, v) for k, v in value.items() if v is not None and v != ""])
    else:
        inner = escape(value, quote=False) if isinstance(value, str) else str(value)
    return f"<{tag}>{inner}</{tag}>"


def _cores(server: SimServer, cores: list[int]) -> list[str]:
    if server.old or len(cores) == 1:
        return [str(core) for core in cores]
    unbroken = cores[-1] - cores[0] == len(cores) - 1
    return [f"{cores[0]}-{cores[-1]}" if unbroken else ",".join(map(str, cores))]


def _depend(server: SimServer, job: SimJob) -> str:
    by_kind = {"": ""} if job.empty_depend else {}
    for kind, other in job.after + job.before:
        by_kind[kind] = f"{by_kind.get(kind, kind)}:{other}{'@head' * server.old}"
    return ",".join(by_kind.values())


def job_attributes(server: SimServer, user: str, job: SimJob) -> dict[str, object]:
    used = int(server.monotonic - job.started) if job.state in "RS" and job.slots else None
    holds = "".join(kind for kind in ("sou" if server.old else "soul") if kind in job.holds)
    shows_request = job.array and (server.old or is_parent(job.id))
    slots = (
        f"{name}/{part}" for name, cores in job.slots.items() for part in _cores(server, cores)
    )
    return {
        "Job_Id": job.id,
        "Job_Name": job.name,
        "Job_Owner": f"{job.owner}@head",
        "resources_used": None if used is None else {"walltime": clock_text(job.used or 0)},
        "job_state": job.state,
        "queue": job.queue,
        "server": "head",
        "Account_Name": job.account,
        "ctime": job.ctime,
        "depend": _depend(server, job),
        "exec_host": "+".join(slots),
        "Execution_Time": job.execution_time,
        "Hold_Types": holds or "n",
        "mtime": job.mtime,
        "qtime": job.ctime,
        "Rerunable": job.rerunnable,
        "Resource_List": {**job.resources, "neednodes": job.neednodes if user == "root" else None},
        "stagein": job.stagein,
        "substate": job.substate if is_operator(user) else None,
        "Variable_List": f"PBS_O_QUEUE={job.queue},PBS_O_HOST=head{job.environment}",
        "euser": job.owner,
        "comment": job.comment,
        "etime": job.etime,
        "exit_status": job.exit_status,
        "start_time": job.start_time,
        "Walltime": {"Remaining": job.walltime - used}
        if used is not None and job.state == "R"
        else None,
        "start_count": job.start_count or None,
        "fault_tolerant": job.fault_tolerant,
        "comp_time": job.comp_time,
        "job_array_id": job.index,
        "job_array_request": job.array.request if job.array and shows_request else None,
    }


def _node_attributes(server: SimServer, node: SimNode) -> dict[str, object]:
    flags = {"down": node.down, "offline": node.offline, "job-exclusive": not node.free_cores}
    slots = (f"{part}/{job}" for job, cores in node.slots.items() for part in _cores(server, cores))
    health = f"message={node.fault} ,state=down" if node.fault else "state=free"
    jobs = " ".join(sorted({job_id for job_id, _ in node.processes}))
    system = f"opsys=linux,uname=Linux {node.host} 3.10.0 #1 SMP x86_64,physmem=24681188kb"
    return {
        "name": node.name,
        "state": ",".join(flag for flag, is_set in flags.items() if is_set) or "free",
        "power_state": node.power_state if server.major >= 5 else None,
        "np": node.cores,
        "properties": node.properties,
        "ntype": "cluster",
        "jobs": (", " if server.old else ",").join(slots),
        "status": node.rectime and f"{system},{health},rectime={node.rectime},jobs={jobs}",
        "note": node.note or node.fault,
    }


def _counts(jobs: Iterable[SimJob]) -> dict[str, object]:
    states = Counter([job.state.replace("S", "R") for job in jobs if "[]" not in job.id])
    tally = "".join(f"{name}:{states[name[0]]} " for name in _STATE_NAMES)
    return {"total_jobs": states.total(), "state_count": tally}


def _full(heading: str, attributes: Mapping[str, object]) -> str:
    return f"{heading}\n" + "".join(f"    {k} = {v}\n" for k, v in attributes.items()) + "\n"


def _server_status(server: SimServer) -> str:
    attributes = {
        "server_state": "Active",
        **_counts(server.jobs.values()),
        "managers": "root@head",
        "operators": "watcher@head",
        "default_queue": "batch",
        "node_check_rate": server.node_check_rate,
        **server.settings,
        "pbs_version": server.version,
        "next_job_number": server.next_number,
    }
    return _full("Server: head", attributes)


def _queue_status(server: SimServer, name: str) -> str:
    counts = _counts(job for job in server.jobs.values() if job.queue == name)
    return _full(f"Queue: {name}", {**counts, **server.queues[name]})
