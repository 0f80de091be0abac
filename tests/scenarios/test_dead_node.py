import pytest


def test_jobs_are_taken_off_a_node_that_is_off(lab, watch):
    rerunnable = lab.start("alice", "-l nodes=node01")
    once_only = lab.start("alice", "-r n -l nodes=node01")
    first_node_lives = lab.start("bob", "-l nodes=node02+node01", on="node02+node01")
    healthy = lab.start("bob", "-l nodes=node03", on="node03")
    watcher = watch(lab)
    lab.crash("node01")

    stuck = (rerunnable, once_only, first_node_lives)
    watcher.until(lambda: all(watcher.happened("repaired", job) for job in stuck), limit=900)

    assert watcher.changes_to(rerunnable) == ["qrerun -f"]
    assert watcher.changes_to(first_node_lives) == ["qrerun"]
    assert watcher.changes_to(once_only) == ["qdel -p"]
    assert watcher.changes_to(healthy) == []
    assert (lab.job(rerunnable).state, lab.job(once_only), lab.job(healthy).state) == (
        "Q",
        None,
        "R",
    )


def test_no_process_of_the_old_run_meets_the_new_one(lab, watch):
    lab.must("root", "qmgr -c 'set server mom_job_sync = true'")
    job = lab.start(
        "alice", "-l nodes=2:ppn=4", lab.script_on_every_node(), on="node03:ppn=4+node02:ppn=4"
    )
    lab.wait_until(lambda: len(lab.runs_of(job)) == 2)
    old_run = lab.runs_of(job)
    watcher = watch(lab)
    lab.crash(lab.job(job).nodes[0])

    if not lab.version.startswith("6."):
        watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
        assert (watcher.changes, len(lab.runs_of(job))) == ([], 1)
        return
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job), limit=600)
    assert watcher.changes_to(job)[:3] == ["qrerun -f", "qhold -h o", "comment"]
    assert not lab.runs_of(job) & old_run
    lab.dispatch(job, "node01:ppn=4+node02:ppn=4")
    watcher.until(lambda: len(lab.runs_of(job)) == 2)
    assert len({run for _, run in lab.runs_of(job)}) == 1


def test_a_node_that_is_only_cut_off_keeps_its_job(lab, watch):
    job = lab.start("alice", "-l nodes=1:ppn=4", lab.script_on_every_node(), on="node03:ppn=4")
    lab.wait_until(lambda: lab.runs_of(job))
    running, node = lab.runs_of(job), lab.job(job).nodes[0]
    watcher = watch(lab)
    lab.unplug(node)

    watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
    assert "cut off" in watcher.decision(job).reason
    lab.plug(node)
    watcher.until(lambda: watcher.verdict(job) is None)
    assert watcher.changes == []
    assert lab.runs_of(job) == running


def test_living_nodes_are_spared_even_when_down_is_trusted(lab, watch):
    on_sick = lab.start("alice", "-l nodes=node01")
    on_drained = lab.start("bob", "-l nodes=node02", on="node02")
    lab.fail_health_check("node01")
    lab.must("root", "pbsnodes -o -N 'new disk on Monday' node02")
    watcher = watch(lab, confirm_off=None, trust_down_after="30s")
    watcher.until(lambda: lab.nodes()["node01"].down)
    watcher.watch(45)
    assert watcher.verdict(on_sick) is watcher.verdict(on_drained) is None
    assert watcher.changes == []


def test_a_server_restart_ages_nothing(lab, watch):
    job = lab.start("alice", "-l nodes=node01")
    watcher = watch(
        lab, {"job-on-dead-node": 'after = "100s"'}, confirm_off=None, trust_down_after="100s"
    )
    watcher.poll()
    lab.stop_server()
    watcher.watch(110)
    assert watcher.last.assessment.exit_status == 3
    lab.start_server()
    watcher.until(lambda: not lab.nodes()["node01"].down)
    assert watcher.changes == []
    assert lab.job(job).start_count == 1


@pytest.mark.parametrize("options", ["-r n", "-f"])
def test_what_cannot_be_requeued_goes_to_a_person(lab, watch, options):
    job = lab.start("alice", f"{options} -l nodes=node01")
    watcher = watch(lab, allow=["requeue"])
    lab.crash("node01")
    watcher.until(lambda: watcher.verdict(job) == ("job-on-dead-node", "tell"))
    assert watcher.changes == []
