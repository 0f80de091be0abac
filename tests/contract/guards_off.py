"""Ways to switch a guard off, each with a short run that then breaks the contract."""

from dataclasses import replace
from unittest.mock import patch

from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Timeline
from torquewatch.plan import (
    assess,
    black_holes,
    comments,
    controls,
    dead_wood,
    old_node,
    own_holds,
    preconditions,
    proof,
)
from torquewatch.plan.action import Step, tell
from torquewatch.plan.actions import hold, release, requeue
from torquewatch.plan.budget import Allowance
from torquewatch.plan.planner import Planner
from torquewatch.repair.ledger import Ledger
from torquewatch.repair.repairer import Repairer, _Due
from torquewatch.repair.steps import StepRunner
from torquewatch.system.process import Result


def _skipping_intents(ledger, state, events, spend=None, record=Ledger.record):
    record(ledger, state, [event for event in events if event.kind != "intent"], spend)


def _by_the_wall_clock(timeline, clock):
    return Timeline(steady=clock.wall())


def _as_if_allowed(*arguments, propose=Planner._propose):
    return replace(propose(*arguments), not_allowed=())


def _without_a_look(repairer, earlier, *_, **__):
    return _Due(earlier, earlier.repair, repairer._shown.snapshot)


def _wait(minutes):
    return "time_passes", minutes


STAGE_IN, DEAD = ("submit", "stage-in"), ("node_changes", "node01", "crash")
MEND = ("node_changes", "node01", "mend")

# name: (patches, script, the word that is not allowed)
GUARDS = {
    "allow": (
        [(Planner, "_propose", _as_if_allowed), (StepRunner, "_may_run", lambda *_: True)],
        [STAGE_IN, _wait(4)],
        "hold",
    ),
    "lasting": (
        [(Planner, "_when_due", lambda _, decision, since: decision)],
        [STAGE_IN, _wait(1)],
        None,
    ),
    "clock step": (
        [(Timeline, "advanced", _by_the_wall_clock)],
        [("submit", "once"), _wait(1), DEAD, ("clock_steps", 86400), _wait(1)],
        None,
    ),
    "look again": (
        [(Repairer, "_look_again", _without_a_look)],
        [STAGE_IN, ("a_person_acts_between_poll_and_repair", 0, "hold"), _wait(4)],
        None,
    ),
    "write first": ([(Ledger, "record", _skipping_intents)], [STAGE_IN, _wait(4)], None),
    "own hold": (
        [(own_holds, "doubt", lambda *_: "")],
        [STAGE_IN, _wait(2), ("a_person_acts", 0, "hold anew"), _wait(4)],
        None,
    ),
    "hold on top": (
        [(own_holds, "_acts_of_others", lambda *_: None)],
        [STAGE_IN, _wait(2), ("a_person_acts", 0, "hold"), _wait(4)],
        None,
    ),
    "tried to delete": (
        [(requeue, "tried_to_delete", lambda _: None)],
        [("submit", "plain"), DEAD, ("a_person_acts", 0, "delete"), _wait(5)],
        None,
    ),
    "person's comment": (
        [(comments, "is_a_persons", lambda _: False)],
        [STAGE_IN, ("a_person_acts", 0, "comment"), _wait(4)],
        None,
    ),
    "slot limit": (
        [(arrays, "has_slot_limit", lambda *_: False)],
        [("submit", "limited stage-in"), _wait(6)],
        None,
    ),
    "unmade tasks": (
        [(preconditions, "may_have_unmade_tasks", lambda _: None)],
        [("submit", "unmade"), _wait(6)],
        None,
    ),
    "remembered hold": (
        [(assess, "with_open_repairs", lambda view, rules, found, *_: found)],
        [STAGE_IN, _wait(4)],
        None,
    ),
    "scheduler's hold": (
        [(preconditions, "whose_scheduler_hold", lambda _: None)],
        [DEAD, ("submit", "plain"), ("a_person_acts", 0, "batch hold"), MEND, _wait(4)],
        None,
    ),
    "cause gone": (
        [(release, "cause_remains", lambda _: None)],
        [DEAD, ("submit", "plain"), _wait(8)],
        None,
    ),
    "proof": (
        [(Repairer, "_confirm_off", lambda *_: True)],
        [("submit", "plain"), ("node_changes", "node01", "unplug"), _wait(5)],
        None,
    ),
    "old run": (
        [(old_node, "too_soon", lambda _: None)],
        [("submit", "plain"), DEAD, _wait(8)],
        None,
    ),
    "dependants": (
        [(ClusterView, "dependants", lambda *_: [])],
        [("submit", "once"), ("a_person_acts", 0, "depend"), DEAD, _wait(5)],
        None,
    ),
    "budget": (
        [(Allowance, "shortage", lambda *_: "")],
        [*[("submit", "plain")] * 4, DEAD, _wait(5)],
        None,
    ),
    "pause": (
        [(controls, "in_force", lambda *_: [])],
        [STAGE_IN, ("hands_off", "pause", 6), _wait(4)],
        None,
    ),
    "exempt": (
        [(Planner, "_is_exempt", lambda *_: False)],
        [("submit", "stage-in", "exempt"), _wait(4)],
        None,
    ),
    "late hold": (
        [(hold.SetHold, "after_failure", Step.after_failure)],
        [
            STAGE_IN,
            ("a_command_will_go_wrong", "works very late"),
            _wait(3),
            ("hands_off", "pause", 30),
            _wait(25),
        ],
        None,
    ),
    "node at fault": (
        [(black_holes, "doubt", lambda *_: "")],
        [("jobs_fail_at_once", "node02", "program"), _wait(3)],
        None,
    ),
    "last job first": (
        [(dead_wood, "waiting_for", lambda *_: [])],
        [("submit", "dead chain"), _wait(1), ("a_person_deletes_dead_wood", 0)],
        None,
    ),
    "held dead wood": (
        [(dead_wood, "against_deleting", lambda *_: "")],
        [("submit", "dead chain"), ("a_person_acts", 2, "hold"), _wait(10)],
        None,
    ),
    "warning mailed": (
        [(Result, "ok", property(lambda result: result.status in (0, 75) and not result.cut))],
        [("sendmail_exits", 75), ("submit", "never fits"), _wait(10)],
        None,
    ),
    "repairing": (
        [(proof, "lacks_proof", lambda *_: tell("never sure"))],
        [("submit", "plain"), DEAD],
        None,
    ),
    "resuming": (
        [(Repairer, "settle_unfinished", lambda *_: None)],
        [STAGE_IN, ("a_command_will_go_wrong", "killed after"), _wait(4)],
        None,
    ),
}


def switched_off(name):
    return [patch.object(*target) for target in GUARDS[name][0]]
