import pytest

from tests.lab.simulated import SimulatedLab
from torquewatch.simulator import cluster, scheduler_commands


@pytest.fixture
def maui_lab(lab, monkeypatch):
    if lab.scheduler != "maui":
        pytest.skip("only Maui does this")
    for command in (scheduler_commands.showhold, scheduler_commands.changeparam):
        monkeypatch.setitem(cluster._SCHEDULERS["maui"], command.__name__, command)
    return lab


def scheduler_holds(watcher, job):
    decision = watcher.decision(job)
    return tuple(decision.finding.evidence.get("scheduler_holds", ())) if decision else ()


def failed_start(lab, options):
    """The scheduler starts the job on a node that died a moment ago."""
    lab.crash("node03")
    job = lab.submit("alice", options)
    lab.wait_until(lambda: lab.job(job).start_count)
    return job


def test_a_batch_hold_is_released_once_the_node_is_back(scheduled_lab, watch):
    lab = scheduled_lab
    lab.start("bob", "-l nodes=node01:ppn=4")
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
    assert watcher.changes[0] in (["releasehold", "-b", "^3$"], ["mjobctl", "-u", "batch", "3"])
    assert {argv[-1].strip("^$") for argv in watcher.changes} == {"3"}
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
    assert watcher.changes == [["releasehold", "-b", r"^1\[1\]$"]]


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


def batch_held(lab):
    rows = map(str.split, lab.must("root", "showq").splitlines())
    return {row[0] for row in rows if row[2:3] == ["BatchHold"]}


@pytest.mark.parametrize("use_job_regex", ["TRUE", "FALSE"])
def test_a_release_lifts_no_other_jobs_hold(maui_lab, watch, use_job_regex):
    lab = maui_lab
    lab.must("root", f"changeparam USEJOBREGEX {use_job_regex}")
    lab.must("root", "pbsnodes -o node03")
    job = lab.submit("alice", "-l nodes=node03")
    member = lab.submit("alice", "-t 1 -l nodes=node03").replace("[]", "[1]")
    assert (job, member) == ("1.head", "2[1].head")
    for number in range(3, 13):
        lab.submit("bob", "-h" + " -t 1" * (number == 12))
    alike = {"10", "11", "12[1]"}
    for name in alike:
        lab.batch_hold("^" + name.replace("[", r"\[").replace("]", r"\]") + "$")
    watcher = watch(lab)
    watcher.until(lambda: all("batch" in scheduler_holds(watcher, j) for j in (job, member)))
    lab.must("root", "pbsnodes -c node03")
    watcher.until(lambda: all(watcher.happened("repaired", j) for j in (job, member)))
    assert batch_held(lab) == alike


BINDINGS = {
    "acl_hosts": ["create queue bound acl_hosts=node03"],
    "neednodes": [
        "set node node03 properties=big",
        "create queue bound resources_default.neednodes=big",
    ],
}


@pytest.mark.parametrize("binding", BINDINGS)
@pytest.mark.parametrize("user", ["root", "watcher"])
def test_a_hold_stays_while_the_queues_nodes_are_drained(scheduled_lab, watch, binding, user):
    lab = scheduled_lab
    usual = "set queue bound queue_type=execution,enabled=true,started=true"
    for line in (*BINDINGS[binding], usual):
        lab.must("root", f"qmgr -c '{line}'")
    if binding == "neednodes" and not lab.nodes()["node03"].features:
        pytest.skip("the simulated nodes have no features")
    lab.stop_scheduler()  # Maui reads a queue's binding only as it starts
    lab.start_scheduler()
    lab.must("root", "pbsnodes -o node03")
    lab.clock.sleep(15)
    job = lab.submit("alice", "-q bound -l nodes=1,walltime=01:00:00")
    watcher = watch(lab, user=user)
    watcher.until(lambda: "batch" in scheduler_holds(watcher, job))
    watcher.watch(90)
    assert watcher.verdict(job) == ("scheduler-hold", "wait")
    assert "node03" in watcher.decision(job).reason
    assert watcher.changes == []

    lab.must("root", "pbsnodes -c node03")
    watcher.until(lambda: watcher.happened("repaired", job))
    lab.wait_until(lambda: lab.job(job).nodes == ("node03",))
    assert len(watcher.changes) == 1


def overfill_showq(lab):
    if isinstance(lab, SimulatedLab):
        lab.cluster.scheduler.showq_room = 20
        for _ in range(30):
            lab.submit("bob", "-h")
    else:
        for _ in range(20):
            lab.must("bob", "bash -c 'for i in $(seq 199); do echo true | qsub -h; done'")


def test_a_hold_beyond_the_end_of_showq_is_found_and_released(maui_lab, watch):
    lab = maui_lab
    overfill_showq(lab)
    lab.must("root", "pbsnodes -o node03")
    job = lab.submit("alice", "-l nodes=node03")
    watcher = watch(lab)
    watcher.until(lambda: "batch" in scheduler_holds(watcher, job), limit=900)
    listing = lab.must("root", "showq")
    assert "output truncated" in listing
    assert "alice" not in listing
    assert "showq cut its list off" in watcher.last.assessment.snapshot.schedule.incomplete
    assert watcher.verdict(job) == ("scheduler-hold", "wait")

    lab.must("root", "pbsnodes -c node03")
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes == [["releasehold", "-b", f"^{job.partition('.')[0]}$"]]
    lab.wait_until(lambda: lab.job(job).state == "R")
