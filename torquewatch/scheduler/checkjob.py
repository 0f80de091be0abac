"""What checkjob, showstart and showres say of why a job waits. Maui and Moab word it alike.

A job's account is printed raw, so its owner can add lines. No repair rests on any of this.
"""

import re
from collections import defaultdict

from msgspec.structs import replace

from torquewatch.cluster.schedule import Message, Reservation, ScheduledJob
from torquewatch.cluster.units import parse_clock
from torquewatch.system.text import clip

_BLOCKED = re.compile(
    r"^(?:cannot select job \S+ for partition \S+ \(|BLOCK MSG: +|job cannot run +\()(.*)", re.M
)
_CANNOT_RUN = re.compile(
    r"^(?:NOTE: +)?job (?:req )?cannot run in (?:any )?partition[^(\n]*\((.*)", re.M
)
_FEATURES = re.compile(r"^Opsys: .* Features: (\S+)", re.MULTILINE)
_PREEMPTIBLE = re.compile(r"^Flags: .*PREEMPTEE", re.MULTILINE)
_REJECTED = re.compile(r"^(\S+) +rejected ?: +(\w+)", re.MULTILINE)
_ONLY_HELD = (
    "job hold active",
    "job has hold in place",
    "non-idle state",
    "state, ",
    "expected state",
)
_OWN_RESERVATION = re.compile(r"^Reservation '[^'\n]*' +\( *(-?[\d:]+) +->", re.MULTILINE)
_START = re.compile(r"^(?:Earliest|Estimated \w+ based) start in +(-?[\d:]+)", re.MULTILINE)
_RESERVATION = re.compile(
    r"^(\S+) +(\w+) +\S +(-?[\d:]+|-?INFINITY) +([\d:]+|INFINITY) +\S+ +(\d{1,7})/",
    re.MULTILINE,
)

_HEADING = re.compile(r"^(?:checking )?job (\d\S*|\w+\.\d\S*)(?: +\(RM job '([^']*)'\))? *$", re.M)
_USER = re.compile(r"^Creds: +user:(\S+)", re.MULTILINE)
_STATE = re.compile(r"^State: +(\w+)", re.MULTILINE)
_HOLDS = re.compile(r"^(?:Holds: +|BLOCK MSG: job hold active - )(.*)", re.MULTILINE)
_REASON = re.compile(r"^Holds: .*?(?:hold reason: +|:)(\w+)", re.MULTILINE)
_DETAIL = re.compile(
    r"^(?:job is deferred\. +Reason: +\w+ +\(|Messages: +)(.*(?:\n(?!Holds:|PE:).+)*)", re.M
)
_MESSAGE = re.compile(r"^Message\[\d+\] +(.*)", re.MULTILINE)
LOOKS_LIKE_CHECKJOB = re.compile(
    r"^(?:checking job |Creds: |Holds: |BLOCK MSG: |Message\[\d)", re.M
)


def _moment(offset: str, now: float) -> float | None:
    """From a time such as `-00:05:14` or `1:12:00:00`, which counts from now."""
    seconds = parse_clock(offset.lstrip("-"))
    return None if seconds is None else now + (-seconds if offset[0] == "-" else seconds)


def _unbracketed(text: str) -> str:
    """Drops the bracket that closes one which came before the text."""
    text = text.partition(" (recorded at")[0].strip()
    return clip(text[:-1] if text.count(")") > text.count("(") else text)


def features_in(checkjob: str) -> tuple[str, ...]:
    """The features that the job's first group of nodes needs."""
    line = _FEATURES.search(checkjob)
    return tuple(n for n in re.findall(r"\w[\w.-]*", line[1]) if n != "NONE") if line else ()


def with_obstacles(job: ScheduledJob, checkjob: str, now: float) -> ScheduledJob:
    """Adds what keeps the job from starting, other than holds."""
    if not checkjob:
        return job
    blocked = [text for text in _BLOCKED.findall(checkjob) if not text.startswith(_ONLY_HELD)]
    rejections = defaultdict(list)
    for node, reason in dict(_REJECTED.findall(checkjob)).items():
        rejections[reason].append(node)
    cannot_run, reserved = _CANNOT_RUN.findall(checkjob), _OWN_RESERVATION.findall(checkjob)
    can_run = "\njob can run in partition" in checkjob
    return replace(
        job,
        block_reason=_unbracketed(blocked[-1]) if blocked else job.block_reason,
        rejections={} if can_run else {reason: tuple(n) for reason, n in rejections.items()},
        wanted_features=features_in(checkjob),
        preemptible=bool(_PREEMPTIBLE.search(checkjob)),
        cannot_run=_unbracketed(cannot_run[-1]) if cannot_run and not can_run else "",
        starts_at=_moment(reserved[-1], now) if reserved else None,
    )


def with_showstart(job: ScheduledJob, showstart: str, now: float) -> ScheduledJob:
    """Maui answers "at once" for a job that it holds or blocks, so that is no estimate."""
    found = _START.search(showstart)
    if not found or job.section != "eligible" or job.starts_at:
        return job
    return replace(job, starts_at=_moment(found[1], now))


def parse_showres(text: str, now: float) -> tuple[Reservation, ...] | None:
    """Leaves out those of running jobs. None if this is no whole list."""
    if not re.search(r"^\d+ reservations? located", text, re.MULTILINE):
        return None
    found = (
        Reservation(name, kind == "Job", _moment(start, now) or 0, _moment(end, now), int(nodes))
        for name, kind, start, end, nodes in _RESERVATION.findall(text)
        if start != "INFINITY"
    )
    return tuple(each for each in found if not each.for_a_job or each.start > now)


def parse_pasted(text: str, now: float) -> ScheduledJob:
    """One job, from all or part of its checkjob. An excerpt may not give its id."""
    heading, user, state = _HEADING.search(text), _USER.search(text), _STATE.search(text)
    named = " ".join(line.partition("(")[0] for line in _HOLDS.findall(text)).lower()
    holds = frozenset(re.findall("batch|defer|user|system(?!limits)", named))
    reason, detail = _REASON.search(text), _DETAIL.search(text)
    messages = tuple(Message(clip(line.strip())) for line in _MESSAGE.findall(text))
    job = ScheduledJob(
        id=heading[1] if heading else "JOB",
        state=state[1] if state else "Idle",
        holds=holds,
        hold_reason=reason[1] if reason else "",
        detail=_unbracketed(" ".join(detail[1].split())) if detail else "",
        messages=messages,
        user=user[1] if user else "",
        examined_at=now,
    )
    job = with_obstacles(
        replace(job, detail=job.detail or "".join(m.text for m in messages[-1:])), text, now
    )
    if job.state in ("Running", "Starting", "Suspended"):
        return replace(job, section="active")
    return replace(job, section="blocked" if holds or job.block_reason else "eligible")
