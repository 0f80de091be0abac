"""Arrays on the simulated server: making members, slot limits, and the counts that go wrong."""

import copy
from typing import TYPE_CHECKING

from torquewatch.cluster.ids import parent_of
from torquewatch.simulator import dependencies
from torquewatch.simulator.records import SimArray, SimJob
from torquewatch.simulator.reply import Hang, Refusal

if TYPE_CHECKING:
    from torquewatch.simulator.server import SimServer

_IDLE_LIMIT = "300"


def indices(request: str) -> list[int]:
    return [
        index
        for first, _, last in (part.partition("-") for part in request.partition("%")[0].split(","))
        for index in range(int(first), int(last or first) + 1)
    ]


def parse(server: "SimServer", request: str, idle_limit: str | None) -> SimArray:
    """From the values of qsub's -t and -i."""
    ranges, _, asked = request.partition("%")
    most = server.settings.get("max_slot_limit")
    if asked and most and int(asked) > int(most):
        fault = "too large" if server.old else "invalid"
        said = f"Bad Job Array Request MSG=Requested slot limit {fault}, limit is {most}"
        raise Refusal(235, f"qsub: {said}" if server.old else f"qsub: submit error ({said})")
    limit = asked or most
    array = SimArray(
        ranges if server.old else request, indices(request), uncreated=indices(request)
    )
    array.slot_limit = int(limit) if limit else None
    array.on_disk = array.slot_limit, 0
    if server.major >= 6:
        array.idle_limit = int(idle_limit or server.settings.get("idle_slot_limit", _IDLE_LIMIT))
    return array


def queue_is_full(server: "SimServer", name: str, newcomers: int = 1) -> bool:
    most = server.queues[name].get("max_queuable")
    if most is None:
        return False
    jobs = (job for job in server.jobs.values() if job.queue == name and "[]" not in job.id)
    return sum(job.state != "C" for job in jobs) + newcomers > int(most)


def make_members(server: "SimServer", parent: SimJob) -> None:
    """The first batch. Only members of this batch are held for the slot limit."""
    array = parent.array
    if array is None or server.queues[parent.queue]["queue_type"].lower() != "execution":
        return
    while array.uncreated:
        _make_member(server, parent, array, first_batch=True)
        del array.uncreated[0]
        if array.idle_limit is not None and array.idle >= array.idle_limit:
            break
    for place, member in enumerate(server.members(parent)):
        over = array.slot_limit is not None and place >= array.slot_limit
        if over and _holds_for_slots(server):
            member.holds |= {"l"}
        server.change(member)


def _holds_for_slots(server: "SimServer") -> bool:
    return server.settings.get("moab_array_compatible", "True") == "True"


def _make_member(server: "SimServer", parent: SimJob, array: SimArray, first_batch: bool) -> bool:
    index = array.uncreated[0]
    if index in array.unlisted or parent.id.replace("[]", f"[{index}]") in server.jobs:
        return True
    if server.major >= 6 and queue_is_full(server, parent.queue):
        array.unlisted.append(index)
        return False
    _enqueue(server, parent, index, first_batch)
    array.idle, array.created = array.idle + 1, array.created + 1
    return True


def _enqueue(server: "SimServer", parent: SimJob, index: int, first_batch: bool) -> None:
    member = copy.copy(parent)
    member.id, member.after = parent.id.replace("[]", f"[{index}]"), [*parent.after]
    member.before, member.modified, member.name = [], True, f"{parent.name}-{index}"
    member.state, member.substate = "H", 20
    server.jobs[member.id] = member
    if not first_batch:
        member.state = "T"
        server.evaluate(member)
        member.etime = parent.etime or member.etime
    dependencies.register(server, member)


def _make_next_member(server: "SimServer", job: SimJob, array: SimArray) -> None:
    """One try for each member that leaves the idle ones. A failed try is never made up for."""
    array.idle -= 1
    parent = server.jobs.get(parent_of(job.id))
    wanted = array.uncreated and array.idle_limit is not None and array.idle < array.idle_limit
    if parent and wanted and _make_member(server, parent, array, first_batch=False):
        del array.uncreated[0]


def count_start(server: "SimServer", job: SimJob) -> None:
    """Counted before the start is tried, and not taken back if the start or its stage-in fails."""
    if (array := job.array) is None:
        return
    if array.slot_limit is not None and array.running >= array.slot_limit:
        said = (
            f"Invalid request MSG=Cannot run job. Array slot limit is {array.slot_limit} "
            f"and there are already {array.running} jobs running\n"
        )
        raise Refusal(15004, said)
    if server.old or array.running < len(array.indices):
        array.running += 1
    _make_next_member(server, job, array)
    _after_counting(server, job, array)


