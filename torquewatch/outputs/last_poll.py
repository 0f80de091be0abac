"""A poll in a few words."""

from collections import Counter
from collections.abc import Sequence

from torquewatch.cluster.selection import Selection
from torquewatch.diagnosis.rules import SEVERITIES
from torquewatch.journal.state import LastPoll
from torquewatch.plan.assess import Assessment
from torquewatch.plan.decision import Decision
from torquewatch.system.text import clip, counted

_MOST_LISTED = 20


def record_poll(assessment: Assessment, next_by: float, allow: tuple[str, ...]) -> LastPoll:
    """What `status` needs, so that it never has to read the cluster."""
    stuck, snapshot = sorted(assessment.stuck, key=_severity), assessment.snapshot
    for_a_person = [d for d in stuck if d.needs_a_person]
    waiting = [d for d in stuck if d.verdict == "wait"]
    critical = [
        d for d in stuck if d.finding.rule.file.severity == "critical" and assessment.is_due(d)
    ]
    counts = {
        "jobs": snapshot.size,
        "findings": len(stuck),
        "critical": len(critical),
        "for_a_person": len(for_a_person),
        "waiting": len(waiting),
    }
    return LastPoll(
        at=assessment.view.steady,
        next_by=next_by,
        by_daemon=True,
        allow=allow,
        summary=one_line(assessment),
        unknown=tuple(assessment.unknown),
        for_a_person=_described(for_a_person),
        waiting=_described(waiting),
        critical=_described(critical),
        counts={} if "jobs" in snapshot.failed else counts,
    )


def one_line(assessment: Assessment, selection: Selection | None = None) -> str:
    """With a selection, `assessment` has only the findings that are in it."""
    snapshot = assessment.snapshot
    if "jobs" in snapshot.failed:
        return "the cluster could not be read"
    seen = f"{counted(snapshot.size, 'job')}, {counted(len(snapshot.nodes), 'node')}"
    if snapshot.unread:
        seen += f", {len(snapshot.unread):,} of the jobs not read yet"
    if selection:
        seen += f"; only for {selection}"
    stuck = assessment.stuck
    notes = len(assessment.decisions) - len(stuck)
    mention = f", {counted(notes, 'note')}" if notes else ""
    if not stuck and snapshot.unread:
        return seen + mention
    if not stuck:
        partly = snapshot.failed or assessment.blocked or assessment.missed_jobs
        nothing = "no finding" if selection else "nothing stuck"
        return f"{seen}: {nothing}{' in what could be checked' if partly else ''}{mention}"
    verdicts: Counter[str] = Counter(decision.verdict for decision in stuck)
    words = {"repair": "to repair", "wait": "waiting", "tell": "for a person"}
    parts = ", ".join(
        f"{verdicts[verdict]:,} {text}" for verdict, text in words.items() if verdicts[verdict]
    )
    return f"{seen}: {counted(len(stuck), 'finding')} ({parts}){mention}"


def _described(decisions: Sequence[Decision]) -> tuple[str, ...]:
    """Says what each finding is, and then why it has its verdict."""
    lines = [
        f"{d.finding.subject}  {d.finding.rule.name}: {clip(d.finding.summary)}; {clip(d.reason)}"
        for d in decisions[:_MOST_LISTED]
    ]
    if len(decisions) > _MOST_LISTED:
        lines.append(f"and {len(decisions) - _MOST_LISTED:,} more; see `torquewatch report`")
    return tuple(lines)


def _severity(decision: Decision) -> int:
    return SEVERITIES.index(decision.finding.rule.file.severity)
