"""Maui: showq for every job, and checkjob for a bounded number of the held ones."""

import re

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.cluster.schedule import Schedule, ScheduledJob
from torquewatch.cluster.units import parse_int
from torquewatch.errors import CutOffError
from torquewatch.process import Commands
from torquewatch.scheduler.showq import parse_showq
from torquewatch.text import clip

CHECKJOBS_PER_POLL = 40
_JOB_TABLE = 4000  # Maui is built with room for 4,096 jobs, and ignores any more

_HOLDS = re.compile(r"^Holds: +([A-Za-z ]*?) *(?:\(hold reason: +(\w+)\))? *$", re.MULTILINE)
_DETAIL = re.compile(r"^(?:job is deferred\.  Reason: +\w+ +\(|Messages: +)(.*)", re.MULTILINE)
_START_COUNT = re.compile(r"^Bypass: \d+ +StartCount: (\d+)", re.MULTILINE)
_QUEUE_TIME = re.compile(r"^SystemQueueTime: +(.*)", re.MULTILINE)


def with_checkjob(job: ScheduledJob, text: str, now: float) -> ScheduledJob:
    if "\nPE: " not in text:
        raise CutOffError(f"checkjob {job.id} printed only part of its output")
    lines = (_HOLDS, _START_COUNT, _QUEUE_TIME)
    holds, counts, queue_times = found = [pattern.findall(text) for pattern in lines]
    # A job's account is printed raw, so a repeated line is its owner's work.
    if not holds or any(len(repeats) > 1 for repeats in found):
        return replace(job, examined_at=now)
    detail = _DETAIL.search(text)
    start_count = parse_int(counts[0]) if counts else 0
    return replace(
        job,
        holds=frozenset(holds[0][0].lower().split()),
        hold_reason=holds[0][1],
        detail=clip(detail[1].removesuffix(")")) if detail else "",
        start_count=start_count or 0,
        defer_stamp=f"{start_count} {''.join(queue_times)}",
        examined_at=now,
    )


def make_schedule(jobs: dict[str, ScheduledJob]) -> Schedule:
    return Schedule(jobs, at_capacity=len(jobs) >= _JOB_TABLE)


def release_command(job: ScheduledJob) -> list[str]:
    """releasehold anchors its argument, but reads it as a regular expression."""
    return ["releasehold", "-b", re.escape(job.id)]


class Maui:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._examined: dict[str, ScheduledJob] = {}

    def read(self, now: float, only: str | None = None) -> Schedule:
        jobs = parse_showq(self._commands.read("showq"))
        held = {name: job for name, job in jobs.items() if job.scheduler_holds and is_job_id(name)}
        known = self._examined
        moved_on = {
            name for name in known if name in held and held[name].state != known[name].state
        }
        self._examined = {n: job for n, job in known.items() if n in held and n not in moved_on}

        def urgency(name: str) -> tuple[bool, float]:
            examined = self._examined.get(name)
            return name not in moved_on, (examined.examined_at or 0) if examined else 0

        due = sorted(held, key=urgency)[:CHECKJOBS_PER_POLL] if only is None else {only} & {*held}
        for name in due:
            result = self._commands.run("checkjob", "-v", name)
            if b"cannot locate job" in result.stderr + result.stdout[:200]:
                del jobs[name]
                self._examined.pop(name, None)
            else:
                self._examined[name] = with_checkjob(held[name], result.text(), now)
        return make_schedule(jobs | self._examined)
