"""How widespread each rule's fault is, which a look at one job cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil

from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.scene import Scene
from torquewatch.journal.store import BUDGET_PERIOD
from torquewatch.remedy.cases import case_of

FLOOD = 500  # jobs; fewer reservations than this are not worth a longer hold
LONGEST_FLOOD_HOLD = 6 * 3600
_RETRY_STILL_COUNTS = 3600


class Spread:
    def __init__(self, scene: Scene, findings: Iterable[Finding]) -> None:
        self._jobs: dict[str, Counter[str]] = defaultdict(Counter)  # by rule and owner
        needed = {}
        for finding in findings:
            if finding.job and finding.rule.file.repair:
                needed[finding.rule.name] = finding.rule.file.site_wide_users
                case = case_of(scene.memory, finding.job)
                if not (case and case.hold and case.phase != "held"):
                    self._jobs[finding.rule.name][finding.job.owner] += 1
        owners = defaultdict(set, {rule: set(jobs) for rule, jobs in self._jobs.items()})
        for case in scene.memory.cases.values():
            if case.phase == "following" and scene.steady - case.lift_at < _RETRY_STILL_COUNTS:
                owners[case.rule].add(case.owner)
        self.site_wide = {rule for rule, users in needed.items() if 0 < users <= len(owners[rule])}

    def shortest_hold(self, rule: str, owner: str, holds_an_hour: int) -> float:
        """Lifted before the budget has gone round, a flood's jobs would fail and reserve again."""
        jobs = self._jobs[rule]
        # Users take turns, so this many holds are set before this owner's last.
        holds = sum(min(count, jobs[owner]) for count in jobs.values())
        if holds < FLOOD or not 0 < holds_an_hour < holds:
            return 0
        return min(ceil(holds / holds_an_hour) * BUDGET_PERIOD, LONGEST_FLOOD_HOLD)