def count_rerun(server: "SimServer", job: SimJob) -> None:
    if job.array and not server.old:
        job.array.running = max(0, job.array.running - 1)
        job.array.idle += 1
        _after_counting(server, job, job.array)


def count_end(server: "SimServer", job: SimJob, state: str, status: int) -> None:
    """`state` is the one that the member was in."""
    if (array := job.array) is None:
        return
    if state in "RS":
        array.running = max(0, array.running - 1)
    elif state in "QHW":
        array.failed += state != "W" and server.major >= 6
        _make_next_member(server, job, array)
    array.done += 1
    array.succeeded, array.failed = array.succeeded + (status == 0), array.failed + (status != 0)
    if "l" not in job.holds if server.old else array.running < (array.slot_limit or 0):
        free_a_slot(server, job)
    _after_counting(server, job, array)


def _after_counting(server: "SimServer", job: SimJob, array: SimArray) -> None:
    array.on_disk = array.slot_limit, array.running
    if parent := server.jobs.get(parent_of(job.id)):
        dependencies.settle_array(server, parent)


def free_a_slot(server: "SimServer", job: SimJob) -> None:
    """Lifts the slot hold of the first other member that has one."""
    for member in server.members(job):
        if "l" in member.holds and member is not job:
            member.holds -= {"l"}
            server.evaluate(member, even_if_running=server.old)
            return


def count_removal(server: "SimServer", job: SimJob) -> None:
    if array := job.array:
        array.purged, array.on_disk = array.purged + 1, (array.slot_limit, array.running)
        if array.purged == len(array.indices):
            server.jobs.pop(parent_of(job.id), None)


def set_slot_limit(server: "SimServer", parent: SimJob, limit: int) -> None:
    """qalter -t %N. From 6.1 it also moves slot holds, counting no limit as a limit of -1."""
    if (array := parent.array) is None:
        return
    more = limit - (-1 if array.slot_limit is None else array.slot_limit)
    array.slot_limit = limit
    for member in _members_seen(server, parent, array) if server.major >= 6 else []:
        if more > 0 and "l" in member.holds:
            member.holds, more = member.holds - {"l"}, more - 1
        elif more < 0 and "l" not in member.holds:
            member.holds, more = member.holds | {"l"}, more + 1


def _members_seen(server: "SimServer", job: SimJob, array: SimArray) -> list[SimJob]:
    """TORQUE's loops stop at the number of members, so they miss the last one of `-t 1-N`."""
    return [member for member in server.members(job) if (member.index or 0) < len(array.indices)]


def check_slot_limit(server: "SimServer", job: SimJob) -> None:
    """What 6.1 does on every qrls of a member: it recounts the running ones, and may never end.

    This follows check_array_slot_limits and update_slot_values, with their faults.
    """
    array = job.array
    if array is None or array.slot_limit is None or server.major < 6:
        return
    running, queued, candidates = int(job.state in "RS"), int(job.state == "Q"), 0
    for member in _members_seen(server, job, array) if running < array.running else []:
        if member is job:
            continue
        if member.state in "RS":
            return  # that one member is counted again and again, until the counts agree
        if member.state == "Q":
            queued += 1
        elif "l" in member.holds and candidates < array.running:
            candidates += 1
    if running == array.running:
        return
    array.running, free = running, array.slot_limit - running - queued
    if free > 0 and "l" in job.holds:
        job.holds, free = job.holds - {"l"}, free - 1
    # It means to walk the candidates, but stays on the first member with such a low index.
    stuck_on = next((m for m in server.members(job) if (m.index or 0) < candidates), None)
    if free > 0 and stuck_on:
        if free > ("l" in stuck_on.holds):
            raise Hang
        stuck_on.holds -= {"l"}


def show_progress(server: "SimServer", parent: SimJob) -> None:
    """Each listing works a parent's state out, and saves the parent."""
    if server.old:
        states = {member.state.replace("S", "R") for member in server.members(parent)} & set("RQHC")
        state = "R" if "R" in states else states.pop() if len(states) == 1 else "Q"
        server.set_state(parent, state, parent.substate)
    elif array := parent.array:
        ended = array.succeeded + array.failed
        over = ended and ended >= len(array.indices)
        server.set_state(parent, "R" if array.running else "C" if over else "Q", parent.substate)


def recover(server: "SimServer", parent: SimJob) -> None:
    """After a restart, an array gains the members that a full queue refused. With none it goes."""
    if (array := parent.array) is None or server.old:
        return
    while array.unlisted:
        _enqueue(server, parent, array.unlisted.pop(0), first_batch=False)
    if array.created and not any(server.members(parent)):
        del server.jobs[parent.id]
    elif array.uncreated and array.created < (array.idle_limit or 0):
        make_members(server, parent)
