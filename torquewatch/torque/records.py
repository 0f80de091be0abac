"""From TORQUE's attribute names and strings to typed records, whichever way they were read."""

import re
import time
from collections.abc import Mapping
from functools import lru_cache
from sys import intern

from torquewatch.cluster.ids import is_job_id
from torquewatch.cluster.job import Job, Resources
from torquewatch.cluster.node import Node
from torquewatch.cluster.server import Limits, Queue, Server
from torquewatch.cluster.units import clock_text, parse_clock, parse_int, parse_size
from torquewatch.system.errors import ReadError
from torquewatch.system.text import clip

Attributes = Mapping[str, str]

# A dot joins a group and its member, as in qstat -f. Every Resource_List member is kept too.
JOB_ATTRIBUTES = (
    "Job_Name", "Job_Owner", "job_state", "queue", "Account_Name", "ctime", "depend",
    "exec_host", "Execution_Time", "Hold_Types", "interactive", "mtime", "Rerunable", "stagein",
    "substate", "euser", "comment", "etime", "exit_status", "start_time", "start_count",
    "fault_tolerant", "comp_time", "resources_used.walltime", "Walltime.Remaining",
    "job_array_request", "sched_hint",
)  # fmt: skip
RESOURCE_PREFIX = "Resource_List."

_TRUE = frozenset({"True", "true", "y", "1"})
_LONGEST_COMMENT = 2000
_JOB_EVENTS = 8  # the bit of log_events for what is done to jobs
_MONTHS = {
    name: number
    for number, name in enumerate(re.findall("...", "JanFebMarAprMayJunJulAugSepOctNovDec"), 1)
}
_LOCAL_TIME = re.compile(r"\w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})")
_SLOTS = re.compile(r"((?:\d{1,6}(?:-\d{1,6})?,){0,4096}\d{1,6}(?:-\d{1,6})?)/([^,+\s]+)")
_STATE_COUNT = re.compile(r"([A-Z])[a-z]+:(\d{1,9})")
_STATUS = re.compile(r"(?:^|,)(rectime|physmem|totmem|state|uname|jobs)=([^,]*)")
_JOB_USAGE = re.compile(r"\(cput=[^()]*\)")  # after each job in a report, with commas inside
_MESSAGE = re.compile(r"(?:^|,)message=(.*?)(?=,[a-z_]+=|$)", re.DOTALL)


def make_job(job_id: str, attributes: Attributes) -> Job:
    get = attributes.get
    if not is_job_id(job_id) or len(state := get("job_state", "")) != 1:
        raise ReadError(f"the record of job '{clip(job_id, 60)}' has no valid id or state")
    resources, neednodes = _resources(
        tuple([pair for pair in attributes.items() if pair[0].startswith(RESOURCE_PREFIX)])
    )
    holds = get("Hold_Types", "n")
    return Job(
        id=job_id,
        state=state,
        substate=parse_int(get("substate")),
        name=clip(get("Job_Name", "")),
        owner=intern(get("Job_Owner", "").partition("@")[0] or get("euser", "")),
        queue=intern(get("queue", "")),
        account=clip(get("Account_Name", "")),
        holds="" if holds == "n" else holds,
        comment=clip(get("comment", ""), _LONGEST_COMMENT),
        hint=clip(get("sched_hint", "")),
        ctime=_epoch(get("ctime")),
        mtime=_epoch(get("mtime")),
        etime=_epoch(get("etime")),
        start_time=_epoch(get("start_time")),
        comp_time=_epoch(get("comp_time")),
        execution_time=_epoch(get("Execution_Time")),
        start_count=parse_int(get("start_count")) or 0,
        exit_status=parse_int(get("exit_status")),
        exec_host=get("exec_host", ""),
        rerunnable=get("Rerunable") in _TRUE,
        interactive=get("interactive", "False") not in ("False", "0"),
        fault_tolerant=get("fault_tolerant") in _TRUE,
        depend=get("depend", ""),
        stagein=clip(get("stagein", ""), _LONGEST_COMMENT),
        array_request=get("job_array_request", ""),
        resources=resources,
        neednodes=neednodes,
        walltime_used=parse_clock(get("resources_used.walltime")),
        walltime_left=parse_int(get("Walltime.Remaining")),
    )


def attributes_of(job: Job) -> list[tuple[str, str]]:
    """The reverse of `make_job`."""
    used = None if job.walltime_used is None else clock_text(job.walltime_used)
    values = {
        "Job_Id": job.id, "Job_Name": job.name, "Job_Owner": job.owner, "job_state": job.state,
        "substate": job.substate, "queue": job.queue, "Account_Name": job.account,
        "Hold_Types": job.holds, "comment": job.comment, "ctime": job.ctime, "mtime": job.mtime,
        "etime": job.etime, "start_time": job.start_time, "comp_time": job.comp_time,
        "Execution_Time": job.execution_time, "start_count": job.start_count or None,
        "exit_status": job.exit_status, "exec_host": job.exec_host, "Rerunable": job.rerunnable,
        "interactive": job.interactive or None, "fault_tolerant": job.fault_tolerant or None,
        "depend": job.depend, "stagein": job.stagein, "job_array_request": job.array_request,
        "resources_used.walltime": used, "Walltime.Remaining": job.walltime_left,
        "sched_hint": job.hint,
    }  # fmt: skip
    pairs = [(name, str(value)) for name, value in values.items() if value not in (None, "")]
    needed = () if job.neednodes is None else (("neednodes", job.neednodes),)
    return pairs + [(RESOURCE_PREFIX + name, value) for name, value in job.resources + needed]


