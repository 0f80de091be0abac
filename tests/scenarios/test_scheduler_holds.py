import pytest


def scheduler_holds(watcher, job):
    decision = watcher.decision(job)
    return decision.finding.value("scheduler_holds") if decision else ()


def failed_start(lab, options):
    """The scheduler starts the job on a node that died a moment ago."""
    lab.crash("node03")
    job = lab.submit("alice", options)
    lab.wait_until(lambda: lab.job(job).start_count)
    return job


def test_a_batch_hold_is_released_once_the_node_is_back(scheduled_lab, watch):
    lab = scheduled_lab
    filler = lab.start("bob", "-l nodes=node01:ppn=4")
    held_by_admin = lab.submit("bob", "-l nodes=node01")
    lab.batch_hold(held_by_admin)
    job = failed_start(lab, "-l nodes=node03")
    watcher = watch(lab, user="watcher")

    watcher.until(lambda: "batch" in scheduler_holds(watcher, job))
    watcher.watch(10)
    assert watcher.verdict(job) == ("rm-failure", "wait")
    assert "node03" in watcher.decision(job).reason
    assert "neednodes could not be checked" in watcher.decision(job).reason
    assert watcher.changes == []

    lab.boot("node03")
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job)[0] in ("releasehold -b", "mjobctl -u batch")
    assert watcher.changes_to(held_by_admin) == watcher.changes_to(filler) == []
    lab.wait_until(lambda: lab.job(job).state == "R")


def test_an_administrators_hold_after_a_defer_is_not_lifted(scheduled_lab, watch):
    lab = scheduled_lab
    job = failed_start(lab, "-l nodes=node03")
    watcher = watch(lab)
    watcher.until(lambda: scheduler_holds(watcher, job) == ("defer",))
    lab.batch_hold(job)
    lab.boot("node03")
    watcher.until(lambda: watcher.verdict(job) == ("rm-failure", "tell"))
    watcher.watch(70)
    assert "batch" in scheduler_holds(watcher, job)
    assert watcher.changes == []


def test_a_stale_neednodes_is_put_right(scheduled_lab, watch):
    lab = scheduled_lab
    lab.start("bob", "-l nodes=node01:ppn=4+node02:ppn=4")
    job = failed_start(lab, "-l nodes=1:ppn=4")
    lab.wait_until(lambda: lab.job(job).state == "Q")
    lab.must("root", f"qalter -l neednodes=node03:ppn=4 {job}")
    watcher = watch(lab)
    watcher.until(lambda: watcher.changes)
    assert watcher.changes == [["qalter", "-l", "neednodes=1:ppn=4", job]]
    assert lab.job(job).neednodes == "1:ppn=4"


def test_an_array_member_is_released_alone(scheduled_lab, watch):
    lab = scheduled_lab
    if lab.scheduler != "maui":
        pytest.skip("how Moab reads such an id is not confirmed")
    lab.must("root", "pbsnodes -o node03")
    member = lab.submit("alice", "-t 1 -l nodes=node03").replace("[]", "[1]")
    watcher = watch(lab)
    watcher.until(lambda: "batch" in scheduler_holds(watcher, member))
    assert watcher.verdict(member) == ("scheduler-hold", "wait")
    lab.must("root", "pbsnodes -c node03")
    watcher.until(lambda: watcher.happened("repaired", member))
    assert watcher.changes == [["releasehold", "-b", r"1\[1\]"]]


def test_the_walltime_race_is_released_when_the_blocker_has_left(lab, watch):
    if lab.scheduler != "moab":
        pytest.skip("only Moab does this")
    lab.ignore_walltime("node01")
    blocker = lab.start("bob", "-l nodes=node01:ppn=4,walltime=00:00:20")
    job = lab.submit("alice", "-l nodes=node01:ppn=4")
    watcher = watch(lab)
    watcher.until(lambda: watcher.verdict(job) == ("walltime-race", "wait"))
    watcher.watch(60)
    assert watcher.changes == []
    lab.must("root", f"qdel {blocker}")
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes == [["mjobctl", "-u", "batch", "2"]]
