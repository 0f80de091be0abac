"""--rule, --user, --queue, --node, --since and --quiet, and nodes' short names."""

import json

import pytest

from tests.cli.helpers import old_journal, run
from tests.helpers import cli, failed_stage_in
from torquewatch.journal.state import Event


@pytest.fixture
def troubled(live, watch):
    """Alice's job 1 has failed its stage-in, and bob's job 2 is on the dead node01."""
    failed_stage_in(live)
    live.start("bob", "-l nodes=node01")
    watcher = watch(live, allow=[])
    live.crash("node01")
    watcher.watch(900)
    return watcher


def subjects(watcher, command, words):
    answer = json.loads(run(watcher, command, *words.split(), "--format", "json").stdout)
    return {entry["subject"] for entry in (answer["findings"] if command == "report" else answer)}


@pytest.mark.parametrize("command", ["report", "history"])
def test_a_selection_shows_only_its_part(troubled, command):
    expected = {
        "--user ALICE": {"1.head"},
        "--user ali": set(),
        "--user %": set(),
        "--user alice,bob": {"1.head", "2.head"},
        "--queue batch --user bob": {"2.head"},
        "--node Node01": {"node01", "2.head"},
        "--node node01.example.org": {"node01", "2.head"},
        "--node node0": set(),
        "--node node01 --user alice": set(),
        "--rule node-down --rule Stage-In-Failed": {"node01", "1.head"},
        "--rule node-down --node node01": {"node01"},
    }
    assert {words: subjects(troubled, command, words) for words in expected} == expected


@pytest.mark.parametrize("command", ["report", "history"])
def test_a_wrong_or_empty_name_is_refused(armed, command):
    result = run(armed, command, "--rule", "node-dwon")
    assert (result.exit_code, "nearest valid one is 'node-down'" in result.stderr) == (2, True)
    assert run(armed, command, "--user", "").exit_code == 2


def test_a_selection_never_speaks_for_the_cluster(troubled):
    result = run(troubled, "report", "--user", "carol")
    assert result.exit_code == 0
    assert "only for user carol: no finding" in result.stdout
    assert "Outside this selection: 3 findings" in result.stdout
    assert "nothing stuck" not in result.stdout
    assert run(troubled, "report", "--user", "bob").exit_code == 1


def test_a_selection_that_was_not_checked_is_not_well(live, watch):
    watcher = watch(live, rules={"node-down": "enabled = false"})
    for words in ("--node node9", "--queue bach", "--rule node-down"):
        result = run(watcher, "report", "--quiet", *words.split())
        assert (result.exit_code, "Not known" in result.stdout) == (3, True), words
    live.submit("alice", "-h")
    live.stop_scheduler()
    for words in ("--user alice", "--rule scheduler-hold"):
        assert run(watcher, "report", *words.split()).exit_code == 3, words


def test_quiet_is_silent_only_when_all_is_known_to_be_well(live, armed):
    result = run(armed, "report", "--quiet")
    assert (result.exit_code, result.output) == (0, "")
    failed_stage_in(live)
    assert "stage-in-failed" in run(armed, "report", "--quiet").stdout
    assert run(armed, "report", "--quiet", "--user", "bob").output == ""
    live.stop_server()
    assert "could not be read" in run(armed, "report", "--quiet", "--user", "bob").stdout


def test_history_since(live, troubled):
    live.clock.sleep(7200)
    run(troubled, "ignore", "7", "--why", "mine", "--for", "1h")
    for since in ("1h", "90 minutes ago", "01:00:00"):
        (line,) = run(troubled, "history", "--since", since).stdout.splitlines()
        assert "job 7 is ignored" in line
    for since in ("3 hours", "yesterday", "2020-01-01", "2020-01-01T09:00Z"):
        assert "found" in run(troubled, "history", "--since", since).stdout
    for since in ("30", "soon", "2999-01-01", ""):
        assert run(troubled, "history", "--since", since).exit_code == 2


def test_history_selects_in_a_journal_of_0_1_1(tmp_path):
    config = old_journal(tmp_path)

    def found(*words):
        events = json.loads(cli("history", *words, "--format", "json", config=config).stdout)
        return {event["subject"] for event in events}

    assert found("--user", "alice") == found("--queue", "batch") == {"1.head"}
    assert found("--node", "node03") == {"1.head", "2.head", "node03"}


def record(watcher, *events):
    journal = watcher.watchdog.journal
    journal.save(journal.load(), [Event(watcher.lab.clock.wall(), *event) for event in events])


def test_history_knows_a_node_by_either_name_and_a_removed_rule(armed):
    names = ("N1.a.org", "n1.b.org", "n1", "n10")
    record(armed, *(("found", "old-rule", name, "down") for name in names))
    assert subjects(armed, "history", "n1") == set(names[:3])
    assert subjects(armed, "history", "n1.a.org") == {"N1.a.org", "n1"}
    assert subjects(armed, "history", "--rule old-rule") == set(names)
    assert run(armed, "history", "n2", "--rule", "old-rule").exit_code == 0


def test_history_says_when_it_leaves_entries_out(armed):
    record(
        armed,
        *(
            ("found", "node-down", f"{n}.head", "", {"owner": "al", "cores": 1})
            for n in range(1200)
        ),
    )
    result = run(armed, "history", "--user", "al")
    assert "Only the newest 50" in result.stderr
    assert [line.split()[2] for line in result.stdout.splitlines()] == [
        f"{n}.head" for n in range(1150, 1200)
    ]


def test_history_says_who_vouched_and_who_was_warned(live, watch, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "carol")
    rules = {"never-fits": 'delete_after = "2d"'}
    watcher = watch(live, rules=rules, mail={"owners": True})
    job = live.submit("alice", "-l nodes=48")
    watcher.until(lambda: watcher.happened("warned", job), 900)
    run(watcher, "repair", job, stdin="y\n")
    lines = run(watcher, "history", "--user", "alice").stdout.splitlines()
    (warned,), (vouched,) = ([x for x in lines if f"] {k}: " in x] for k in ("warned", "vouched"))
    assert "It will be deleted after 20" in warned
    assert "carol said yes to: Should" in vouched
