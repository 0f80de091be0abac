"""Jobs on nodes that are down, at the shipped times."""

import pytest

from tests.lab.real import RealLab
from tests.scenarios.stages import follow


def test_jobs_are_taken_off_a_node_that_is_off(lab, shipped):
    rerunnable = lab.start("alice", "-l nodes=node01")
    once_only = lab.start("alice", "-r n -l nodes=node01")
    first_node_lives = lab.start("bob", "-l nodes=node02+node01", on="node02+node01")
    healthy = lab.start("bob", "-l nodes=node03", on="node03")
    watcher = shipped(lab)
    lab.crash("node01")

    # On 2.5, a live first node ends the job by itself before the rule's ten minutes are over.
    ends_by_itself = lab.old and isinstance(lab, RealLab)
    stuck = (rerunnable, once_only, *([] if ends_by_itself else [first_node_lives]))
    watcher.until(lambda: all(watcher.happened("repaired", job) for job in stuck))

    assert watcher.changes_to(rerunnable) == ["qrerun -f"]
    assert watcher.changes_to(first_node_lives) == ([] if ends_by_itself else ["qrerun"])
    assert watcher.changes_to(once_only) == ["qdel -p"]
    assert watcher.changes_to(healthy) == []
    assert (lab.job(rerunnable).state, lab.job(once_only), lab.job(healthy).state) == (
        "Q",
        None,
        "R",
    )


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
    shown, answers = watcher.vouch_for(job)
    assert any("powered off" in decision.question for decision in shown.decisions)
    watcher.watchdog.repair(shown, answers)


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
    assert watcher.changes == [["qrerun", "-f", job]]


def test_a_suspended_job_on_a_dead_node_is_found(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    lab.must("root", f"qsig -s suspend {job}")
    lab.crash("node01")
    watcher = shipped(lab)
    assert "suspended" in tells(watcher, job)
    vouch(watcher, job)
    assert lab.job(job).state == "Q"


def test_a_person_can_vouch_after_a_server_restart(lab, shipped):
    job = lab.start("alice", "-l nodes=node01")
    lab.wait_until(lambda: lab.job(job).substate == 42)
    lab.crash("node01")
    lab.stop_server()
    lab.start_server()
    lab.wait_until(lambda: lab.nodes()["node02"].rectime)
    watcher = shipped(lab)
    vouch(watcher, job)
    assert watcher.changes == [["qrerun", "-f", job]]


@pytest.mark.parametrize("may_be_off", [[], ["NODE0[23]"]])
def test_nodes_that_may_be_off_do_not_count_as_many(lab, shipped, may_be_off):
    job = lab.start("alice", "-l nodes=node01")
    for node in ("node01", "node02", "node03"):
        lab.crash(node)
    watcher = shipped(lab, may_be_off=may_be_off)
    if may_be_off:
        watcher.until(lambda: watcher.happened("repaired", job))
        assert watcher.verdict("node02") is None
    else:
        assert "3 nodes fell silent together" in tells(watcher, job)


def test_a_wide_job_is_requeued_where_nodes_report_every_five_minutes(lab, shipped):
    if lab.old and isinstance(lab, RealLab):
        pytest.skip("on 2.5, the live first node ends the job by itself")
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
    assert watcher.changes == [["qrerun", job]]
