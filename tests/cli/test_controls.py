"""`pause`, `resume` and `ignore`, against the simulator."""

import json

import pytest

from tests.cli.helpers import run
from tests.helpers import failed_stage_in
from torquewatch.journal.state import RuleState


def test_pause_outlives_a_restart_and_keeps_watching(live, armed):
    job = failed_stage_in(live)
    assert run(armed, "pause", "--why", "upgrade").exit_code == 2
    assert run(armed, "pause", "--why", "upgrade", "--for", "2 hours").exit_code == 0
    armed.restart()
    armed.watch(900)
    assert "upgrade" in armed.decision(job).reason
    assert json.loads(run(armed, "status", "--format", "json").stdout)["paused"]
    assert armed.changes == []
    run(armed, "resume")
    armed.poll()
    assert armed.changes


def test_a_pause_that_reaches_no_daemon_says_so(live, armed):
    pause = ("pause", "--why", "upgrade", "--for", "1h")
    assert "No daemon is polling" in run(armed, *pause).stderr
    armed.poll()
    assert run(armed, *pause).stderr == ""


def test_an_ignore_is_replaced_and_ended_in_any_letter_case(live, armed):
    for name in ("NODE03", "node03"):
        run(armed, "ignore", "--node", name, "--why", "mine", "--for", "1h")
    assert len(armed.watchdog.journal.load().controls) == 1
    run(armed, "ignore", "--node", "Node03", "--end")
    assert armed.watchdog.journal.load().controls == {}


def test_a_pause_counts_in_the_middle_of_a_poll(live, armed):
    failed_stage_in(live)
    live.clock.sleep(400)
    armed.before_repair = lambda: run(armed, "pause", "--why", "now", "--for", "1h")
    armed.poll()
    armed.poll()
    assert armed.changes == []


@pytest.mark.parametrize(
    "target", ["1", "1.head", "--user alice", "--queue batch", "--node NODE03"]
)
def test_ignore_lasts_until_its_end(live, armed, target):
    failed_stage_in(live)
    run(armed, "ignore", *target.split(), "--why", "mine", "--for", "20m")
    armed.watch(1100)
    assert armed.changes == []
    assert "mine" in run(armed, "status").stdout
    armed.watch(120)
    assert armed.changes


def test_ignore_can_be_ended_and_a_stopped_rule_restarted(live, armed):
    job = failed_stage_in(live)
    memory = armed.watchdog.journal.load()
    memory.rules["stage-in-failed"] = RuleState(stopped=True)
    armed.watchdog.journal.save(memory)
    run(armed, "ignore", job, "--why", "mine", "--for", "2d")
    run(armed, "ignore", job, "--end")
    armed.watch(400)
    assert "resume --rule stage-in-failed" in run(armed, "status").stdout
    assert armed.changes == []
    assert "stage-in-failed" in run(armed, "resume", "--rule", "stagein-failed").stderr
    run(armed, "resume", "--rule", "stage-in-failed")
    armed.poll()
    assert armed.changes


def test_several_jobs_are_ignored_and_ended_together(live, armed):
    jobs = [failed_stage_in(live) for _ in range(3)]
    assert run(armed, "ignore", "1", "x", "--why", "mine", "--for", "1h").exit_code == 2
    run(armed, "ignore", *jobs[:2], "--why", "mine", "--for", "1h")
    armed.watch(400)
    assert [bool(armed.changes_to(job)) for job in jobs] == [False, False, True]
    assert "job 2 is ignored" in run(armed, "history", "2").stdout
    assert "job 3 was not ignored" in run(armed, "ignore", "1", "2", "3", "--end").stdout
    assert armed.watchdog.journal.load().controls == {}


def test_a_nodes_short_name_covers_its_full_one(live, armed):
    live.crash("node03")
    run(armed, "ignore", "--node", "node03.a.org", "--why", "mine", "--for", "1h")
    armed.watch(900)
    assert "is ignored" in armed.decision("node03").reason
    for other in ("node0", "node03.b.org"):
        assert "nothing to end" in run(armed, "ignore", "--node", other, "--end").stdout
    assert "node03.a.org is no longer" in run(armed, "ignore", "--node", "node03", "--end").stdout
