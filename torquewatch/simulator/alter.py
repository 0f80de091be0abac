"""The simulated qalter."""

import getopt

from torquewatch.cluster.ids import is_parent
from torquewatch.simulator import arrays
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal, is_operator
from torquewatch.simulator.requests import check_hold_rights, requested_job, start_time
from torquewatch.simulator.server import SimServer

_OPTIONS = {"-a": "Execution_Time", "-N": "Job_Name", "-h": "Hold_Types", "-r": "Rerunable"}
_WHILE_RUNNING = {"Job_Name", "Hold_Types", "Rerunable", "comment", "walltime", "neednodes"}


def qalter(server: SimServer, user: str, words: list[str]) -> str:
    pairs, ids = getopt.getopt(words, "W:a:l:N:h:r:t:")
    changes = _changes(pairs)
    if (job := server.find(ids[0])) and is_parent(job.id):  # whose it is, is checked only later
        tasks, _, limit = dict(pairs).get("-t", "").partition("%")
        if limit:
            arrays.set_slot_limit(server, job, int(limit))
        if tasks:
            for member in server.members(job):
                if member.index in arrays.indices(tasks):
                    modify(server, user, member, changes, in_array=True)
            return ""
        _modify_members(server, user, job, changes)
    modify(server, user, requested_job(server, user, "qalter", ids[0]), changes)
    return ""


def _changes(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The new values, by the name of the attribute or resource."""
    changes = {}
    for option, value in pairs:
        name, _, setting = value.partition("=")
        if option in _OPTIONS:
            changes[_OPTIONS[option]] = value
        elif option == "-W":
            if "=" in (setting := setting.partition(",")[0]):
                raise Refusal(2, "qalter: illegal -W value")
            changes[name] = setting.strip()
        elif option == "-l":
            changes |= dict(item.partition("=")[::2] for item in value.split(","))
    return changes


def _modify_members(server: SimServer, user: str, parent: SimJob, changes: dict[str, str]) -> None:
    """2.5 looks only at how the last member fared."""
    failed = False
    for member in server.members(parent):
        try:
            modify(server, user, member, changes, in_array=True)
            failed = failed and not server.old
        except Refusal:
            failed = True
    if failed:
        said = "At least one array element did not modify successfully"
        raise Refusal(156, f"qalter: Invalid request MSG={said} {parent.id}")


def modify(
    server: SimServer, user: str, job: SimJob, changes: dict[str, str], in_array: bool = False
) -> None:
    """Any change works the state out again, so a failed stage-in's substate 37 becomes 30."""
    if job.state in "RS" and not is_parent(job.id) and changes.keys() - _WHILE_RUNNING:
        raise Refusal(167, f"qalter: Cannot modify attribute while job running  {job.id}")
    if ("comment" in changes and not is_operator(user)) or (
        "neednodes" in changes and user != "root"
    ):
        said = "Cannot set attribute, read only or insufficient permission"
        raise Refusal(155, f"qalter: {said}  {job.id}")
    for name, value in changes.items():
        if name == "Hold_Types":
            holds = frozenset(value) - {"n"}
            check_hold_rights(user, "qalter", job, holds ^ job.holds)
            job.holds = holds
        else:
            _set(server, job, name, value)
    job.modified |= bool(changes) or server.old
    server.evaluate(job)
    server.log_request(job, "Job Modified", user)
    relayed = job.state in "RS" and job.slots and changes.keys() & job.resources.keys()
    if relayed and not in_array and not server.first_node(job).reachable:  # the change stays
        raise Refusal(224, f"qalter: Server could not connect to MOM {job.id}")


def _move_wait(server: SimServer, job: SimJob, moment: int) -> None:
    """2.5 leaves the timer in its place in the list, so those before it must end first.

    Among them is the hourly check of the accounting files.
    """
    if server.old and job.execution_time:
        others = (other.execution_time or 0 for other in server.jobs.values() if other is not job)
        hourly = server.now + 3600 - int(server.monotonic - server.up_since) % 3600
        before = [due for due in (*others, hourly) if due < job.execution_time]
        job.timer_stuck_until = max([job.timer_stuck_until, *before])
    job.execution_time = moment


def _set(server: SimServer, job: SimJob, name: str, value: str) -> None:
    if name == "comment":
        job.comment = value
    elif name == "stagein":
        job.stagein = value
    elif name == "Execution_Time":
        _move_wait(server, job, start_time(value))
    elif name == "Job_Name":
        job.name = value
    elif name == "Rerunable":
        job.rerunnable = value == "y"
    elif name == "neednodes":
        job.neednodes = value or None
    else:
        job.resources = job.resources | {name: value}
