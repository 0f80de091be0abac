"""What an action's guard is given, and what it can answer."""

from dataclasses import dataclass
from typing import Literal

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case
from torquewatch.settings.config import Config


@dataclass(frozen=True)
class Situation:
    finding: Finding
    job: Job
    case: Case
    config: Config
    vouched: bool = False  # a person has answered the objection's question with yes

    @property
    def view(self) -> ClusterView:
        return self.finding.view


@dataclass(frozen=True)
class Objection:
    kind: Literal["skip", "wait", "tell"]  # skip: this action has nothing to do; try the next
    reason: str = ""
    question: str = ""  # a person who can say yes to this may overrule it
    cause_remains: bool = False  # the rule's time starts when this objection ends
    takes: float = 0  # how long this wait is meant to last, beyond the rule's time


def tell(reason: str, question: str = "") -> Objection:
    return Objection("tell", reason, question)


def wait(reason: str, cause_remains: bool = False) -> Objection:
    return Objection("wait", reason, cause_remains=cause_remains)


def skip(reason: str = "") -> Objection:
    return Objection("skip", reason)
