"""The rules that tell a person."""

import pytest

from tests.lab.real import RealLab


def finds(watcher, subject, rule):
    watcher.until(lambda: (watcher.verdict(subject) or [None])[0] == rule)
    return watcher.decision(subject).finding.summary


def test_never_fits_writes_the_limit_in_a_comment(scheduled_lab, watch):
    lab = scheduled_lab
    job = lab.submit("alice", "-h -l mem=760gb")
    fitting = lab.submit("alice", "-l nodes=3:ppn=4,mem=30gb")
    if not isinstance(lab, RealLab):
        lab.cluster.scheduler.paused = True  # the simulated scheduler does not count memory
    lab.must("alice", f"qrls {job}")
    watcher = watch(lab)
    watcher.until(lambda: watcher.verdict(job) == ("never-fits", "tell"))
    assert "the largest that fits is 1 node of 1 core with mem" in lab.job(job).comment
    assert watcher.changes_to(job) == ["comment"]
    assert watcher.verdict(fitting) is None


def test_a_dependency_on_a_job_that_was_purged(lab, watch):
    if not lab.old:
        pytest.skip("later servers start the dependant")
    first = lab.submit("bob", "-h")
    job = lab.submit("bob", f"-W depend=afterok:{first}")
    watcher = watch(lab)
    watcher.poll()
    assert watcher.verdict(job) is None
    lab.clock.sleep(3)
    lab.must("root", f"qdel -p {first}")
    assert "no longer exists" in finds(watcher, job, "dependency-never-met")


def test_the_wrong_kind_of_dependency(lab, watch):
    array = lab.submit("alice", "-h -t 1-2")
    lab.wait_until(lambda: lab.must("root", f"qstat -t '{array}'"))
    job = lab.submit("alice", f"-W depend=afterok:{array}")
    summary = finds(watch(lab), job, "dependency-never-met")
    in_log = lab.old and isinstance(lab, RealLab)
    assert ("Arrays may only be given array dependencies" if in_log else "afterokarray") in summary


def test_a_job_that_cannot_finish_exiting(lab, watch):
    if isinstance(lab, RealLab) and not lab.old:
        pytest.skip("6.1 completes a job without waiting for the copy of its output")
    lab.hang_stage_out("node01")
    job = lab.start("alice", "-l nodes=node01", "sleep 3; echo output")
    quick = 'after = "10s"\nwhen.unchanged_for = { at_least = "5s" }'
    watcher = watch(lab, {"stuck-exiting": quick})
    watcher.until(lambda: watcher.verdict(job) == ("stuck-exiting", "tell"))
    assert watcher.changes == []
    if isinstance(lab, RealLab):
        return  # a real 2.5 completes the job by itself once its node drops the connection
    lab.crash("node01")
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes == [["qdel", "-p", job]]


def test_a_job_that_outlives_its_walltime(lab, watch):
    lab.ignore_walltime("node01")
    job = lab.start("alice", "-l nodes=node01,walltime=00:00:05")
    watcher = watch(lab, {"over-walltime": 'when.overrun = { at_least = "10s" }'})
    assert "past its walltime of 5 s" in finds(watcher, job, "over-walltime")


def test_a_restart_loop_is_handed_over_where_the_site_chooses(scheduled_lab, watch):
    lab = scheduled_lab
    lab.fail_prologue("node03")
    job = lab.submit("alice", "-l nodes=node03")
    watcher = watch(
        lab,
        {"restart-loop": 'after = "5s"\nrepair = ["hand-over"]\nattempts = 20\nretry_after = "1s"'},
    )
    finds(watcher, job, "restart-loop")
    watcher.until(lambda: watcher.happened("handed-over", job))
    assert lab.job(job).holds == "u"


