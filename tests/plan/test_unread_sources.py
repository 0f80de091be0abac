"""A failed read never clears a finding, whatever the rule and whatever the source."""

import dataclasses

import pytest
from msgspec.structs import replace

from tests.contract.stages import FAILURES
from tests.helpers import failed_stage_in
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.schedule import Schedule
from torquewatch.cluster.snapshot import SOURCES
from torquewatch.diagnosis.examples import snapshot_of
from torquewatch.journal.state import State
from torquewatch.plan.assess import assess
from torquewatch.settings.config import WORDS, Config
from torquewatch.site import load_rules

RULES = load_rules(None)
ARMED = Config(WORDS, "/bin/true")
EMPTIED = {
    "jobs": {"jobs": JobTable()},
    "listing": {"jobs": JobTable()},
    "rights": {"jobs": JobTable()},
    "nodes": {"nodes": {}},
    "queues": {"queues": {}},
    "scheduler": {"schedule": Schedule({})},
}


def failing(snapshot, source):
    """As a live read leaves it."""
    unknown = dict.fromkeys(SOURCES if source == "jobs" else [source], "it failed")
    return dataclasses.replace(
        snapshot,
        unknown={**snapshot.unknown, **unknown},
        failed=snapshot.failed | {source},
        **EMPTIED[source],
    )


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", RULES)
def test_every_rule_against_every_failed_source(name, source):
    for example in RULES[name].file.must_match:
        snapshot = snapshot_of(example)
        whole = assess(RULES, ARMED, snapshot, State(observing=True))
        keys = {key for key, seen in whole.state.findings.items() if seen.rule == name}
        partial = assess(RULES, ARMED, failing(snapshot, source), whole.state)
        assert keys and keys <= partial.state.findings.keys(), example.title
        assert not [event for event in partial.events if event.kind == "cleared"]
        assert not partial.errors
        acting = {d.finding.key for d in partial.decisions if d.will_act}
        assert acting <= {d.finding.key for d in whole.decisions if d.will_act}


def test_assess_changes_none_of_its_arguments(sim, watch):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.crash("node01")
    sim.clock.sleep(3600)
    state, snapshot = watcher.watchdog.state, watcher.watchdog.cluster.read()
    before = repr(state)
    after = assess(RULES, ARMED, snapshot, replace(state, observing=True)).state
    assert repr(state) == before != repr(after)


def test_a_repair_waits_while_a_source_that_only_its_action_needs_is_unread(sim, watch):
    job = sim.submit("alice", "-l nodes=1:ppn=64")
    watcher = watch(
        sim,
        rules={"parked": 'after = "1s"\nrepair = "hold"\nwhen.state = "Q"'},
        allow=["hold", "release"],
    )
    watcher.intercept = lambda argv, run: (
        FAILURES["gone"](argv, run) if argv == ["showq"] else run()
    )
    watcher.watch(120)
    (decision,) = [d for d in watcher.last.assessment.decisions if d.finding.key == f"parked {job}"]
    assert (decision.verdict, decision.reason) == ("wait", "the scheduler could not be read")
