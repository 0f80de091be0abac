"""Jobs on nodes that are down, at the shipped times."""

import re

import pytest

from tests.lab.real import RealLab
from tests.scenarios.stages import follow, retried

HELD = ["qhold -h o", "comment"]


def ends_with_any_node(lab):
    """Before 6, a live first node ends the job before the rule's ten minutes are over."""
    return isinstance(lab, RealLab) and not lab.version.startswith("6.")


def test_jobs_are_taken_off_a_node_that_is_off(lab, shipped):
    rerunnable = lab.start("alice", "-l nodes=node01")
    once_only = lab.start("alice", "-r n -l nodes=node01")
    first_node_lives = lab.start("bob", "-l nodes=node02+node01", on="node02+node01")
    healthy = lab.start("bob", "-l nodes=node03", on="node03")
    watcher = shipped(lab)
    lab.crash("node01")

    ends_by_itself = ends_with_any_node(lab)
    stuck = (rerunnable, once_only, *([] if ends_by_itself else [first_node_lives]))
    watcher.until(lambda: all(watcher.changes_to(job) for job in stuck))

    assert watcher.changes_to(rerunnable) == ["qrerun -f", *HELD]
    assert watcher.changes_to(first_node_lives) == ([] if ends_by_itself else ["qrerun", *HELD])
    assert watcher.changes_to(once_only) == ["qdel -p"]
    assert watcher.changes_to(healthy) == []
    assert (lab.job(once_only), lab.job(healthy).state) == (None, "R")
    assert lab.job(rerunnable).state == "H"


def test_a_job_that_can_run_elsewhere_is_only_requeued(lab, shipped):
    job = lab.start("alice", "-l nodes=1")
    watcher = shipped(lab)
    lab.crash(lab.job(job).nodes[0])
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job) == ["qrerun -f"]


def eagerly_started(lab, job, seconds):
    """As a scheduler does that wakes the moment a node is back."""
    for _ in range(seconds):
        if lab.job(job).state == "Q":
            lab.run("root", "qrun", "-H", "node01", job)
        lab.clock.sleep(1)


