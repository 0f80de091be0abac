"""The table of `qstat -s`, as a cheap way to choose which jobs to read.

Users can forge its lines, so no repair rests on it: at worst a job is read in vain.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from torquewatch.cluster.job import Job
from torquewatch.cluster.units import parse_clock

_ROW = re.compile(r"^(\d{1,20}(?:\[\])?)\S* +(\S+ +\S+) (.*)(?:\n   (.*))?", re.MULTILINE)
_NUMBERS = re.compile(r"\d+")


@dataclass(frozen=True)
class Survey:
    """What qstat's table shows of the whole queue. All ids are short."""

    parents: dict[str, Job] = field(default_factory=dict)  # only state, owner and queue
    overrunning: list[str] = field(default_factory=list)
    alike: list[list[str]] = field(default_factory=list)  # queued: same user, request, comment


def parse_survey(text: str) -> Survey:
    parents, overrunning = {}, []
    alike = defaultdict(list)
    for job_id, user_and_queue, rest, comment in _ROW.findall(text):
        columns = rest.split()
        if len(columns) < 6:
            continue
        if job_id[-1] == "]":
            owner, queue = user_and_queue.split()
            parents[job_id] = Job(job_id, columns[-2][:1], owner=owner, queue=queue)
        elif columns[-2] == "Q":
            remark = comment if len(comment) < 6 else _NUMBERS.sub("", comment)
            alike[user_and_queue, remark, *columns[-6:-2]].append(job_id)
        elif columns[-2] == "R":
            limit, elapsed = parse_clock(columns[-3]), parse_clock(columns[-1])
            if limit and elapsed and elapsed > limit:
                overrunning.append(job_id)
    return Survey(parents, overrunning, list(alike.values()))
