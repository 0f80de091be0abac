"""The text form of showq, which Moab and Maui share, and their showconfig."""

import re

from torquewatch.cluster.schedule import Policy, ScheduledJob, SchedulerKind
from torquewatch.cluster.units import parse_clock, parse_int
from torquewatch.system.errors import CutOffError
from torquewatch.system.text import counted

_SECTIONS = {"idle": "eligible"}
_LINE = re.compile(
    r"^(?:(active|idle|eligible|blocked|completed) jobs-{3,}"
    r"|(\S+?)[*+_/-]? +\S+ +([A-Za-z]+) +\d+ +(?:-?\d|INFINITY))",
    re.MULTILINE | re.IGNORECASE,
)
_HEADING = re.compile(r"^(active|idle|eligible|blocked) jobs-{3,}", re.MULTILINE | re.IGNORECASE)
_TOTAL = re.compile(r"^Total jobs?: +(\d{1,12})", re.MULTILINE | re.IGNORECASE)
_TRUNCATED = re.compile(r"^ *(?:NOTE|ALERT|WARNING):.*truncated", re.MULTILINE | re.IGNORECASE)
_XML_SECTION = re.compile(r'<queue\b[^<>]*\boption="(\w+)"')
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


def why_incomplete(text: str, parsed: int) -> str:
    """Why jobs may be missing from this showq. Its total counts only the jobs that it shows."""
    if _TRUNCATED.search(text):
        return f"showq cut its list off after {counted(parsed, 'job')}"
    total = _TOTAL.search(text)
    if total and int(total[1]) > parsed:
        return f"showq counts {counted(int(total[1]), 'job')}, but only {parsed:,} could be read"
    return _missing_sections(_HEADING.findall(text))


def why_xml_incomplete(text: str) -> str:
    return _missing_sections(_XML_SECTION.findall(text))


def _missing_sections(headings: list[str]) -> str:
    found = {_SECTIONS.get(heading.lower(), heading.lower()) for heading in headings}
    missing = [section for section in ("active", "eligible", "blocked") if section not in found]
    return f"showq has no list of {' or '.join(missing)} jobs" if missing else ""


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
