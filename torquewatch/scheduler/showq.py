"""The text form of showq, which Moab and Maui share, and their showconfig."""

import re

from torquewatch.cluster.schedule import Policy, ScheduledJob, SchedulerKind
from torquewatch.cluster.units import parse_clock, parse_int
from torquewatch.errors import CutOffError

_SECTIONS = {"idle": "eligible"}
_LINE = re.compile(
    r"^(?:(active|idle|eligible|blocked|completed) jobs-{3,}"
    r"|(\S+?)[*+_/-]? +\S+ +([A-Za-z]+) +\d+ +(?:-?\d|INFINITY))",
    re.MULTILINE | re.IGNORECASE,
)
_TOTAL = re.compile(r"^Total jobs?: +\d+", re.MULTILINE | re.IGNORECASE)
_PAUSED = re.compile(r"^(?:NOTE|ALERT|WARNING):.*schedul.*(?:paused|stopped)", re.M | re.I)
_SETTING = re.compile(r"^([A-Z]+)(?:\[0\])? +(\S+)", re.MULTILINE)

HOLD_OF_STATE = {
    "BatchHold": frozenset({"batch"}),
    "Deferred": frozenset({"defer"}),
    "SystemHold": frozenset({"system"}),
    "UserHold": frozenset({"user"}),
}


def parse_showq(text: str) -> dict[str, ScheduledJob]:
    if not _TOTAL.search(text):
        raise CutOffError("showq printed no closing total, so its list may be cut off")
    jobs: dict[str, ScheduledJob] = {}
    section = "blocked"
    for heading, job_id, state in _LINE.findall(text):
        if heading:
            section = _SECTIONS.get(heading.lower(), heading.lower())
        else:
            holds = HOLD_OF_STATE.get(state, frozenset())
            jobs[job_id] = ScheduledJob(job_id, state, section, holds, priority=-len(jobs))
    return jobs


def says_paused(text: str) -> bool:
    return _PAUSED.search(text) is not None


def parse_policy(kind: SchedulerKind, showconfig: str) -> Policy:
    settings = dict(_SETTING.findall(showconfig))
    return Policy(
        kind=kind,
        exact_nodes="EXACTNODE" in settings.get("JOBNODEMATCHPOLICY", ""),
        ids_are_patterns=settings.get("USEJOBREGEX", "FALSE").upper() != "FALSE",
        defer_time=parse_clock(settings.get("DEFERTIME")) or 0,
        defer_count=parse_int(settings.get("DEFERCOUNT")) or 0,
        on_node_failure=settings.get("JOBACTIONONNODEFAILURE", "").strip("-").upper(),
    )
