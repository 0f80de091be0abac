"""What `repair` offers a person: the repairs of one cause at a time, each with one question."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torquewatch.diagnosis.view import ClusterView
from torquewatch.plan.action import JOBS
from torquewatch.plan.assess import Assessment
from torquewatch.plan.decision import Decision
from torquewatch.plan.planner import Planner
from torquewatch.settings.config import Config
from torquewatch.system.text import counted


@dataclass(frozen=True)
class Offer:
    decisions: Sequence[Decision]  # in the order to act in
    to_vouch_for: str = ""  # a question; empty if the repairs are due on their own evidence

    @property
    def question(self) -> str:
        count = len(self.decisions)
        if not self.to_vouch_for:
            return f"Carry out {counted(count, 'repair')}?"
        jobs = self.decisions[0].finding.subject if count == 1 else f"these {count:,} jobs"
        return self.to_vouch_for.replace(JOBS, jobs)


def if_vouched(config: Config, shown: Assessment, decisions: Iterable[Decision]) -> list[Decision]:
    """What a yes would make of each decision that has a question, in the order to act in."""
    asked = {d.finding.key: d for d in decisions if d.question or d.finding.rule.offers_more}
    planner = Planner(ClusterView(shown.snapshot, shown.state), config, shown.extent, foreseen=True)
    planned = planner.plan((d.finding for d in asked.values()), vouched=True)
    return [replace(d, question=asked[d.finding.key].question or d.question) for d in planned]


def make_offers(
    config: Config, shown: Assessment, decisions: Sequence[Decision], may_ask: bool
) -> tuple[list[Offer], list[Decision]]:
    """Returns the offers, and the decisions that no answer could turn into a repair.

    An answer covers one question, so a yes about holds never vouches for a node.
    """
    vouched = if_vouched(config, shown, decisions)
    to_ask = [d for d in vouched if may_ask and d.will_act and d.question]
    asked = {d.finding.key for d in to_ask}
    groups: dict[tuple[str, str], list[Decision]] = defaultdict(list)
    for decision in (d for d in decisions if d.will_act and d.finding.key not in asked):
        groups["", decision.finding.cause or decision.finding.rule.name].append(decision)
    for decision in to_ask:
        groups[decision.question, ""].append(decision)
    # Where even a yes would not help, the reason for that is the one to show.
    hopeless = {d.finding.key: d for d in vouched if not d.will_act}
    rest = [d for d in decisions if not d.will_act and d.finding.key not in asked]
    offers = [Offer(members, question) for (question, _), members in groups.items()]
    return offers, [hopeless.get(d.finding.key, d) for d in rest]
