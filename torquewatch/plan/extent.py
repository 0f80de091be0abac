"""How widespread each rule's fault is, which a look at one job cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil

from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import BUDGET_PERIOD, Repair

FLOOD = 500  # jobs; fewer reservations than this are not worth a longer hold
LONGEST_FLOOD_HOLD = 6 * 3600


@dataclass(frozen=True)
class Extent:
    site_wide: frozenset[str]  # rules
    jobs: Mapping[str, Counter[str]]  # that are still ours to repair, by rule and owner

    def is_site_wide(self, rule: Rule, repair: Repair, now: float) -> bool:
        """New failures can prolong a site-wide fault, but not one job's free retries."""
        began = repair.stuck_since if repair.rule == rule.name and repair.stuck_since else now
        return rule.name in self.site_wide and now - began < rule.file.site_wide_for

    def shortest_hold(self, rule: str, owner: str, holds_an_hour: int) -> float:
        """The time that the hourly budget needs to cover a flood's jobs.

        Lifted sooner, the jobs would fail again and take their reservations back.
        """
        jobs = self.jobs.get(rule, Counter())
        # Users take turns, so this many holds are set before this owner's last.
        holds = sum(min(count, jobs[owner]) for count in jobs.values())
        if holds < FLOOD or not 0 < holds_an_hour < holds:
            return 0
        return min(ceil(holds / holds_an_hour) * BUDGET_PERIOD, LONGEST_FLOOD_HOLD)


def measure(view: ClusterView, findings: Iterable[Finding]) -> Extent:
    jobs: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in findings:
        if finding.job and finding.rule.file.repair:
            repair = view.repair_of(finding.job)
            if not (repair and repair.hold and repair.phase != "held"):
                jobs[finding.rule.name][finding.job.owner] += 1
    return Extent(frozenset(view.site_wide), dict(jobs))
