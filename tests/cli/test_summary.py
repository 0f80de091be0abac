"""`summary`, against the simulator and a journal of version 0.1.1."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.cli.helpers import old_journal, run
from tests.helpers import cli, failed_stage_in
from torquewatch.journal.state import Event


def figures(watcher, *words):
    return json.loads(run(watcher, "summary", "--format", "json", *words).stdout)


def lose_a_node(live, watcher):
    for user, cores in (("alice", 1), ("bob", 2), ("bob", 1)):
        live.start(user, f"-l nodes=node01:ppn={cores}", on=f"node01:ppn={cores}")
    live.crash("node01")
    watcher.watch(900)


@pytest.mark.parametrize("written_by", ["this version", "0.1.1"])
def test_it_counts_jobs_and_their_cores(live, armed, written_by, monkeypatch):
    monkeypatch.setattr("torquewatch.journal.tallies._BLOCK", 7)
    lose_a_node(live, armed)
    live.boot("node01")
    armed.watch(900)
    if written_by == "0.1.1":
        with closing(sqlite3.connect(armed.watchdog.journal.path)) as database, database:
            only_evidence = """'{' || substr(detail, instr(detail, '"evidence"'))"""
            database.execute(f"UPDATE events SET detail = {only_evidence} WHERE kind = 'found'")
            database.execute("DROP TABLE tallies")
    answer = figures(armed)
    total, (cause,) = answer["total"], answer["causes"]
    assert cause == {"rule": "job-on-dead-node", **total}
    assert (total["stuck"], total["repaired"], total["would_repair"]) == (3, 3, 0)
    assert 600 <= total["median_seconds_to_repair"] <= 1800
    hours = total["median_seconds_to_repair"] / 3600
    assert total["core_hours_freed"] == pytest.approx(4 * hours, rel=0.1)
    assert answer["users"] == [{"name": "bob", "stuck": 2}, {"name": "alice", "stuck": 1}]
    assert answer["nodes"] == [{"name": "node01", "stuck": 3}]
    text = run(armed, "summary").stdout
    assert "3 jobs stuck, 3 repaired" in text
    assert "node-down: node01" in text


@pytest.mark.parametrize("allow", [["comment", "hold", "release", "requeue"], []])
def test_the_daemons_tallies_give_what_the_entries_give(live, watch, allow, monkeypatch):
    monkeypatch.setattr("torquewatch.journal.tallies._BLOCK", 4)
    watcher = watch(live, allow=allow)
    journal = watcher.watchdog.journal
    journal.save(journal.load(), [Event(0, "tell", "never-fits", "90.head", "")] * 9)
    failed_stage_in(live)
    lose_a_node(live, watcher)
    live.boot("node01")
    watcher.watch(900)

    monkeypatch.setattr("torquewatch.journal.store.MOST_EVENTS", journal.last_event_number() - 9)
    watcher.poll()

    def answers():
        periods = (
            figures(watcher, "--since", since)
            for since in ("1970-01-01T00:00Z", "25m", "19m", "10m")
        )
        return [answer | {"since": "", "until": ""} for answer in periods]

    with_tallies = answers()
    with closing(sqlite3.connect(watcher.watchdog.journal.path)) as database, database:
        query = "SELECT count(*), min(start) - (SELECT min(id) FROM events) FROM tallies"
        blocks, from_first_entry = database.execute(query).fetchone()
        database.execute("DROP TABLE tallies")
    assert blocks >= 3 and 0 <= from_first_entry < 4
    monkeypatch.setattr("torquewatch.journal.tallies._BLOCK", 4000)
    assert with_tallies == answers()
    assert with_tallies[0]["total"]["stuck"] == 4


def test_a_dry_run_shows_what_would_have_been_done(live, watch):
    watcher = watch(live, allow=[])
    live.submit("alice", "-l nodes=48")  # it would only get a comment
    lose_a_node(live, watcher)
    total = figures(watcher)["total"]
    assert (total["stuck"], total["repaired"], total["would_repair"]) == (4, 0, 3)
    assert total["core_hours_would_free"] == pytest.approx(4 * 600 / 3600, rel=0.15)
    assert "3 jobs would have been repaired" in run(watcher, "summary").stdout


def test_a_finding_that_was_never_due_is_not_counted(live, armed):
    job = failed_stage_in(live)
    armed.poll()
    live.must("root", f"qdel -p {job}")
    armed.watch(400)
    assert armed.happened("found", job)
    assert "No stuck job is recorded" in run(armed, "summary").stdout


def test_dead_wood_frees_no_cores_and_needs_no_daemon(live, armed):
    live.submit("alice", "-l nodes=48")
    live.clock.sleep(7200)
    run(armed, "repair", stdin="y\n")
    answer = figures(armed)
    total = answer["total"]
    assert (total["repaired"], total["removed"], total["core_hours_freed"]) == (1, 1, 0)
    assert answer["users"] == [{"name": "alice", "stuck": 1}]


def test_the_period_notes_repeats_and_drains(live, armed):
    now, journal = live.clock.wall(), armed.watchdog.journal
    about = {"owner": "a\x1b[2J,b", "queue": "long", "nodes": ["n1", "n2"], "cores": 8}
    events = [
        Event(now - 9000, "found", "rm-failure", "1.head", "", about),
        Event(now - 9000, "repaired", "rm-failure", "2.head", "", {"seconds": 5}),
        *[Event(now, "repaired", "rm-failure", "1.head", "", {"seconds": 1800})] * 2,
        Event(now, "found", "stage-in-failed", "1.head", "", about),
        Event(now, "handed-over", "stage-in-failed", "1.head", ""),
        Event(now, "found", "held-for-weeks", "3.head", "", about | {"note": True}),
        Event(now, "tell", "held-for-weeks", "3.head", ""),
        Event(now, "repaired", "black-hole-node", "n7", "", {"seconds": 60, "action": "drain"}),
    ]
    journal.save(journal.load(), events)
    answer = figures(armed, "--since", "1h")
    counts = [answer["total"][name] for name in ("stuck", "repaired", "handed_over")]
    assert (counts, answer["total"]["core_hours_freed"]) == ([1, 1, 1], 8)
    assert (answer["covers_period"], len(answer["nodes"])) == (True, 2)
    text = run(armed, "summary").stdout
    assert "does not reach back that far" in text
    assert "black-hole-node: n7; drained: n7" in text
    assert "leave out 1 job of unknown size" in text
    assert "\x1b" not in text


def test_a_journal_of_0_1_1(tmp_path):
    words = "summary", "--since", "2020-01-01", "--format", "json"
    answer = json.loads(cli(*words, config=old_journal(tmp_path)).stdout)
    assert [cause["rule"] for cause in answer["causes"]] == ["rm-failure", "stage-in-failed"]
    assert answer["nodes"] == [{"name": "node03", "stuck": 2}]
    assert (answer["users"], answer["owner_unknown"]) == ([{"name": "alice", "stuck": 1}], 1)


def test_no_journal_is_not_good_news(armed):
    assert "no entries" in run(armed, "summary").stdout
    assert not figures(armed)["covers_period"]
    assert not armed.site.config.state_dir.exists()
