"""What no rule file can make an action do."""

import pytest


@pytest.mark.parametrize("action", ["hold", "hand-over", "requeue", "delete", "purge", "release"])
def test_no_rule_can_switch_a_precondition_off(sim, watch, action):
    sim.start("alice", "-r n -l nodes=3:ppn=4")
    sim.submit("alice", "-h")
    sim.submit("alice", "-a 203701010000")
    sim.submit("alice", "-h -t 1-2")
    sim.batch_hold(sim.submit("alice"))
    watcher = watch(
        sim, rules={"reckless": f'after = "1s"\nrepair = "{action}"\nwhen.user = "alice"'}
    )
    watcher.watch(600)
    assert sum(d.finding.rule.name == "reckless" for d in watcher.last.assessment.decisions) == 7
    assert watcher.changes == []
