"""Narrowing a report to what a person asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torquewatch.cluster.node import is_same_node
from torquewatch.cluster.selection import Selection
from torquewatch.diagnosis.rules import Rule
from torquewatch.plan.assess import Assessment


@dataclass(frozen=True)
class Scope:
    """What a report covers. The default is the whole cluster."""

    selection: Selection = field(default_factory=Selection)
    left_out: int = 0  # findings outside the selection, without the notes
    doubts: Sequence[str] = ()  # names that can match nothing
    unchecked: bool = False  # some of the selection could not be checked


def narrow(
    whole: Assessment, selection: Selection, rules: Mapping[str, Rule]
) -> tuple[Assessment, Scope]:
    """Keeps all that is unknown, since any of it may hide a selected finding."""
    if not selection:
        return whole, Scope()
    part = replace(whole, decisions=[d for d in whole.decisions if d.finding.is_in(selection)])
    doubts = _doubts(whole, selection, rules)
    blocked = any(name.lower() in whole.blocked for name in selection.rules)
    # The finding that tells of a silent scheduler may be one of those left out.
    blind = bool(whole.snapshot.failed and not part.stuck)
    left_out = len(whole.stuck) - len(part.stuck)
    return part, Scope(selection, left_out, doubts, bool(doubts) or blocked or blind)


def _doubts(whole: Assessment, selection: Selection, rules: Mapping[str, Rule]) -> list[str]:
    """A typing error must not pass for good health."""
    nodes, queues = whole.snapshot.nodes, {name.lower() for name in whole.snapshot.queues}
    off = [name for name in selection.rules if not rules[name.lower()].file.enabled]
    no_queues = [name for name in selection.queues if queues and name.lower() not in queues]
    no_nodes = [
        name
        for name in selection.nodes
        if nodes and not any(is_same_node(name, node) for node in nodes)
    ]
    return [
        *(f"rule {name}: it is disabled, so it was not checked" for name in off),
        *(f"queue {name}: the server has no such queue" for name in no_queues),
        *(f"node {name}: the server has no such node" for name in no_nodes),
    ]
