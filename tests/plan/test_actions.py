"""A new action is one file, on a node as on a job. Only one file moves a repair."""

import re

import pytest

from tests.helpers import CHECKOUT
from torquewatch.cluster.node import Node
from torquewatch.journal.state import Repair
from torquewatch.plan import actions, repairs
from torquewatch.plan.action import Action, Step, skip


class _WriteNote(Step[Node]):
    name = "note"
    word = "comment"

    def command(self, view, node, repair):
        return ["pbsnodes", "-N", "seen by torquewatch", node.name]

    def worked(self, view, node, intent):
        return node is not None and node.note == intent.argv[2]


class Note(Action[Node]):
    """All that a file in plan/actions/ would hold."""

    name = "note"
    subject = "node"
    steps = (_WriteNote(),)

    def objection(self, candidate):
        return skip("it has a note") if candidate.record.note else None


@pytest.mark.parametrize("allow", [["comment"], []])
def test_an_action_on_a_node_needs_nothing_but_its_own_file(sim, watch, monkeypatch, allow):
    for registry in (actions.ACTIONS, actions.FOR_RULES):
        monkeypatch.setitem(registry, "note", Note())
    sim.crash("node02")
    watcher = watch(sim, rules={"node-down": 'repair = "note"'}, allow=allow)
    watcher.watch(540)
    assert not sim.nodes()["node02"].note
    watcher.watch(180)
    kinds = [event.kind for event in watcher.events if event.subject == "node02"]
    assert bool(sim.nodes()["node02"].note) == bool(allow)
    if allow:
        assert kinds[2:7] == ["decided", "intent", "command", "result", "repaired"]


def test_no_general_code_tests_an_actions_name():
    names = "|".join(actions.ACTIONS)
    comparison = re.compile(rf'(?:action|name|step) (?:==|!=|in) \(?"(?:{names})"')
    general = [
        path
        for folder in ("plan", "repair", "diagnosis")
        for path in (CHECKOUT / "torquewatch" / folder).glob("*.py")
    ]
    assert [path.name for path in general if comparison.search(path.read_text())] == []


def test_only_one_file_sets_a_repairs_phase():
    source = (CHECKOUT / "torquewatch").rglob("*.py")
    assert [path.name for path in source if re.search(r"\bphase=", path.read_text())] == [
        "repairs.py"
    ]


def test_a_transition_that_is_not_drawn_is_refused():
    with pytest.raises(ValueError, match="from idle to handed-over"):
        repairs.hand_over(Repair("1.head", 0, "rule"))
