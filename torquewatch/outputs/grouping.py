"""Ordering findings for a reader: by the fault that explains them, the most severe first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torquewatch.cluster.ids import id_order
from torquewatch.diagnosis.findings import CLUSTER
from torquewatch.diagnosis.rules import SEVERITIES, Severity
from torquewatch.plan.decision import Decision

_EXPLAINED_BY_A_STALL = "unknown-to-scheduler"


@dataclass(frozen=True)
class Group:
    fault: str | None  # a node, a job or the cluster, if one fault explains the group
    decisions: list[Decision]  # the fault's own findings come first
    core_hours: float

    @property
    def severity(self) -> Severity:
        return min((d.finding.rule.file.severity for d in self.decisions), key=SEVERITIES.index)


def core_hours(decision: Decision) -> float:
    """Cores idle or blocked, times the time stuck. One just seen counts for a minute."""
    return max(1, decision.finding.cores) * max(60, decision.stuck_for or 0) / 3600


def group(decisions: Sequence[Decision]) -> list[Group]:
    stalled = any(decision.finding.rule.name == "scheduler-stalled" for decision in decisions)

    causes = {decision.finding.cause for decision in decisions}

    def fault_of(decision: Decision) -> str | None:
        finding = decision.finding
        if finding.rule.is_a_note:
            return None
        if finding.job is None:
            return finding.subject
        if stalled and finding.rule.name == _EXPLAINED_BY_A_STALL:
            return CLUSTER
        return finding.cause or (finding.subject if finding.subject in causes else None)

    faults = [fault_of(decision) for decision in decisions]
    shared = {fault for fault, count in Counter(faults).items() if fault and count > 1}
    members: dict[tuple[str | None, str], list[tuple[float, Decision]]] = defaultdict(list)
    for decision, fault in zip(decisions, faults, strict=True):
        key = (fault, "") if fault in shared else (None, decision.finding.rule.name)
        members[key].append((core_hours(decision), decision))
    groups = []
    for (fault, _), harmed in members.items():
        harmed.sort(
            key=lambda h: (h[1].finding.subject != fault, -h[0], id_order(h[1].finding.subject))
        )
        # A node's cores include those of its jobs, so the two are not added up.
        of_jobs = sum(harm for harm, decision in harmed if decision.finding.job)
        total = max(of_jobs, sum(harm for harm, _ in harmed) - of_jobs)
        groups.append(Group(fault, [decision for _, decision in harmed], total))
    return sorted(groups, key=lambda group: (SEVERITIES.index(group.severity), -group.core_hours))
