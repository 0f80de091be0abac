"""A real pbs_sched. tests/scheduler/test_pbs_sched.py has the cases that need no cluster."""

import pytest

from tests.lab.real import RealLab
from torquewatch.checkup import check_everything
from torquewatch.diagnosis.submission import judge_submission
from torquewatch.reading.capture import RecordingRunner
from torquewatch.reading.saved import read_saved
from torquewatch.watchdog import Watchdog

AT_ONCE = {
    "scheduler-stalled": 'after = "5s"',
    "unknown-to-scheduler": 'after = "5s"\n[when]\nunchanged_for = { at_least = "5s" }',
}


@pytest.fixture
def bare_lab(lab):
    if not isinstance(lab, RealLab) or lab.scheduler != "none":
        pytest.skip("this needs a real cluster with no other scheduler")
    return lab


def start(lab):
    lab.control("start", "pbs_sched")
    lab.must("root", "qmgr -c 'set server scheduling = true'")


def findings(watcher):
    return {d.finding.rule.name: d.finding.summary for d in watcher.last.assessment.decisions}


def until_stalled(watcher, words):
    watcher.until(lambda: words in findings(watcher).get("scheduler-stalled", ""), 60)


@pytest.mark.parametrize("user", ["watcher", "root"])
def test_pbs_sched_is_recognised_and_missed(bare_lab, watch, tmp_path, user):
    lab, watcher = bare_lab, watch(bare_lab, AT_ONCE, user=user)
    assert watcher.poll().assessment.snapshot.policy.kind == "none"

    start(lab)
    watcher.restart()
    assert watcher.poll().assessment.snapshot.policy.kind == "pbs_sched"
    running = lab.submit("alice", "-l nodes=3:ppn=3,mem=900gb")
    lab.wait_until(lambda: lab.job(running).state == "R")
    waiting = lab.submit("bob", "-l nodes=1:ppn=4")
    watcher.watch(15)
    assert lab.job(waiting).state == "Q"
    assert (findings(watcher), watcher.last.assessment.unknown) == ({}, [])
    assert [c.level for c in check_everything(watcher.watchdog) if c.topic == "scheduler"] == ["ok"]

    recorder = RecordingRunner(lab.runner(user))
    snapshot = Watchdog(watcher.site, recorder, lab.clock, f"{user}@head").cluster.read()
    recorder.save(tmp_path / "saved", snapshot)
    saved = read_saved(tmp_path / "saved")
    assert (saved.policy.kind, saved.unknown) == ("pbs_sched", {})
    assert judge_submission(saved, (("mem", "900gb"),), "").verdict == "yes"

    lab.must("root", "qmgr -c 'set server scheduling = false'")
    until_stalled(watcher, "scheduling is off")
    lab.must("root", "qmgr -c 'set server scheduling = true'")
    watcher.until(lambda: not findings(watcher), 60)

    lab.shell("head", "kill -9 $(pgrep -x pbs_sched)")  # the head node has its own processes
    until_stalled(watcher, "pbs_sched is not running")
    watcher.restart()  # now only its comments on the jobs name it
    assert watcher.poll().assessment.snapshot.failed == {"scheduler"}
    start(lab)
    watcher.until(lambda: not findings(watcher), 60)
    assert watcher.changes == []


def test_pbs_sched_does_not_pack_two_nodes_onto_one_host(bare_lab):
    lab = bare_lab
    too_many, fitting = lab.submit("alice", "-l nodes=3"), lab.submit("bob", "-l nodes=2")
    lab.must("root", "qmgr -c 'delete node node03'")
    start(lab)
    lab.wait_until(lambda: lab.job(fitting).state == "R")
    log = lab.shell("head", f"cat {lab.home_inside}/sched_logs/*")
    assert f"{too_many};Job Deleted because it would never run" in log
