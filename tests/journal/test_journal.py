import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.helpers import CHECKOUT
from torquewatch.journal import store
from torquewatch.journal.layout import PLACES
from torquewatch.journal.locks import locked
from torquewatch.journal.outbox import Outbox
from torquewatch.journal.state import Control, Event, Observations, State
from torquewatch.journal.store import Journal
from torquewatch.system.clock import Clock
from torquewatch.system.errors import BusyError


def test_a_journal_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / store.FILE_NAME)) as database:
        database.executescript((CHECKOUT / "tests/data/journal-format-1.sql").read_text())
        (stored,) = database.execute("SELECT count(*) FROM events").fetchone()
    journal = Journal(tmp_path, Clock())
    state = journal.load()
    assert len(journal.events(None, 10**6)) == stored
    assert state.repairs["1.head"].hold.kind == "o"
    assert state.controls["user bob"].why == "a test"
    assert state.findings and state.observations.hold_histories
    assert state.observations.silent_since == {"node03": 1798880461}
    assert state.observations.silent_report == {"node03": 1798880401}
    assert state.observations.last_start == 1798880411


def test_every_field_of_the_state_is_stored():
    worked_out = {"observations", "spent", "observing", "warned_by_mail"}
    for record in (State, Observations, Outbox):
        stored = {place.field for place in PLACES if place.record is record}
        assert stored == set(record.__struct_fields__) - (worked_out if record is State else set())


def test_every_mark_of_format_1_keeps_its_meaning(tmp_path):
    marks = ("outage nodes", "failing nodes", "off a", "not-off b", "next mail bob", "next digest")
    with closing(sqlite3.connect(tmp_path / store.FILE_NAME)) as database, database:
        database.executescript((CHECKOUT / "tests/data/journal-format-1.sql").read_text())
        database.executemany("INSERT INTO memory VALUES ('marks', ?, '7.0')", [[m] for m in marks])
    journal = Journal(tmp_path, Clock())
    state, outbox = journal.load(), journal.load_outbox()
    assert state.observations.outage_until == state.observations.failing_at == {"nodes": 7}
    assert (state.confirmed_off_at, state.not_confirmed_at) == ({"a": 7}, {"b": 7})
    assert (outbox.next_mail_at, outbox.next_digest_at) == ({"bob": 7}, 7)


@pytest.mark.parametrize(("limit", "value"), [("MOST_EVENTS", 300), ("MOST_BYTES", 200_000)])
def test_it_stops_growing(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(store, limit, value)
    journal, sizes = Journal(tmp_path, Clock()), []
    state = journal.load()
    for turn in range(60):
        journal.save(state, [Event(turn, "found", "rule", "1.head", "x" * 500)] * 20)
        journal.prune(state)
        sizes.append(journal.path.stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[30]
    assert journal.events(None, 1)[0].at == 59


def test_saving_keeps_what_another_process_has_set(tmp_path):
    daemon, person = Journal(tmp_path, Clock()), Journal(tmp_path, Clock())
    daemons, persons = daemon.load(), person.load()
    paused = {"pause": Control("pause", "", "root", "why", 2e9)}
    person.save(replace(persons, controls=paused))
    daemon.save(replace(daemons, confirmed_off_at={"node01": 1}))
    assert daemon.load().controls == paused


def test_history_of_one_job_or_array(tmp_path):
    journal = Journal(tmp_path, Clock())
    subjects = ["1.head", "11.head", "1[].head", "1[2].head", "11[2].head", "node01.example.org"]
    journal.save(journal.load(), [Event(0, "found", "rule", subject, "") for subject in subjects])
    assert [event.subject for event in journal.events("1", 9)] == ["1.head"]
    assert [event.subject for event in journal.events("1[]", 9)] == ["1[].head", "1[2].head"]


def test_one_holder_of_a_lock_at_a_time(tmp_path):
    with (
        locked(tmp_path / "lock", 0, "busy"),
        pytest.raises(BusyError),
        locked(tmp_path / "lock", 0.1, "busy"),
    ):
        pass


def test_history_can_be_read_after_a_crash_in_the_middle_of_a_write(tmp_path):
    journal = Journal(tmp_path / "live", Clock())
    journal.save(journal.load(), [Event(0, "found", "rule", "1.head", "kept")])
    with closing(sqlite3.connect(journal.path)) as database:
        database.execute("PRAGMA cache_size = 1")  # so that the open write reaches the file
        database.execute("UPDATE events SET text = ?", ["half written" * 10**5])
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    reader = Journal(tmp_path / "crashed", Clock(), writable=False)
    assert [event.text for event in reader.events(None, 9)] == ["kept"]