def test_a_node_on_which_every_job_fails(lab, watch):
    watcher = watch(lab)
    for user in ("alice", "alice", "alice", "alice", "bob"):
        watcher.poll()
        assert watcher.verdict("node02") is None
        job = lab.start(user, "-l nodes=node02", "exit 1", on="node02")
        lab.wait_until(lambda job=job: lab.job(job).state == "C")
    assert "5 jobs of 2 users" in finds(watcher, "node02", "black-hole-node")


def test_a_down_node_until_someone_writes_a_note(lab, watch):
    watcher = watch(lab)
    lab.crash("node02")
    finds(watcher, "node02", "node-down")
    lab.must("root", "pbsnodes -N 'new power supply ordered' node02")
    watcher.poll()
    assert watcher.verdict("node02") is None


def test_a_scheduler_that_is_paused_and_then_gone(scheduled_lab, watch):
    lab = scheduled_lab
    lab.pause_scheduler()
    lab.clock.sleep(6)
    job = lab.submit("alice")
    watcher = watch(lab, {"unknown-to-scheduler": 'when.unchanged_for = { at_least = "15s" }'})
    assert "does not list it" in finds(watcher, job, "unknown-to-scheduler")
    lab.stop_scheduler()
    watcher.poll()
    assert "does not answer" in finds(watcher, "cluster", "scheduler-stalled")
    assert not watcher.happened("cleared", job)


def test_users_text_hides_no_job_and_changes_none(lab, watch):
    running = lab.start("bob")
    forgery = f"x\n\nJob Id: {running}\n    job_state = W\n    substate = 37"
    markup = f"x</Account_Name></Job><Job><Job_Id>{running}</Job_Id><job_state>W</job_state>"
    for account in (forgery, markup, "latin\udce9", "esc\x1b[2J", "a&b", "x" * 900):
        assert lab.run("alice", "qsub", "-h", "-A", account, stdin="sleep 1\n").ok
    watcher = watch(lab)
    watcher.watch(10)
    snapshot = watcher.last.assessment.snapshot
    assert sorted(job.state for job in snapshot.jobs.values()) == [*"HHHHHH", "R"]
    assert snapshot.jobs[running].state == "R"
    assert not snapshot.failed
    assert watcher.changes == []


def test_the_comment_goes_when_the_owner_mends_the_request(scheduled_lab, watch):
    lab = scheduled_lab
    lab.start("bob", "-l nodes=3:ppn=4")
    job = lab.submit("alice", "-l mem=760gb")
    watcher = watch(lab)
    watcher.until(lambda: "760" in lab.job(job).comment)
    lab.must("alice", f"qalter -l mem=380gb {job}")
    watcher.until(lambda: "380" in lab.job(job).comment)
    lab.must("alice", f"qalter -l mem=1gb {job}")
    watcher.until(lambda: not lab.job(job).comment)
    watcher.watch(10)
    assert watcher.changes_to(job) == ["comment"] * 3
    assert (watcher.verdict(job) or [None])[0] != "never-fits"


def test_many_jobs_that_have_just_left_fail_no_read(lab, watch):
    job = lab.submit("alice", "-h")
    vanished = [f"{number}.head" for number in range(900, 930)]
    reader = watch(lab).watchdog.cluster.reader
    assert list(reader.jobs([*vanished, job])) == [job]


def test_a_dependency_that_was_met_is_no_fault_under_the_owners_hold(lab, watch):
    first = lab.submit("alice", "-h", "sleep 1")
    lab.submit("alice", f"-h -W depend=afterok:{first}")
    array = lab.submit("alice", f"-t 1-2 -a 203701010000 -W depend=afterok:{first}")
    lab.must("alice", f"qrls {first}")
    lab.dispatch(first, "node01")
    lab.wait_until(lambda: lab.job(first) is None)
    if not lab.old:  # 2.5 never releases an array that waits for a plain job
        lab.must("alice", f"qhold '{array}'")
    subjects = {decision.finding.subject for decision in watch(lab).poll().assessment.stuck}
    assert subjects <= ({array} if lab.old else set())
