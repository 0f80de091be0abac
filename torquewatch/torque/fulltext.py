"""The `name = value` listings: qstat -f, qstat -Q -f, qstat -B -f and pbsnodes -a."""

import re
from collections.abc import Iterator

from torquewatch.cluster.ids import ID_PATTERN
from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.server import Queue, Server
from torquewatch.system.errors import CutOffError, ReadError
from torquewatch.system.text import clip
from torquewatch.torque.records import (
    JOB_ATTRIBUTES,
    make_job,
    make_node,
    make_queue,
    make_server,
)

_VALUE = r" = (.*(?:\n\t.*)*)"  # a long value is folded with a newline and a tab
_ANY_ATTRIBUTE = re.compile(r"\n {4,5}([\w.]+)" + _VALUE)
_JOB_ATTRIBUTE = re.compile(
    rf"\n    (Resource_List\.\w+|{'|'.join(map(re.escape, JOB_ATTRIBUTES))}){_VALUE}"
)
_JOB_HEADING = re.compile(rf"\nJob Id: ({ID_PATTERN}) *(?=\n)")
_QUEUE_HEADING = re.compile(r"\nQueue: (\S+)")
_SERVER_HEADING = re.compile(r"\nServer: (\S+)")
_NODE_HEADING = re.compile(r"\n(\S+)(?=\n +state = )")


def parse_jobs(text: str) -> tuple[dict[str, Job], set[str]]:
    """The jobs, and the ids whose records a user may have forged.

    qstat prints users' newlines raw. A forged record or attribute shows as a repeat, or leaves
    the forger's own record without the attributes that follow.
    """
    jobs: dict[str, Job] = {}
    doubtful = set()
    for job_id, pairs in _records(text, _JOB_HEADING, _JOB_ATTRIBUTE, "qstat -f"):
        attributes = dict(pairs)
        whole = "Job_Owner" in attributes and "ctime" in attributes
        if job_id in jobs or len(attributes) < len(pairs) or not whole:
            doubtful.add(job_id)
        try:
            jobs[job_id] = make_job(job_id, attributes)
        except ReadError:
            jobs[job_id] = Job(job_id, "?")
            doubtful.add(job_id)
    return jobs, doubtful


def parse_nodes(text: str) -> dict[str, Node]:
    records = _records(text, _NODE_HEADING, _ANY_ATTRIBUTE, "pbsnodes -a")
    return {name: make_node(name, dict(pairs)) for name, pairs in records}


def parse_queues(text: str) -> dict[str, Queue]:
    records = _records(text, _QUEUE_HEADING, _ANY_ATTRIBUTE, "qstat -Q -f")
    return {name: make_queue(name, dict(pairs)) for name, pairs in records}


def parse_server(text: str) -> Server:
    for name, pairs in _records(text, _SERVER_HEADING, _ANY_ATTRIBUTE, "qstat -B -f"):
        return make_server(name, dict(pairs))
    raise CutOffError("qstat -B -f printed nothing")


def _records(
    text: str, heading: re.Pattern[str], attribute: re.Pattern[str], command: str
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    # Only the first line needs the newline that every pattern starts with; a copy of the
    # whole text would double the memory that a large listing takes.
    first = heading.match("\n" + text[:1000])
    starts = [(first[1], 0, first.end() - 1)] if first else []
    starts += [(match[1], *match.span()) for match in heading.finditer(text)]
    if not starts:
        if text.strip():
            raise ReadError(f"this is not the output of {command}: {clip(text.strip(), 80)}")
        return
    ends = [start for _, start, _ in starts[1:]] + [len(text)]
    for (name, _, begin), end in zip(starts, ends, strict=True):
        pairs = attribute.findall(text, begin, end)
        yield name, [(k, v.replace("\n\t", "")) if "\n" in v else (k, v) for k, v in pairs]
