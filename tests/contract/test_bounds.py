"""What is allowed, budgets, and rules that stop."""

import pytest

from tests.helpers import failed_stage_in
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import is_change
from torquewatch.process import Result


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
