"""`status` as a monitoring plugin, and what it says of a daemon that has stopped."""

import json
import re

from tests.cli.helpers import run
from tests.helpers import failed_stage_in
from torquewatch.journal.locks import locked

LINE = re.compile(r"TORQUEWATCH (\w+): ([^|\n]+) \|((?: \w+=\d+s?;;;0)+)\n")


def check(watcher):
    result = run(watcher, "status", "--format", "nagios")
    level, text, data = LINE.fullmatch(result.stdout).groups()
    assert ("OK", "WARNING", "CRITICAL", "UNKNOWN")[result.exit_code] == level
    assert len(result.stdout.encode()) < 1024
    return level, text, dict(re.findall(r"(\w+)=(\d+)", data))


def test_a_finding_warns_once_it_needs_a_person(live, watch):
    watcher = watch(live, allow=[])
    assert live.run("alice", "qsub", "-W", "stagein=a@head:/|x=1\n" + "é" * 5000).ok
    live.clock.sleep(60)
    watcher.poll()
    level, _, data = check(watcher)
    assert (level, data["waiting"]) == ("OK", "1")
    watcher.watch(400)
    level, text, data = check(watcher)
    assert (level, data["for_a_person"], "stage-in-failed" in text) == ("WARNING", "1", True)


def test_a_critical_finding_counts_once_it_is_due(live, armed):
    armed.poll()
    live.stop_scheduler()
    armed.watch(120)
    assert check(armed)[0] == "UNKNOWN"
    armed.watch(400)
    level, text, _ = check(armed)
    assert (level, "scheduler-stalled" in text) == ("CRITICAL", True)


def test_an_unreadable_cluster_has_no_counts(live, armed):
    live.stop_server()
    armed.poll()
    level, _, data = check(armed)
    assert (level, "findings" in data) == ("UNKNOWN", False)


def test_a_daemon_that_never_ran_or_hangs_is_critical(live, armed):
    assert check(armed)[0] == "CRITICAL"
    armed.poll()
    assert check(armed)[0] == "OK"
    live.clock.sleep(600)
    level, text, data = check(armed)
    assert (level, "10 min ago" in text, "findings" in data) == ("CRITICAL", True, False)


def test_a_daemon_that_has_just_ended_is_not_called_polling(armed):
    with locked(armed.site.config.state_dir / "daemon.lock", 0, "busy"):
        armed.poll()
        assert check(armed)[0] == "OK"
    assert check(armed)[0] == "CRITICAL"
    assert "no daemon is polling" in run(armed, "status").stdout
    assert not json.loads(run(armed, "status", "--format", "json").stdout)["polling"]


def test_its_own_failure_is_unknown(armed):
    armed.config_path.write_text("allow = 7 |")
    result = run(armed, "status", "--format", "nagios")
    assert (result.exit_code, result.stdout.count("\n")) == (3, 1)
    assert result.stdout.startswith("TORQUEWATCH UNKNOWN: ")


def test_a_mistyped_option_is_unknown_and_not_critical(armed):
    result = run(armed, "status", "--format", "nagios", "--confg", "x")
    assert (result.exit_code, result.stdout[:21]) == (3, "TORQUEWATCH UNKNOWN: ")
    assert run(armed, "status", "--confg", "x").exit_code == 2


def test_status_says_what_each_waiting_finding_is(live, armed):
    failed_stage_in(live)
    armed.poll()
    waiting = r"waiting +1.head  stage-in-failed: stage-in failed .*in.dat.*due in 5 min"
    assert re.search(waiting, run(armed, "status").stdout)
