"""What is allowed, budgets, and rules that stop."""

from contextlib import suppress
from itertools import count, pairwise

import pytest

from tests.contract.stages import HOUR, batch_held
from tests.helpers import failed_stage_in, orphan
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Killed, is_change
from torquewatch.system.process import Result


def test_a_rule_stops_after_five_failures(sim, watch):
    jobs = [failed_stage_in(sim) for _ in range(8)]
    watcher, tried = watch(sim), []
    watcher.intercept = lambda argv, run: (
        (tried.append(argv), Result(argv))[1] if is_change(argv) else run()
    )
    watcher.watch(900)
    assert len(tried) == 5
    assert all("resume --rule stage-in-failed" in watcher.decision(job).reason for job in jobs)


def test_a_hold_starts_only_if_it_can_be_lifted(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim, allow=["hold", "comment"])
    watcher.watch(900)
    assert watcher.decision(job).not_allowed == ["release"]
    assert watcher.changes == []


def test_no_budget_and_no_disabled_rule_keeps_a_hold_in_place(sim, watch):
    job = failed_stage_in(sim)
    watch(sim).watch(600)
    watcher = watch(
        sim, rules={"stage-in-failed": "enabled = false"}, budgets={"release": 0, "comment": 0}
    )
    watcher.poll()
    assert sim.job(job).holds == ""


def fail_stage_in(lab, user):
    job = lab.server.jobs[lab.submit(user, "-W stagein=in@head:/data/in")]
    lab.server.start(job, {"node01": 1})
    return job.id


def test_a_flood_keeps_to_the_budget_and_starves_nobody(watch):
    lab = SimulatedLab(scheduler="none")
    for _ in range(5000):
        fail_stage_in(lab, "alice")
    lab.clock.sleep(310)
    watcher = watch(lab)
    watcher.poll()
    assert sum(argv[0] == "qhold" for argv in watcher.changes) == 1800
    late = fail_stage_in(lab, "bob")
    lab.clock.sleep(310)
    watcher.restart()
    watcher.poll()
    assert watcher.changes_to(late) == ["qhold -h o", "comment"]
    assert sum(argv[0] == "qhold" for argv in watcher.changes) == 1801
    assert "Held for 3 h" in lab.job("1.head").comment
    assert "Held for 30 min" in lab.job(late).comment


@pytest.mark.parametrize("users", [["alice"], [f"user{number}" for number in range(20)]])
def test_a_floods_reservations_stay_free(watch, users):
    """A tenth of 5,000 jobs, and of the default budget."""
    lab = SimulatedLab(scheduler="none")
    for user in users * (500 // len(users)):
        fail_stage_in(lab, user)
    watcher = watch(lab, budgets={"hold": 200, "comment": 200}, poll_interval="20m")
    held = []
    for _ in range(9):
        lab.clock.sleep(1200)
        watcher.poll()
        held.append(sum(bool(job.holds) for job in lab.server.jobs.values()))
        for job in [job for job in lab.server.jobs.values() if job.state == "Q"]:
            lab.server.start(job, {"node01": 1})
    assert held == sorted(held)
    assert held[-1] == 500


def test_a_purge_that_keeps_failing_uses_up_the_attempts(watch):
    lab = SimulatedLab("2.5.13", "none")
    parent = orphan(lab, watch)
    watcher, purges = watch(lab), []
    watcher.intercept = lambda argv, run: (
        purges.append(lab.clock.monotonic()) or Result(argv, 1) if "-p" in argv else run()
    )
    watcher.watch(8 * HOUR)
    assert [round((b - a) / 60) for a, b in pairwise(purges)] == [10, 30]
    assert "all 3 attempts are used up" in watcher.decision(parent).reason


def test_a_small_budget_keeps_something_back_for_other_users(sim, watch):
    jobs = [failed_stage_in(sim) for _ in range(5)]
    watcher = watch(sim, budgets={"hold": 5})
    watcher.watch(600)
    assert sum(bool(sim.job(job).holds) for job in jobs) == 4
    late = failed_stage_in(sim, "bob")
    watcher.watch(600)
    assert sim.job(late).holds == "o"


@pytest.mark.parametrize("failures", [1, 99])
def test_a_comment_that_failed_is_tried_again_but_not_for_ever(sim, watch, failures):
    job = sim.submit("alice", "-l nodes=1:ppn=64")
    watcher, tries = watch(sim), count()
    watcher.intercept = lambda argv, run: (
        Result(argv, 1) if is_change(argv) and next(tries) < failures else run()
    )
    watcher.watch(2 * HOUR)
    assert (next(tries), bool(sim.job(job).comment)) == ((2, True) if failures == 1 else (3, False))
    assert watcher.verdict(job) == ("never-fits", "tell")


def test_a_wait_far_past_its_time_goes_to_a_person_and_is_still_repaired(sim, watch):
    job, watcher = batch_held(sim), watch(sim)
    watcher.watch(HOUR)
    assert watcher.verdict(job) == ("rm-failure", "wait")
    watcher.watch(900)
    assert watcher.decision(job).needs_a_person
    assert "it has waited 1 h" in watcher.decision(job).reason
    sim.boot("node03")
    watcher.until(lambda: watcher.happened("repaired", job), limit=900)


def test_a_lift_that_is_always_called_off_goes_to_a_person(sim, watch):
    job, watcher = failed_stage_in(sim), watch(sim)
    watcher.watch(600)
    watcher.intercept = lambda argv, run: Result(argv, 1) if argv[-1] == job else run()
    watcher.watch(2400)
    assert watcher.decision(job).needs_a_person
    assert f"qrls -h o {job}" in watcher.decision(job).reason


def test_crashes_before_a_comment_do_not_stop_its_rule(sim, watch):
    sim.cluster.scheduler.paused = True
    for _ in range(6):
        sim.submit("alice", "-l nodes=48")
    watcher = watch(sim)

    def crash(argv, run):
        if argv[0] == "qalter":
            raise Killed
        return run()

    watcher.intercept = crash
    for _ in range(60):
        with suppress(Killed):
            watcher.poll()
        watcher.restart()
        sim.clock.sleep(60)
    state = watcher.watchdog.journal.load()
    assert sum(bool(repair.failed_comments) for repair in state.repairs.values()) == 6
    assert not any(rule.stopped for rule in state.rules.values())
