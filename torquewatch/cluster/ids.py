"""Job ids: `12.head`, the array member `12[3].head` and the array parent `12[].head`."""

import re

ID_PATTERN = r"[0-9]{1,20}(?:\[[0-9]{0,10}\])?(?:\.[A-Za-z0-9_][A-Za-z0-9_.-]{0,254})?"
_JOB_ID = re.compile(ID_PATTERN)
_TASKS = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def is_job_id(text: str) -> bool:
    return _JOB_ID.fullmatch(text) is not None


def short_id(job_id: str) -> str:
    """The id without its server, which is how schedulers and dependencies agree on it."""
    return job_id.partition(".")[0]


def is_parent(job_id: str) -> bool:
    return "[]" in job_id


def is_member(job_id: str) -> bool:
    return "[" in job_id and "[]" not in job_id


def is_of_an_array(job_id: str) -> bool:
    """A member or a parent."""
    return "[" in job_id


def parent_of(job_id: str) -> str:
    """The array's parent, with the same server as the id given."""
    number, _, rest = job_id.partition("[")
    return f"{number}[]{rest.partition(']')[2]}"


def task_index(member: str) -> int:
    return int(member.partition("[")[2].partition("]")[0])


def task_count(array_request: str) -> int | None:
    """How many tasks `qsub -t 1,5-9%2` asks for, or None if that cannot be read."""
    parts = [_TASKS.fullmatch(part) for part in array_request.partition("%")[0].split(",")]
    if not all(parts):
        return None
    return sum(int(part[2] or part[1]) - int(part[1]) + 1 for part in parts if part)


def names_job(wanted: str, job_id: str) -> bool:
    """Whether an id that a person typed, with none or part of its server, means this job."""
    return f"{job_id}.".lower().startswith(f"{wanted}.".lower())


def covers(wanted: str, job_id: str) -> bool:
    """As `names_job`, and an array's id also means its members."""
    return names_job(wanted, job_id) or (is_member(job_id) and names_job(wanted, parent_of(job_id)))


def id_order(subject: str) -> tuple[int, str]:
    return len(short_id(subject)), subject