@pytest.mark.parametrize("options", ["-l nodes=node01", "-l nodes=node01 -t 1-2"])
def test_a_requeued_job_does_not_meet_its_old_run_when_its_node_boots(lab, shipped, options):
    job = lab.submit("alice", options).replace("[]", "[1]")
    lab.wait_until(lambda: lab.job(job))
    if "-t" in options:
        if not lab.version.startswith("6."):
            pytest.skip("an older server does not show whether an array has a slot limit")
        lab.must("root", f"qalter -a 203701010000 {job.replace('[1]', '[2]')}")
    lab.dispatch(job, "node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    watcher = shipped(lab)
    lab.crash("node01")
    watcher.until(lambda: watcher.changes_to(job))
    watcher.watch(600)
    assert "until 5 min after node01 is back" in watcher.decision(job).reason

    lab.boot("node01")
    eagerly_started(lab, job, 30)
    watcher.watch(180)
    watcher.restart()
    watcher.poll()
    assert "has only just come back" in watcher.decision(job).reason
    watcher.until(lambda: retried(lab, job) and watcher.happened("repaired", job))
    lab.clock.sleep(60)
    assert (lab.job(job).state, lab.job(job).start_count) == ("R", 2)


def test_the_hold_ends_once_the_owner_lets_the_job_run_elsewhere(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    watcher = shipped(lab)
    lab.crash("node01")
    watcher.until(lambda: watcher.changes_to(job))
    lab.must("alice", f"qalter -l nodes=node02 {job}")
    watcher.until(lambda: retried(lab, job, on="node02") and watcher.happened("repaired", job))
    assert lab.job(job).nodes == ("node02",)


def test_a_wide_job_that_cannot_be_held_is_requeued_by_a_person(lab, shipped):
    if ends_with_any_node(lab):
        pytest.skip("before 6, the live first node ends the job by itself")
    if lab.scheduler != "none":
        lab.set_defer_time(120)
    job = lab.start("bob", "-l nodes=node02+node01", on="node02+node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    lab.crash(dead := lab.job(job).nodes[1])
    reason = tells(shipped(lab, allow=["requeue"]), job)
    lab.must("root", re.search(rf"pbsnodes -o {dead}", reason)[0])
    follow(lab, "root", reason, "qrerun")
    lab.boot(dead)
    lab.clock.sleep(300)
    lab.must("root", f"pbsnodes -c {dead}")
    if lab.scheduler != "none":  # it has held the job meanwhile, for lack of that node
        lab.run("root", "releasehold", "-a", job.partition(".")[0])
    lab.wait_until(lambda: retried(lab, job, on="node02+node01") and lab.job(job).state != "Q")
    lab.clock.sleep(60)
    assert lab.job(job).substate == 42


def test_no_process_of_the_old_run_meets_the_new_one(lab, shipped):
    lab.must("root", "qmgr -c 'set server mom_job_sync = true'")
    job = lab.start(
        "alice", "-l nodes=2:ppn=4", lab.script_on_every_node(), on="node03:ppn=4+node02:ppn=4"
    )
    lab.wait_until(lambda: len(lab.runs_of(job)) == 2)
    old_run = lab.runs_of(job)
    watcher = shipped(lab)
    lab.crash(lab.job(job).nodes[0])

    if not lab.version.startswith("6."):
        watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
        assert (watcher.changes, len(lab.runs_of(job))) == ([], 1)
        return
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))
    assert watcher.changes_to(job)[:3] == ["qrerun -f", "qhold -h o", "comment"]
    assert not lab.runs_of(job) & old_run
    lab.dispatch(job, "node01:ppn=4+node02:ppn=4")
    watcher.until(lambda: len(lab.runs_of(job)) == 2)
    assert len({run for _, run in lab.runs_of(job)}) == 1


def test_a_node_that_is_only_cut_off_keeps_its_job(lab, shipped):
    job = lab.start("alice", "-l nodes=1:ppn=4", lab.script_on_every_node(), on="node03:ppn=4")
    lab.wait_until(lambda: lab.runs_of(job))
    running, node = lab.runs_of(job), lab.job(job).nodes[0]
    watcher = shipped(lab)
    lab.unplug(node)

    watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
    assert "cut off" in watcher.decision(job).reason
    lab.plug(node)
    watcher.until(lambda: watcher.verdict(job) is None)
    assert watcher.changes == []
    assert lab.runs_of(job) == running


def test_living_nodes_are_spared_even_when_down_is_trusted(lab, shipped):
    on_sick = lab.start("alice", "-l nodes=node01")
    on_drained = lab.start("bob", "-l nodes=node02", on="node02")
    lab.fail_health_check("node01")
    lab.must("root", "pbsnodes -o -N 'new disk on Monday' node02")
    watcher = shipped(lab, confirm_off=None, trust_down_after="30s")
    watcher.until(lambda: lab.nodes()["node01"].down)
    watcher.watch(700)
    assert watcher.verdict(on_sick) is watcher.verdict(on_drained) is None
    assert watcher.changes == []


def test_a_server_restart_ages_nothing(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    watcher = shipped(lab, confirm_off=None, trust_down_after="10m")
    watcher.poll()
    lab.stop_server()
    watcher.watch(660)
    assert watcher.last.assessment.exit_status == 3
    lab.start_server()
    watcher.until(lambda: not lab.nodes()["node01"].down)
    assert watcher.changes == []
    assert lab.job(job).start_count == 1


@pytest.mark.parametrize("options", ["-r n", "-f"])
def test_what_cannot_be_requeued_goes_to_a_person(lab, shipped, options):
    job = lab.start("alice", f"{options} -l nodes=node01")
    watcher = shipped(lab, allow=["requeue"])
    lab.crash("node01")
    watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
    assert watcher.changes == []


def tells(watcher, job):
    watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
    assert watcher.changes == []
    return watcher.decision(job).reason


def vouch(watcher, job):
    """Says yes to the question that `repair` asks."""
    shown, *answers = watcher.vouch_for(job)
    assert any("powered off" in decision.question for decision in shown.decisions)
    watcher.watchdog.repair(shown, *answers)


def test_a_job_that_its_owner_tried_to_delete_is_not_restarted(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.crash("node01")
    lab.wait_until(lambda: lab.nodes()["node01"].down)
    assert lab.run("alice", "qdel", job).status == 224
    reason = tells(shipped(lab), job)
    assert "alice@head tried to delete it" in reason
    follow(lab, "root", reason, "qdel -p")
    assert lab.job(job) is None


def test_without_the_log_a_requeue_needs_a_persons_word(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.crash("node01")
    watcher = shipped(lab, torque_home="/nonexistent")
    assert "/nonexistent/server_logs" in tells(watcher, job)
    vouch(watcher, job)
    assert watcher.changes_to(job) == ["qrerun -f", *HELD]


def test_a_suspended_job_on_a_dead_node_is_found(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    lab.must("root", f"qsig -s suspend {job}")
    lab.crash("node01")
    watcher = shipped(lab)
    assert "suspended" in tells(watcher, job)
    vouch(watcher, job)
    assert watcher.changes_to(job) == ["qrerun -f", *HELD]


def test_a_person_can_vouch_after_a_server_restart(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    lab.crash("node01")
    lab.stop_server()
    lab.start_server()
    lab.wait_until(lambda: lab.nodes()["node02"].rectime)
    watcher = shipped(lab)
    vouch(watcher, job)
    assert watcher.changes_to(job) == ["qrerun -f", *HELD]


@pytest.mark.parametrize("may_be_off", [[], ["NODE0[23]"]])
def test_nodes_that_may_be_off_do_not_count_as_many(lab, shipped, may_be_off):
    job = lab.start("alice", "-l nodes=node01")
    for node in ("node01", "node02", "node03"):
        lab.crash(node)
    watcher = shipped(lab, may_be_off=may_be_off)
    if may_be_off:
        watcher.until(lambda: watcher.changes_to(job))
        assert watcher.verdict("node02") is None
    else:
        assert "3 nodes fell silent together" in tells(watcher, job)


def test_a_wide_job_is_requeued_where_nodes_report_every_five_minutes(lab, shipped):
    if ends_with_any_node(lab):
        pytest.skip("before 6, the live first node ends the job by itself")
    nodes = "node01+node02+node03"
    job = lab.start("alice", f"-l nodes={nodes}", on=nodes)
    lab.wait_until(lambda: lab.job(job).substate == 42)
    *live, dead = lab.job(job).nodes
    for node in live:
        lab.report_every(node, 300)
        lab.clock.sleep(150)  # so that they never have both reported within two minutes
    lab.crash(dead)
    watcher = shipped(lab)
    watcher.until(lambda: watcher.changes, limit=1800)
    assert watcher.changes_to(job) == ["qrerun", *HELD]
