"""A server or scheduler that is gone, hung, restarted, or does not do as it says."""

import sys

import pytest

from tests.contract.stages import FAILURES, HOUR, batch_held, first, on_dead_node
from tests.helpers import failed_stage_in, orphan
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import is_change
from torquewatch.reading.tracker import ReadLimits
from torquewatch.system.process import Result


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize(
    "command", ["qstat -B", "qselect", "qstat -x", "pbsnodes", "qstat -Q", "showq", sys.executable]
)
def test_a_failed_read_clears_nothing_and_is_said(sim, watch, command, failure):
    jobs = [
        failed_stage_in(sim),
        on_dead_node(sim),
        batch_held(sim),
        orphan(sim, watch),
        sim.submit("bob", "-h"),
    ]
    reader = "libtorque" if command == sys.executable else "commands"
    limits = ReadLimits(small_queue=0) if command == "qselect" else None
    watcher = watch(sim, allow=[], reader=reader, limits=limits)
    watcher.watch(120)
    assert all(map(watcher.decision, jobs[:4]))
    watcher.intercept = lambda argv, run: (
        FAILURES[failure](argv, run) if " ".join(argv).startswith(command) else run()
    )
    poll = watcher.poll()
    assert poll.assessment.snapshot.failed
    assert poll.assessment.unknown
    assert [event for event in poll.events if event.kind == "cleared"] == []


def test_an_outage_does_not_count_as_time_stuck(sim, watch):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.poll()
    watcher.intercept = FAILURES["gone"]
    watcher.watch(600)
    watcher.intercept = lambda argv, run: run()
    watcher.watch(240)
    assert watcher.changes == []
    watcher.watch(60)
    assert watcher.changes


def test_a_poll_that_fails_now_and_then_does_not_put_a_repair_off_for_ever(sim, watch):
    job, watcher = failed_stage_in(sim), watch(sim)
    for _ in range(6):
        watcher.watch(120)
        sim.clock.sleep(60)
        watcher.intercept = FAILURES["gone"]
        watcher.poll()
        watcher.intercept = lambda argv, run: run()
        sim.clock.sleep(60)
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]


@pytest.mark.parametrize("failure", ["gone", "hung"])
def test_the_server_goes_between_a_hold_and_its_comment(sim, watch, failure):
    job = failed_stage_in(sim)
    watcher = watch(sim)

    def then_fail(argv, run):
        watcher.intercept = FAILURES[failure]
        return run()

    first(watcher, "qhold", then_fail)
    watcher.watch(600)
    assert (sim.job(job).holds, sim.job(job).comment) == ("o", "")
    watcher.intercept = lambda argv, run: run()
    watcher.watch(HOUR)
    assert watcher.changes_to(job)[:4] == ["qhold -h o", "comment", "comment", "qrls -h o"]


def test_the_scheduler_goes_during_a_release(watch):
    lab = SimulatedLab(scheduler="moab")
    job = batch_held(lab)
    watcher = watch(lab)
    first(watcher, "mjobctl -u", lambda argv, run: (run(), lab.stop_scheduler())[0])
    watcher.watch(600)
    lab.boot("node03")
    watcher.watch(900)
    lab.start_scheduler()
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job) == ["mjobctl -u batch"]


def test_a_command_that_times_out_and_works_is_not_run_again(sim, watch):
    job = on_dead_node(sim, "")
    watcher = watch(sim)
    first(watcher, "qrerun", lambda argv, run: (run(), Result(argv, cut="timeout"))[1])
    watcher.watch(HOUR // 2)
    assert watcher.changes_to(job) == ["qrerun -f"]
    assert watcher.happened("repaired", job)


def test_a_command_that_exits_0_and_does_nothing_is_no_repair(sim, watch):
    job = on_dead_node(sim)
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: (
        (watcher.commands.append(argv), Result(argv))[1] if is_change(argv) else run()
    )
    watcher.watch(3 * HOUR)
    assert watcher.changes_to(job) == ["qrerun -f"] * 3
    assert not watcher.happened("repaired", job)
    assert "attempts are used up" in watcher.decision(job).reason


def test_a_refused_qdel_does_not_lead_to_a_purge(sim, watch):
    parent = orphan(sim, watch)
    watcher = watch(sim)
    first(watcher, "qdel", FAILURES["gone"])
    watcher.watch(2 * HOUR)
    assert watcher.changes == [["qdel", parent]]
    assert sim.job(parent) is None


def test_a_hold_whose_comment_fails_is_undone(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    first(watcher, "qalter", FAILURES["gone"])
    watcher.watch(420)
    assert watcher.changes_to(job)[:2] == ["qhold -h o", "qrls -h o"]


def test_too_few_rights_never_look_like_a_healthy_cluster(sim, watch):
    failed_stage_in(sim)
    for user in ("bob", "alice"):
        watcher = watch(sim, user=user)
        watcher.watch(600)
        assert watcher.last.assessment.exit_status == 3
        assert any("no operator's rights" in line for line in watcher.last.assessment.unknown)
        assert watcher.changes == []


@pytest.mark.parametrize("answer", ["gone", "hung"])
@pytest.mark.parametrize("late_by", [120, HOUR])
def test_a_hold_that_takes_effect_late_stays_in_sight(sim, watch, answer, late_by):
    job = failed_stage_in(sim)
    watcher = watch(sim, rules={"stage-in-failed": 'retry_after = "2h"'})
    first(watcher, "qhold", FAILURES[answer])
    watcher.watch(300 + late_by)
    sim.must("root", f"qhold -h o {job}")
    watcher.watch(3 * HOUR)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert f"qrls -h o {job}" in watcher.decision(job).reason
    assert watcher.changes == []


def test_a_command_may_still_wait_in_a_server_that_hung_for_long(sim, watch):
    job = on_dead_node(sim, "")
    watcher = watch(sim)

    def hang(argv, run):
        watcher.intercept = FAILURES["hung"]
        return Result(argv, cut="timeout")

    first(watcher, "qrerun", hang)
    watcher.watch(1800)
    watcher.intercept = lambda argv, run: run()
    watcher.poll()
    sim.must("root", f"qrerun -f {job}")
    watcher.watch(120)
    assert [event.detail["outcome"] for event in watcher.happened("result", job)] == ["worked"]
