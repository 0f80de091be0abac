"""How widespread each rule's fault is, which a look at one job cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil

from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case
from torquewatch.journal.store import BUDGET_PERIOD
from torquewatch.remedy.cases import case_of

FLOOD = 500  # jobs; fewer reservations than this are not worth a longer hold
LONGEST_FLOOD_HOLD = 6 * 3600


class Spread:
    def __init__(self, view: ClusterView, findings: Iterable[Finding]) -> None:
        self._jobs: dict[str, Counter[str]] = defaultdict(Counter)  # by rule and owner
        self._view = view
        for finding in findings:
            if finding.job and finding.rule.file.repair:
                case = case_of(view.memory, finding.job)
                if not (case and case.hold and case.phase != "held"):
                    self._jobs[finding.rule.name][finding.job.owner] += 1

    def is_site_wide(self, rule: Rule, case: Case) -> bool:
        """New failures can prolong a site-wide fault, but not one job's free retries."""
        view = self._view
        began = case.stuck_since if case.rule == rule.name and case.stuck_since else view.steady
        return rule.name in view.site_wide and view.steady - began < rule.file.site_wide_for

    def shortest_hold(self, rule: str, owner: str, holds_an_hour: int) -> float:
        """Lifted before the budget has gone round, a flood's jobs would fail and reserve again."""
        jobs = self._jobs[rule]
        # Users take turns, so this many holds are set before this owner's last.
        holds = sum(min(count, jobs[owner]) for count in jobs.values())
        if holds < FLOOD or not 0 < holds_an_hour < holds:
            return 0
        return min(ceil(holds / holds_an_hour) * BUDGET_PERIOD, LONGEST_FLOOD_HOLD)
