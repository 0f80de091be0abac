"""What can happen to a job while torquewatch holds it, at the shipped times."""

import pytest

from tests.scenarios.stages import follow, retried, stage_in
from torquewatch.outputs.advice import owner_advice

WITHOUT_LOG = ["no folder", "log_events"]


@pytest.fixture
def held(lab, shipped, missing_file):
    def hold(log="readable"):
        if log == "log_events":
            lab.must("root", "qmgr -c 'set server log_events = 7'")
        job = stage_in(lab, "alice", missing_file)
        watcher = shipped(lab, **({"torque_home": "/nonexistent"} if log == "no folder" else {}))
        watcher.until(lambda: "Held for 30 min" in lab.job(job).comment)
        lab.clock.sleep(5)
        return job, watcher

    return hold


def assert_left_to_an_administrator(lab, watcher, job, why):
    watcher.watch(40 * 60)
    decision = watcher.decision(job)
    assert (decision.verdict, lab.job(job).holds) == ("tell", "o")
    assert why in decision.reason
    assert "torquewatch will not release it" in lab.job(job).comment
    assert (
        "qrls"
        not in owner_advice(watcher.last.assessment.view, decision.finding) + lab.job(job).comment
    )
    follow(lab, "root", decision.reason, "qrls -h o")
    watcher.watch(120)
    assert lab.job(job).holds == ""


@pytest.mark.parametrize("log", WITHOUT_LOG)
def test_torques_timer_is_not_taken_for_a_person_even_without_the_log(lab, held, log):
    job, watcher = held(log)
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))
    assert not watcher.happened("left", job)


def test_an_owners_acts_do_not_strand_it(lab, held):
    job, watcher = held()
    assessment = watcher.poll().assessment
    assert "qrls" not in owner_advice(assessment.view, assessment.decisions[0].finding)
    lab.must("alice", f"qalter -W stagein=/tmp/mended@head:/etc/hostname {job}")
    lab.submit("alice", f"-W depend=afterok:{job}")
    watcher.until(lambda: retried(lab, job) and watcher.happened("repaired", job))
    assert not watcher.happened("left", job)


def test_an_owners_hold_and_start_time_outlast_ours(lab, held):
    job, watcher = held()
    lab.must("alice", f"qalter -a 203701010000 {job}")
    lab.must("alice", f"qhold {job}")
    wanted = lab.job(job).execution_time
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))
    assert (lab.job(job).holds, lab.job(job).execution_time) == ("u", wanted)


def test_an_administrators_hold_on_top_of_ours_stays(lab, held):
    job, watcher = held()
    lab.must("root", f"qhold -h o {job}")
    assert_left_to_an_administrator(lab, watcher, job, "root@head put a hold on it too")


def test_without_the_log_a_change_goes_to_an_administrator(lab, held):
    job, watcher = held("no folder")
    lab.must("alice", f"qalter -N renamed {job}")
    assert_left_to_an_administrator(lab, watcher, job, "log does not show by whom")


def test_a_log_that_falls_silent_under_the_hold_is_not_trusted(lab, held):
    job, watcher = held()
    lab.must("root", "qmgr -c 'set server log_events = 7'")
    lab.must("root", f"qrls -h o {job}")
    lab.must("root", f"qhold -h o {job}")
    assert_left_to_an_administrator(lab, watcher, job, "log does not show by whom")
