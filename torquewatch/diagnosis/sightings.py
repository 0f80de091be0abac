"""Which findings are open, and for how long each has really lasted."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.scene import Scene
from torquewatch.journal.memory import Memory, Sighting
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
    scene: Scene, findings: Sequence[Finding], blocked: Collection[str]
) -> list[Event]:
    snapshot, sightings, events = scene.snapshot, scene.memory.sightings, []
    current = {finding.key: finding for finding in findings}
    for key in [key for key in sightings if key not in current]:
        seen = sightings[key]
        unread = is_job_id(seen.subject) and seen.subject not in snapshot.jobs
        if seen.rule not in blocked and not (unread and not snapshot.is_gone(seen.subject)):
            del sightings[key]
            events.append(Event(scene.now, "cleared", seen.rule, seen.subject, "no longer matches"))
    for key, finding in current.items():
        known, ctime = sightings.get(key), finding.job.ctime if finding.job else None
        if known is None or (known.ctime != ctime and None not in (known.ctime, ctime)):
            sightings[key] = Sighting(finding.rule.name, finding.subject, ctime, scene.steady)
            detail = {"evidence": finding.evidence}
            events.append(
                Event(
                    scene.now, "found", finding.rule.name, finding.subject, finding.summary, detail
                )
            )
        elif known.cause_remains:
            sightings[key] = replace(known, cause_gone_at=scene.steady)
        # A timestamp in the future cannot be counted from, but a new one still means a new fault.
        stamp = finding.value(finding.rule.file.since) or 0
        if stamp > scene.now + _CLOCK_SKEW and stamp != sightings[key].future_stamp:
            sightings[key] = replace(sightings[key], since=scene.steady, future_stamp=stamp)
    return events


def stuck_since(finding: Finding) -> float | None:
    """In steady time: the cluster's own timestamp, or else the start of the observation."""
    scene, file = finding.scene, finding.rule.file
    observing = scene.memory.observing
    stamp = None if observing and file.prefer_observation else finding.value(file.since)
    if stamp is not None and stamp <= scene.now + _CLOCK_SKEW:
        return scene.memory.steady(stamp)
    seen = scene.memory.sightings.get(finding.key)
    return seen.since if seen and observing else None


def lasted(finding: Finding, since: float | None) -> float | None:
    """The time stuck that counts towards a repair."""
    if since is None:
        return None
    scene = finding.scene
    seen = scene.memory.sightings.get(finding.key)
    start = max(since, scene.horizon(finding.rule.needs), seen.cause_gone_at if seen else 0)
    return max(0, scene.steady - start)
