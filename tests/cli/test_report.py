"""`report` and `capture`, against the simulator."""

import json
import stat

from tests.cli.helpers import run
from tests.helpers import cli, failed_stage_in, report_from

FIELDS = {"rule", "subject", "summary", "evidence", "decision", "reason", "commands"}


def test_report_exit_statuses(live, armed):
    assert run(armed, "report").exit_code == 0
    job = failed_stage_in(live)
    live.clock.sleep(400)
    result = run(armed, "report", "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1
    assert finding.keys() >= FIELDS
    assert finding["commands"][0] == ["qhold", "-h", "o", job]
    assert live.job(job).holds == ""
    assert not armed.site.config.state_dir.exists()
    assert run(armed, "report", "--nonsense").exit_code == 2
    live.stop_server()
    assert run(armed, "report").exit_code == 3


def test_report_from_a_folder_that_is_missing_empty_or_garbled(tmp_path):
    assert cli("report", "--from", tmp_path / "none").exit_code == 2
    assert cli("report", "--from", tmp_path).exit_code == 3
    (tmp_path / "qstat-f.out").write_text("qstat: cannot connect to server\n")
    result = cli("report", "--from", tmp_path)
    assert (result.exit_code, "not the output of qstat -f" in result.stdout) == (3, True)


def test_report_decides_as_the_daemon_would(live, armed):
    parent = live.submit("alice", "-t 1-2 -a 203701010000")
    armed.poll()
    live.cluster.lose_members(parent)
    live.clock.sleep(7200)
    assert "repair:" in run(armed, "report").stdout
    armed.watch(600)
    assert "wait: the fault must last 1 h first; due in 50 min" in run(armed, "report").stdout


def test_the_report_leads_with_the_fault_and_stays_short(live, armed):
    live.server.nodes["node01"].cores = 40
    live.must("root", "pbsnodes -o node02 node03")
    for _ in range(40):
        live.start("bob", "-l nodes=1")
    live.must("root", "pbsnodes -c node02 node03")
    failed_stage_in(live)
    live.crash("node01")
    live.clock.sleep(900)
    lines = run(armed, "report").stdout.splitlines()
    assert lines[2].startswith("node01: node-down, job-on-dead-node  (41 findings")
    assert "  ... and 31 more (bob 31); --all shows them" in lines
    assert len(lines) < 50
    assert run(armed, "report", "--all").stdout.count("would run: qrerun") == 40


def test_users_text_reaches_no_terminal_raw(live, armed):
    assert live.run("alice", "qsub", "-W", "stagein=a@head:/\x1b[2J\u202e\x9b\nx" + "y" * 10**5).ok
    live.clock.sleep(400)
    armed.poll()
    for words in (
        ["report"],
        ["explain", "1"],
        ["history", "1"],
        ["status"],
        ["report", "--format", "json"],
    ):
        text = run(armed, *words).stdout
        assert all(line.isprintable() and len(line) < 3000 for line in text.split("\n")), words


def test_a_capture_gives_the_same_report_and_keeps_no_secret(live, armed, tmp_path):
    live.submit("bob", "-h -t 1-2 -v TOKEN=secret")
    failed_stage_in(live)
    live.crash("node03")
    live.submit("alice", "-l nodes=node03")
    armed.watch(60)
    folder = tmp_path / "capture"
    assert run(armed, "capture", folder).exit_code == 0
    saved, now = report_from(folder), json.loads(run(armed, "report", "--format", "json").stdout)
    assert [f["summary"] for f in saved["findings"]] == [f["summary"] for f in now["findings"]]
    assert (saved["jobs"], saved["unknown"], len(saved["findings"])) == (5, [], 3)
    state = armed.site.config.state_dir
    for path in (folder, state, *folder.rglob("*"), *state.iterdir()):
        assert not path.stat().st_mode & stat.S_IRWXO, path
        assert path.is_dir() or b"secret" not in path.read_bytes()
    assert run(armed, "capture", folder).exit_code == 2


def test_a_hold_that_maui_was_not_asked_about_is_not_called_unexplained(live, watch):
    live.crash("node03")
    for _ in range(45):
        live.submit("alice", "-l nodes=node03")
    live.clock.sleep(400)
    said = run(watch(live), "report", "--all").stdout
    assert "it was not asked why it holds 5 jobs" in said
    assert "unexplained-hold" not in said
