"""A poll in a few words."""

from collections import Counter

from torquewatch.plan.assess import Assessment
from torquewatch.system.text import clip, counted

_MOST_LISTED = 20


def one_line(assessment: Assessment) -> str:
    snapshot = assessment.snapshot
    if "jobs" in snapshot.failed:
        return "the cluster could not be read"
    seen = f"{counted(snapshot.size, 'job')}, {counted(len(snapshot.nodes), 'node')}"
    if snapshot.unread:
        seen += f", {len(snapshot.unread):,} of the jobs not read yet"
    stuck = assessment.stuck
    notes = len(assessment.decisions) - len(stuck)
    mention = f", {counted(notes, 'note')}" if notes else ""
    if not stuck and snapshot.unread:
        return seen + mention
    if not stuck:
        partly = snapshot.failed or assessment.blocked or assessment.missed_jobs
        return f"{seen}: nothing stuck{' in what could be checked' if partly else ''}{mention}"
    verdicts: Counter[str] = Counter(decision.verdict for decision in stuck)
    words = {"repair": "to repair", "wait": "waiting", "tell": "for a person"}
    parts = ", ".join(
        f"{verdicts[verdict]:,} {text}" for verdict, text in words.items() if verdicts[verdict]
    )
    return f"{seen}: {counted(len(stuck), 'finding')} ({parts}){mention}"


def for_a_person(assessment: Assessment) -> tuple[str, ...]:
    waiting = [decision for decision in assessment.decisions if decision.needs_a_person]
    lines = [
        clip(f"{d.finding.subject}  {d.finding.rule.name}: {d.reason}")
        for d in waiting[:_MOST_LISTED]
    ]
    if len(waiting) > _MOST_LISTED:
        lines.append(f"and {len(waiting) - _MOST_LISTED:,} more; see `torquewatch report`")
    return tuple(lines)
