"""The findings that alerts are about, each with the node or queue to look at."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.rules import Rule
from torquewatch.journal.state import OpenFinding
from torquewatch.plan.assess import Assessment
from torquewatch.plan.decision import Decision

MOST_PLACES = 20  # that are named for one rule, so that a dead rack makes no flood of alerts
_OTHERS = "(others)"


@dataclass(frozen=True)
class Due:
    rule: str
    severity: str
    node: str
    queue: str
    for_person: bool

    @property
    def place(self) -> tuple[str, str]:
        return self.node, self.queue


def due_findings(
    rules: Mapping[str, Rule], assessment: Assessment, before: Mapping[str, Due]
) -> dict[str, Due]:
    """By finding. One that this poll could not judge stays as it was `before`."""
    decisions = {decision.finding.key: decision for decision in assessment.decisions}
    due = {}
    for key, seen in assessment.state.findings.items():
        decision = decisions.get(key)
        rule = decision.finding.rule if decision else rules.get(seen.rule)
        if rule is None or rule.is_a_note:
            continue
        if decision is None:
            if known := before.get(key) or _from_journal(rule, seen):
                due[key] = known
        elif assessment.is_set_aside(decision):
            continue
        elif key in before and _waits_for_an_outage(assessment, decision):
            due[key] = before[key]
        elif assessment.is_due(decision):
            node, queue = _place(assessment, decision.finding)
            due[key] = Due(rule.name, rule.file.severity, node, queue, decision.needs_a_person)
    return _bounded(due, before)


def _from_journal(rule: Rule, seen: OpenFinding) -> Due | None:
    """For a daemon that started in an outage. The journal does not have a job's queue."""
    if seen.verdict != "tell" or rule.file.subject == "job":
        return None
    node = seen.subject if rule.file.subject == "node" else ""
    return Due(rule.name, rule.file.severity, node, "", for_person=True)


def _waits_for_an_outage(assessment: Assessment, decision: Decision) -> bool:
    """Its repair lacks a source, or the rule's time counts again since an outage ended."""
    if decision.verdict != "wait":
        return False
    rule = decision.finding.rule
    spans = assessment.state.blind_spans.get(rule.name)
    counts_again = spans and assessment.view.steady - spans[-1][1] < rule.file.after
    return bool(counts_again or assessment.missed & assessment.snapshot.failed)


def _place(assessment: Assessment, finding: Finding) -> tuple[str, str]:
    if finding.job is None:
        return next(iter(finding.nodes), ""), ""
    if finding.cause and finding.cause in assessment.snapshot.nodes:  # a cause can also be a job
        return finding.cause, ""
    return "", finding.job.queue


def _bounded(due: Mapping[str, Due], before: Mapping[str, Due]) -> dict[str, Due]:
    """A place that is named stays named, or its alert would resolve while the fault lasts."""
    named = {(one.rule, one.place) for one in before.values()}
    places: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    bounded = {}
    for key, one in sorted(
        due.items(), key=lambda item: (item[1].rule, item[1].place) not in named
    ):
        shown = places[one.rule]
        if len(shown) < MOST_PLACES and _OTHERS not in one.place:
            shown.add(one.place)
        if one.place not in shown:
            one = replace(one, node=one.node and _OTHERS, queue=one.queue and _OTHERS)
        bounded[key] = one
    return bounded


def by_labels(due: Mapping[str, Due]) -> dict[tuple[str, ...], float]:
    return {
        (one.rule, one.severity, *one.place, "yes" if one.for_person else "no"): count
        for one, count in Counter(due.values()).items()
    }