@lru_cache(maxsize=4096)
def _resources(pairs: Resources) -> tuple[Resources, str | None]:
    """Parses a job's resource list. Cached, so that jobs with the same request share one copy."""
    given = {name.removeprefix(RESOURCE_PREFIX): value for name, value in pairs}
    neednodes = given.pop("neednodes", None)
    return tuple(sorted(given.items())), neednodes


@lru_cache(maxsize=4096)
def _epoch(text: str | None) -> int | None:
    """Parses a time: epoch seconds from XML, or local time with English names from qstat -f."""
    match = _LOCAL_TIME.fullmatch(text or "")
    if not match or match[1] not in _MONTHS:
        return parse_int(text)
    day, hour, minute, second, year = map(int, match.groups()[1:])
    return int(time.mktime((year, _MONTHS[match[1]], day, hour, minute, second, 0, 0, -1)))


def make_node(name: str, attributes: Attributes) -> Node:
    if not name or not attributes.get("state"):
        raise ReadError(f"the record of node '{clip(name, 60)}' has no name or state")
    report = attributes.get("status", "")
    # A health check's message can hold anything, "rectime=" included.
    message = _MESSAGE.search(report)
    report = _JOB_USAGE.sub("", _MESSAGE.sub("", report) if message else report)
    status = dict(_STATUS.findall(report))
    # A question mark means that pbs_mom could not tell, and a bracket is usage of another form.
    reported = None if set("?(") & set(status.get("jobs", "?")) else tuple(status["jobs"].split())
    text = message[1].strip() if message else ""
    return Node(
        name=name,
        state=attributes["state"],
        cores=parse_int(attributes.get("np")) or 0,
        gpus=parse_int(attributes.get("gpus")) or 0,
        memory=parse_size(status.get("physmem")),
        virtual_memory=parse_size(status.get("totmem")),
        reported_jobs=reported,
        features=frozenset(_words(attributes.get("properties", ""))),
        jobs=_cores_by_job(attributes.get("jobs", "")),
        note=clip(attributes.get("note", "")),
        power_state=attributes.get("power_state", ""),
        rectime=parse_int(status.get("rectime")),
        reports_fault=status.get("state") == "down" or text.startswith("ERROR"),
        message=clip(text),
        board_of=_host_of_board(name, status.get("uname", "")),
    )


def _host_of_board(name: str, uname: str) -> str:
    """Finds the host of a node that is a NUMA board.

    A host can be called compute-0-1, so only the node's own report shows that it is a board.
    """
    host, _, board = name.rpartition("-")
    reported = [*uname.lower().split(), "", ""][1].partition(".")[0]
    return host if board.isdecimal() and reported == host.lower().partition(".")[0] else ""


def _cores_by_job(slots: str) -> dict[str, int]:
    """Reads both `0/1.head, 1/1.head` and, from 5.x, `0,3-5/1.head`. Some join them with `+`."""
    cores: dict[str, int] = {}
    for ranges, job_id in _SLOTS.findall(slots):
        if is_job_id(job_id):
            for first, _, last in (part.partition("-") for part in ranges.split(",")):
                cores[job_id] = cores.get(job_id, 0) + int(last or first) - int(first) + 1
    return cores


def make_queue(name: str, attributes: Attributes) -> Queue:
    return Queue(
        name=name,
        routing=attributes.get("queue_type", "").lower().startswith("r"),
        enabled=attributes.get("enabled") in _TRUE,
        started=attributes.get("started") in _TRUE,
        destinations=_words(attributes.get("route_destinations", "")),
        hosts=_words(attributes.get("acl_hosts", "")),
        checks_hosts=attributes.get("acl_host_enable") in _TRUE,
        is_ghost=attributes.get("ghost_queue") in _TRUE,
        state_counts={
            s: int(n) for s, n in _STATE_COUNT.findall(attributes.get("state_count", ""))
        },
        limits=_limits(attributes),
    )


def make_server(name: str, attributes: Attributes) -> Server:
    log_events = parse_int(attributes.get("log_events"))
    return Server(
        name=name,
        version=attributes.get("pbs_version", ""),
        total_jobs=parse_int(attributes.get("total_jobs")),
        next_job_number=parse_int(attributes.get("next_job_number")) or 0,
        default_queue=attributes.get("default_queue", ""),
        node_check_rate=parse_int(attributes.get("node_check_rate")) or 600,
        scheduling=attributes.get("scheduling") in _TRUE,
        mom_job_sync=attributes.get("mom_job_sync") in _TRUE,
        max_slot_limit=parse_int(attributes.get("max_slot_limit")),
        logs_jobs=log_events is None or bool(log_events & _JOB_EVENTS),
        managers=_words(attributes.get("managers", "")),
        operators=_words(attributes.get("operators", "")),
        limits=_limits(attributes),
    )


def _limits(attributes: Attributes) -> Limits:
    def group(prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}

    return Limits(
        most=group("resources_max."),
        least=group("resources_min."),
        default=group("resources_default."),
        available=group("resources_available."),
        assigned=group("resources_assigned."),
        jobs={f"max_{k}": n for k, v in group("max_").items() if (n := parse_int(v)) is not None},
    )


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())
