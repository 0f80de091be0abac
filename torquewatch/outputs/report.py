"""The report, as text for people and as JSON."""

import dataclasses
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from torquewatch.diagnosis.matching import MOST_NOTES
from torquewatch.outputs.grouping import Group, core_hours, group
from torquewatch.outputs.last_poll import one_line
from torquewatch.outputs.selecting import Scope
from torquewatch.plan.assess import Assessment
from torquewatch.plan.decision import Decision
from torquewatch.system.text import counted, iso_time, listed, local_time, printable

SHOWN_IN_A_GROUP = 10
SHOWN_GROUPS = 25
_WHOLE = Scope()
_COLOURS = {"repair": "green", "wait": "yellow", "tell": "red"}


def as_json(assessment: Assessment, scope: Scope = _WHOLE) -> dict[str, Any]:
    snapshot = assessment.snapshot
    return {
        "taken_at": iso_time(snapshot.taken_at),
        "jobs": snapshot.size,
        "nodes": len(snapshot.nodes),
        "scheduler": snapshot.policy.kind,
        "selection": dataclasses.asdict(scope.selection) if scope.selection else None,
        "left_out": scope.left_out,
        "unknown": [*assessment.unknown, *scope.doubts],
        "findings": [
            decision_as_json(decision) | {"fault": grouped.fault}
            for grouped in group(assessment.decisions)
            for decision in grouped.decisions
        ],
    }


def decision_as_json(decision: Decision) -> dict[str, Any]:
    finding, job = decision.finding, decision.finding.job
    return {
        "rule": finding.rule.name,
        "severity": finding.rule.file.severity,
        "subject": finding.subject,
        "summary": finding.summary,
        "evidence": finding.evidence,
        "decision": decision.verdict,
        "reason": decision.reason,
        "commands": decision.commands,
        "not_allowed": decision.not_allowed,
        "advice": finding.advice,
        "user": job.owner if job else None,
        "queue": job.queue if job else None,
        "stuck_seconds": None if decision.stuck_for is None else round(decision.stuck_for),
        "core_hours": round(core_hours(decision), 2),
    }


def as_text(
    assessment: Assessment, everything: bool = False, scope: Scope = _WHOLE
) -> Iterator[str]:
    yield click.style(
        f"{local_time(assessment.snapshot.taken_at)}  {one_line(assessment, scope.selection)}",
        bold=True,
    )
    groups = group(assessment.decisions)
    for grouped in groups if everything else groups[:SHOWN_GROUPS]:
        yield ""
        yield from _group_lines(grouped, everything)
    if not everything and (rest := groups[SHOWN_GROUPS:]):
        findings = counted(sum(len(grouped.decisions) for grouped in rest), "finding")
        yield f"\n... and {findings} with {len(rest):,} less harmful causes; --all shows them"
    if scope.left_out:
        yield f"\nOutside this selection: {counted(scope.left_out, 'finding')}"
    if unknown := [*assessment.unknown, *scope.doubts]:
        yield click.style("\nNot known", bold=True)
        yield from (f"  {printable(line)}" for line in unknown)


def decision_lines(decision: Decision, width: int = 0) -> Iterator[str]:
    finding = decision.finding
    subject = printable(finding.subject).ljust(width)
    indent = " " * (len(subject) + 4)
    owner = f" ({finding.job.owner})" if finding.job and finding.job.owner else ""
    yield f"  {subject}  {printable(finding.summary + owner)}"
    if finding.rule.is_a_note and not decision.commands:
        return
    verdict = click.style(decision.verdict, fg=_COLOURS[decision.verdict])
    yield f"{indent}{verdict}: {printable(decision.reason)}"
    for command in decision.commands:
        yield f"{indent}would run: {printable(shlex.join(command))}"


def _group_lines(grouped: Group, everything: bool) -> Iterator[str]:
    decisions = grouped.decisions
    rules = {decision.finding.rule.name: decision.finding for decision in reversed(decisions)}
    names = list(dict.fromkeys(decision.finding.rule.name for decision in decisions))
    title = f"{printable(grouped.fault)}: {', '.join(names)}" if grouped.fault else names[0]
    size = f"{counted(len(decisions), 'finding')}, {grouped.core_hours:,.1f} core-hours"
    if grouped.severity == "note":
        size = counted(len(decisions), "note") + " or more" * (len(decisions) >= MOST_NOTES)
    level = click.style("CRITICAL ", fg="red", bold=True) * (grouped.severity == "critical")
    yield f"{level}{click.style(title, bold=True)}  ({size})"
    shown = decisions if everything else decisions[:SHOWN_IN_A_GROUP]
    width = max(len(decision.finding.subject) for decision in shown)
    for decision in shown:
        yield from decision_lines(decision, width)
    if rest := decisions[len(shown) :]:
        owners = Counter(d.finding.job.owner for d in rest if d.finding.job).most_common()
        whose = listed([f"{owner} {count:,}" for owner, count in owners])
        yield printable(f"  ... and {len(rest):,} more{whose and f' ({whose})'}; --all shows them")
    for name in names:
        if advice := rules[name].advice:
            yield f"  advice: {printable(advice)}"
