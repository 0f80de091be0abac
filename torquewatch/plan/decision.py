"""What is to be done about one finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torquewatch.cluster.node import Node
from torquewatch.diagnosis.findings import Finding
from torquewatch.journal.state import Repair
from torquewatch.settings.config import Word

Verdict = Literal["repair", "wait", "tell"]
VERDICTS: tuple[Verdict, ...] = ("repair", "wait", "tell")


@dataclass(frozen=True)
class Decision:
    finding: Finding
    verdict: Verdict
    reason: str
    stuck_for: float | None = None
    repair: Repair | None = None  # as it would begin
    commands: Sequence[Sequence[str]] = ()
    not_allowed: Sequence[Word] = ()
    spends: Sequence[Word] = ()  # the budgets that it needs
    to_prove: Mapping[str, Node] = field(default_factory=dict)  # nodes that must be off
    question: str = ""  # a person's yes to this may overrule the reason
    cause_remains: bool = False
    takes: float | None = None  # a wait's time beyond the rule's; None if it cannot be overdue
    with_owner: bool = False  # handed over, so no longer the administrator's to decide
    goes_after: Sequence[str] = ()  # subjects whose repairs must come first
    over_budget: bool = False

    @property
    def will_act(self) -> bool:
        return self.verdict == "repair" and not self.not_allowed

    @property
    def sets_a_hold(self) -> bool:
        return "hold" in self.spends

    @property
    def needs_a_person(self) -> bool:
        if self.finding.rule.is_a_note:
            return False
        return not self.with_owner and self.verdict != "wait" and not self.will_act
