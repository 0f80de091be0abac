"""Which findings are open, and for how long each has really lasted."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Memory, OpenFinding
from torquewatch.journal.store import Event

_CLOCK_SKEW = 60


def break_observation(memory: Memory) -> None:
    """After a time without polls, nothing is known to have lasted through it."""
    now = memory.timeline.steady
    memory.sightings = {
        key: replace(seen, since=now, waiting_since=0) for key, seen in memory.sightings.items()
    }
    reports = ("rectime ", "report ", "rhythm ")
    memory.marks = {key: at for key, at in memory.marks.items() if not key.startswith(reports)}


def update_sightings(
    view: ClusterView, findings: Sequence[Finding], blocked: Collection[str]
) -> list[Event]:
    snapshot, sightings, events = view.snapshot, view.memory.sightings, []
    current = {finding.key: finding for finding in findings}
    for key in [key for key in sightings if key not in current]:
        seen = sightings[key]
        unread = is_job_id(seen.subject) and seen.subject not in snapshot.jobs
        if seen.rule not in blocked and not (unread and not snapshot.is_gone(seen.subject)):
            del sightings[key]
            events.append(Event(view.now, "cleared", seen.rule, seen.subject, "no longer matches"))
    for key, finding in current.items():
        known, ctime = sightings.get(key), finding.job.ctime if finding.job else None
        if known is None or (known.ctime != ctime and None not in (known.ctime, ctime)):
            sightings[key] = OpenFinding(finding.rule.name, finding.subject, ctime, view.steady)
            detail = {"evidence": finding.evidence}
            events.append(
                Event(
                    view.now, "found", finding.rule.name, finding.subject, finding.summary, detail
                )
            )
        elif known.cause_remains:
            sightings[key] = replace(known, cause_gone_at=view.steady)
        # A timestamp in the future cannot be counted from, but a new one still means a new fault.
        stamp = finding.value(finding.rule.file.since) or 0
        if stamp > view.now + _CLOCK_SKEW and stamp != sightings[key].future_stamp:
            sightings[key] = replace(sightings[key], since=view.steady, future_stamp=stamp)
    return events


def stuck_since(finding: Finding) -> float | None:
    """In steady time: the cluster's own timestamp, or else the start of the observation."""
    view, file = finding.view, finding.rule.file
    observing = view.memory.observing
    stamp = None if observing and file.prefer_observation else finding.value(file.since)
    if stamp is not None and stamp <= view.now + _CLOCK_SKEW:
        return view.memory.steady(stamp)
    seen = view.memory.sightings.get(finding.key)
    return seen.since if seen and observing else None


def lasted(finding: Finding, since: float | None) -> float | None:
    """The time stuck that counts towards a repair."""
    if since is None:
        return None
    view = finding.view
    seen = view.memory.sightings.get(finding.key)
    start = max(since, view.horizon(finding.rule.needs), seen.cause_gone_at if seen else 0)
    return max(0, view.steady - start)
