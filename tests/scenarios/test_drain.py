"""Draining a node on which jobs fail at once."""

import pytest

from tests.lab.simulated import SimulatedLab
from tests.scenarios.stages import stage_in

USERS = ("alice", "bob", "alice", "bob")
REPAIRS = ["comment", "hold", "release", "alter", "delete"]


def fail_on(lab, node, users=USERS, name="app"):
    lab.must("root", "qmgr -c 'set server keep_completed = 3600'")
    jobs = [lab.start(user, f"-N {name} -l nodes={node}", "exit 1", on=node) for user in users]
    lab.wait_until(lambda: all(lab.job(job).state == "C" for job in jobs))
    return jobs


def work_on(lab, node, name="app-2"):
    for user in ("alice", "bob"):
        lab.start(user, f"-N {name} -l nodes={node}", on=node)


def refusal(watcher, node):
    watcher.watch(180)
    assert watcher.changes == []
    assert watcher.verdict(node) == ("black-hole-node", "tell")
    return watcher.decision(node).reason


def test_it_is_drained_with_a_note_and_only_a_person_puts_it_back(lab, watch):
    eaten, watcher = fail_on(lab, "node02"), watch(lab)
    work_on(lab, "node01")
    watcher.until(lambda: watcher.happened("repaired", "node02"))
    node = lab.nodes()["node02"]
    assert node.drained
    assert node.note == "torquewatch (black-hole-node): 4 jobs failed at once: 1 2 3 4"
    told = watcher.happened("drained", "node02")[0].detail["owners"]
    assert [(each["job"], each["owner"]) for each in told] == [*zip(eaten, USERS, strict=True)]
    watcher.watch(120)
    assert watcher.verdict("node02") == ("node-drained", "tell")

    lab.must("root", "pbsnodes -c -N '' node02")
    watcher.watch(60)
    assert (watcher.verdict("node02"), lab.nodes()["node02"].note) == (None, "")
    fail_on(lab, "node02")
    work_on(lab, "node03")
    watcher.watch(360)
    assert "someone has put it back" in watcher.decision("node02").reason
    assert len(watcher.changes) == 1


@pytest.mark.parametrize("account", ["root", "watcher"])
def test_a_failing_prologue_is_the_nodes_fault_whatever_the_jobs_are(lab, watch, account):
    lab.eat_jobs("node02")
    assert {lab.job(job).exit_status for job in fail_on(lab, "node02")} == {-2}
    work_on(lab, "node01", name="other")
    watcher = watch(lab, user=account, reader="commands")  # Python may be closed to an operator
    watcher.until(lambda: watcher.happened("repaired", "node02"))
    assert lab.nodes()["node02"].drained


def test_the_note_lists_the_jobs_in_their_order(sim, watch):
    sim.server.next_number = 8
    fail_on(sim, "node02")
    (watcher := watch(sim)).poll()
    work_on(sim, "node01")
    watcher.until(lambda: watcher.changes)
    assert sim.nodes()["node02"].note.endswith(": 8 9 10 11")


def test_no_job_is_set_free_while_a_node_would_eat_it(lab, watch, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = watch(lab, {"stage-in-failed": 'after = "5s"\nretry_after = "2m"'}, allow=REPAIRS)
    watcher.until(lambda: lab.job(job).holds == "o")
    lab.eat_jobs("node02")
    fail_on(lab, "node02")
    watcher.watch(180)
    assert lab.job(job).holds == "o"
    assert "it could start on node02" in watcher.decision(job).reason
    lab.must("root", "pbsnodes -o node02")
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))


def test_a_job_that_a_node_eats_after_its_repair_is_not_called_repaired(sim, watch):
    job, watcher = stage_in(sim, "alice", "/data/in"), watch(sim)
    watcher.until(lambda: sim.job(job).holds == "o")
    sim.create_file("/data/in")
    for node in sim.nodes():
        sim.eat_jobs(node)
    watcher.until(lambda: watcher.happened("closed", job))
    assert not watcher.happened("repaired", job)


def test_nothing_is_drained_until_that_is_allowed(sim, watch):
    fail_on(sim, "node02")
    work_on(sim, "node01")
    watcher = watch(sim, allow=REPAIRS)
    watcher.watch(180)
    assert (watcher.decision("node02").not_allowed, watcher.changes) == (["drain"], [])


def test_one_user_and_anothers_typo_drain_nothing(sim, watch):
    fail_on(sim, "node02", ["alice"] * 6 + ["bob"])
    work_on(sim, "node01")
    assert "fewer than 2 users" in refusal(watch(sim), "node02")


@pytest.mark.parametrize(("failing", "working"), [("app", "other"), ("STDIN", "STDIN")])
def test_a_broken_program_that_users_share_drains_nothing(sim, watch, failing, working):
    fail_on(sim, "node02", name=failing)
    work_on(sim, "node01", name=working)
    assert "a program or a file system" in refusal(watch(sim), "node02")


def test_nodes_that_fail_together_stop_it(sim, watch):
    fail_on(sim, "node02")
    fail_on(sim, "node03")
    work_on(sim, "node01")
    assert "2 nodes are failing together" in refusal(watch(sim), "node02")


@pytest.mark.parametrize("binding", ["acl_hosts = node02", "resources_default.neednodes = node02"])
def test_a_queue_keeps_its_last_node(sim, watch, binding):
    fail_on(sim, "node02")
    work_on(sim, "node01")
    sim.must("root", f"qmgr -c 'set queue batch {binding}'")
    assert "last usable node of the queue batch" in refusal(watch(sim), "node02")


def test_a_persons_note_is_not_replaced(sim, watch):
    fail_on(sim, "node02")
    work_on(sim, "node01")
    sim.must("root", "pbsnodes -N 'testing a new kernel' node02")
    assert "it has a note" in refusal(watch(sim), "node02")


@pytest.mark.parametrize(("budget", "drained"), [(1, 1), (2, 2)])
def test_the_budget_counts_nodes(watch, budget, drained):
    lab = SimulatedLab(nodes=12)
    fail_on(lab, "node02")
    fail_on(lab, "node03")
    work_on(lab, "node01")
    watcher = watch(lab, budgets={"drain": budget})
    watcher.watch(180)
    assert len(watcher.changes) == drained
