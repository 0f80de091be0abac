"""Steps of the clock, and daylight saving time."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from tests.contract.stages import black_hole, first, on_dead_node
from tests.helpers import failed_stage_in
from tests.lab.simulated import SimulatedLab


@pytest.mark.parametrize("step", [86400, -86400])
def test_a_clock_step_ages_nothing_and_delays_little(sim, watch, step):
    job = on_dead_node(sim, "")
    watcher = watch(sim, confirm_off=None, trust_down_after="20m")
    watcher.watch(120)
    sim.server.wall_offset += step
    watcher.watch(1020)
    assert watcher.changes == []
    watcher.watch(300)
    assert watcher.changes_to(job) == ["qrerun -f"]


def test_a_failure_while_the_clock_was_ahead_is_counted_afresh(sim, watch):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(240)
    sim.server.wall_offset += 86400  # TORQUE tries again at once, and it fails again
    sim.clock.sleep(30)
    sim.server.wall_offset -= 86400
    watcher.watch(240)
    assert watcher.changes == []
    watcher.watch(120)
    assert watcher.changes


def test_a_clock_step_refills_no_budget_and_ends_no_pause(sim, watch):
    jobs = [sim.start("alice", "-l nodes=node01", "sleep 3500") for _ in range(3)]
    watcher = watch(sim, budgets={"requeue": 1})
    sim.crash("node01")
    watcher.watch(900)
    watcher.control("user", "bob")
    sim.server.wall_offset += 86400
    watcher.watch(1500)
    assert sum("qrerun -f" in watcher.changes_to(job) for job in jobs) == 1
    assert watcher.watchdog.state.controls["user bob"].until > watcher.last.assessment.view.steady


@pytest.mark.parametrize("change", [1_806_195_600, 1_824_944_400])
def test_daylight_saving_time_changes_nothing(watch, change, request):
    request.addfinalizer(lambda: (os.environ.update(TZ="UTC"), time.tzset()))
    os.environ["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    time.tzset()
    assert time.localtime(change - 1).tm_isdst != time.localtime(change).tm_isdst
    lab = SimulatedLab()
    lab.server.wall_offset += change - 120 - lab.server.now
    job = failed_stage_in(lab)
    watcher = watch(lab, rules={"stage-in-failed": 'retry_after = "5m"'})
    watcher.watch(240)
    assert watcher.changes == []
    lab.create_file("/data/in.dat")
    watcher.watch(480)
    assert lab.job(job).state == "R"


@pytest.mark.parametrize("step", [86400, -86400])
@pytest.mark.parametrize("command", ["qstat -B", "qstat -x"])
def test_a_clock_step_in_the_middle_of_a_poll(sim, watch, step, command):
    job = on_dead_node(sim, "")
    watcher = watch(sim)
    watcher.watch(120)
    first(watcher, command, stepping_the_clock(sim, step))
    watcher.watch(540)
    assert watcher.changes == []
    assert watcher.watchdog.state.last_poll.at <= watcher.watchdog.state.timeline.steady
    with closing(sqlite3.connect(watcher.watchdog.journal.path)) as journal:
        moments = journal.execute("SELECT value FROM memory WHERE kind = 'marks'").fetchall()
    assert max(float(at) for (at,) in moments) <= watcher.watchdog.state.timeline.steady
    watcher.watch(180)
    assert watcher.changes_to(job) == ["qrerun -f"]


def test_a_clock_step_in_the_last_look_ends_no_pause(sim, watch):
    on_dead_node(sim, "")
    sim.clock.sleep(700)
    watcher = watch(sim, confirm_off=None, trust_down_after="10m")

    def pause():
        watcher.control("pause")
        first(watcher, "pbsnodes", stepping_the_clock(sim, 86400))

    watcher.before_repair = pause
    watcher.poll()
    assert watcher.changes == []


def stepping_the_clock(lab, seconds):
    def answer(argv, run):
        lab.server.wall_offset += seconds
        return run()

    return answer


def test_a_step_back_to_an_earlier_day_hides_no_administrators_hold(sim, watch):
    job, watcher = failed_stage_in(sim), watch(sim)
    watcher.until(lambda: "Held for" in sim.job(job).comment)
    sim.server.wall_offset -= 86400
    sim.must("root", f"qhold -h o {job}")
    watcher.watch(3600)
    assert sim.job(job).holds == "o"
    assert "the clock has stepped back" in watcher.decision(job).reason


def test_failures_from_before_the_clock_stepped_back_still_grow_old(sim, watch):
    node = black_hole(sim)
    sim.clock.sleep(20)
    sim.server.wall_offset -= 86400
    watcher = watch(sim, allow=[])
    watcher.until(lambda: watcher.decision(node))
    watcher.until(lambda: not watcher.decision(node), limit=2 * 3600)


def test_a_qdel_from_before_the_clock_stepped_back_still_stops_a_requeue(sim, watch):
    watcher = watch(sim)
    sim.clock.sleep(86400)  # so that the day before has its file too
    job = on_dead_node(sim, "")
    sim.run("alice", "qdel", job)
    sim.server.wall_offset -= 86400
    watcher.watch(1800)
    assert watcher.changes == []
    assert "tried to delete it" in watcher.decision(job).reason
