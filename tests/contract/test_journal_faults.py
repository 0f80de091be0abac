"""A journal that is full, damaged, lost or shared."""

import sqlite3

import pytest

from tests.contract.stages import HOUR
from tests.helpers import failed_stage_in
from torquewatch.plan.offers import Offer
from torquewatch.system.errors import JournalError


def test_a_full_disk_stops_repairs_and_not_watching(sim, watch):
    watcher = watch(sim)
    watcher.poll()
    journal = watcher.watchdog.journal
    connect = journal._connect

    def on_a_full_disk():
        database = connect()
        database.execute("PRAGMA max_page_count = 1")
        return database

    journal._connect = on_a_full_disk
    jobs = [failed_stage_in(sim) for _ in range(60)]
    watcher.watch(300)
    assert "full" in watcher.last.journal_fault
    assert watcher.verdict(jobs[0])
    assert watcher.changes == []
    journal.close()
    journal._connect = connect
    watcher.poll()
    assert watcher.changes


@pytest.mark.parametrize("damage", ["read-only", "corrupt", "later format"])
def test_a_journal_that_cannot_be_used_means_no_repair(sim, watch, damage):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.poll()
    journal = watcher.watchdog.journal
    journal.close()
    if damage == "read-only":
        journal._writable = False  # file modes do not stop root
    elif damage == "corrupt":
        journal.path.write_bytes(b"damaged" * 1000)
    else:
        sqlite3.connect(journal.path).execute("PRAGMA user_version = 99").connection.close()
    before = journal.path.read_bytes()
    watcher.watch(900)
    assert watcher.last.journal_fault
    assert watcher.verdict(job) == ("stage-in-failed", "repair")
    assert watcher.changes == []
    assert journal.path.read_bytes() == before
    with pytest.raises(JournalError):
        watcher.watchdog.repair(watcher.last.assessment, [Offer([watcher.decision(job)])], "root")


def test_a_hold_stays_in_sight_after_the_journal_is_lost(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    watcher.watchdog.journal.path.unlink()
    watcher.watch(HOUR)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert sim.job(job).holds == "o"


def test_repair_beside_a_daemon_does_nothing_twice(sim, watch):
    job = failed_stage_in(sim)
    sim.clock.sleep(400)
    daemon, person = watch(sim), watch(sim)
    shown = person.watchdog.prepare()
    daemon.poll()
    events = person.watchdog.repair(shown, [Offer(shown.decisions[:1])], "root")
    assert daemon.changes_to(job) == ["qhold -h o", "comment"]
    assert (person.changes, [event.kind for event in events]) == ([], ["skipped"])
