"""Reading single jobs and arrays into a snapshot."""

from collections.abc import Iterable
from dataclasses import replace

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import STATES
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.reading.tracker import too_many_for_parents
from torquewatch.torque.reader import Reader


def _spelled(snapshot: Snapshot, job_id: str) -> str:
    """The id as the server most likely has it. It takes the server longer to find any other."""
    if "." in job_id:
        return job_id
    known = snapshot.jobs.with_short_id(job_id)
    usual = next(iter(snapshot.jobs.suffixes), f".{snapshot.server.name}".rstrip("."))
    return known.id if known else job_id + usual


def with_jobs(reader: Reader, snapshot: Snapshot, ids: Iterable[str]) -> Snapshot:
    """Reads these plain jobs and members, in this order."""
    ids = [_spelled(snapshot, i) if reader.wants_full_ids else i for i in dict.fromkeys(ids)]
    return snapshot.with_jobs(ids, reader.jobs(ids)) if ids else snapshot


def with_targets(reader: Reader, snapshot: Snapshot, targets: Iterable[str]) -> Snapshot:
    """Reads the jobs that others wait for. Of an array, it only finds out whether it exists."""
    targets = [*dict.fromkeys(targets)]
    for parent in filter(is_parent, targets):
        if _members(reader, snapshot, parent) is None:
            snapshot = snapshot.with_jobs([parent], {})
        elif snapshot.is_gone(parent):
            unread = {**snapshot.unread, _spelled(snapshot, parent): "Q"}
            snapshot = replace(snapshot, unread=unread, gone=snapshot.gone - {parent})
    return with_jobs(reader, snapshot, (i for i in targets if not is_parent(i)))


def with_array(reader: Reader, snapshot: Snapshot, parent: str) -> Snapshot:
    """Reads an array's parent, and the state of each member."""
    before, members = snapshot.members(parent, STATES), _members(reader, snapshot, parent)
    if members is None:
        return snapshot.with_jobs([parent, *before], {})
    plain = snapshot.server.total_jobs if snapshot.one_job_only else snapshot.jobs.count_plain()
    if (plain or 0) <= reader.most_listed:
        wanted = {i: job for i, job in reader.parents().items() if short_id(i) == short_id(parent)}
        snapshot = snapshot.with_jobs([parent], wanted)
    else:
        unknown = {**snapshot.unknown, "arrays": too_many_for_parents(reader)}
        snapshot = replace(snapshot, unknown=unknown)
    snapshot = snapshot.with_jobs((i for i in before if short_id(i) not in members), {})
    changed = [
        i for i, state in members.items() if (j := snapshot.find(i)) is None or j.state != state
    ]
    # One member in each state shows what the array's members are like.
    due = [*changed[: reader.most_read_again], *{members[i]: i for i in changed}.values()]
    outdated = {_spelled(snapshot, short): members[short] for short in changed}
    jobs, unread = snapshot.jobs.updated({}, outdated), {**snapshot.unread, **outdated}
    return with_jobs(reader, replace(snapshot, jobs=jobs, unread=unread), due)


def _members(reader: Reader, snapshot: Snapshot, parent: str) -> dict[str, str] | None:
    return reader.members(_spelled(snapshot, parent) if reader.wants_full_ids else parent)
