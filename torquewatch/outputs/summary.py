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
    if not assessment.decisions and snapshot.unread:
        return seen
    if not assessment.decisions:
        partly = snapshot.failed or assessment.blocked or assessment.missed_jobs
        return f"{seen}: nothing stuck" + (" in what could be checked" if partly else "")
    verdicts: Counter[str] = Counter(decision.verdict for decision in assessment.decisions)
    words = {"repair": "to repair", "wait": "waiting", "tell": "for a person"}
    parts = ", ".join(
        f"{verdicts[verdict]:,} {text}" for verdict, text in words.items() if verdicts[verdict]
    )
    return f"{seen}: {counted(len(assessment.decisions), 'finding')} ({parts})"


def for_a_person(assessment: Assessment) -> tuple[str, ...]:
    waiting = [decision for decision in assessment.decisions if decision.needs_a_person]
    lines = [
        clip(f"{d.finding.subject}  {d.finding.rule.name}: {d.reason}")
        for d in waiting[:_MOST_LISTED]
    ]
    if len(waiting) > _MOST_LISTED:
        lines.append(f"and {len(waiting) - _MOST_LISTED:,} more; see `torquewatch report`")
    return tuple(lines)
