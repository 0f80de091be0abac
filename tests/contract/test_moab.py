"""Moab's defers and messages, as its published output shows them."""

import pytest

from tests.contract.stages import HOUR
from tests.lab.simulated import SimulatedLab
from torquewatch.cluster.schedule import Message

RACE_OF_2014 = "nodes unavailable to start reserved job after 10 seconds (INFO: too few idle tasks)"


@pytest.fixture
def moab():
    return SimulatedLab(scheduler="moab")


def failed_start(lab, defer_time):
    lab.cluster.scheduler.defer_time = defer_time
    lab.crash("node03")
    return lab.submit("alice", "-l nodes=node03")


def say(lab, job, text, kind="[NONE]"):
    standing = lab.cluster.scheduler.standing(lab.server.jobs[job])
    standing.messages.append(Message(text, lab.server.now, lab.server.now + 86400, type=kind))
    return standing


def test_a_defer_is_waited_out_and_uses_no_attempt(moab, watch):
    job, watcher = failed_start(moab, HOUR), watch(moab)
    watcher.watch(120)
    moab.boot("node03")
    watcher.watch(1800)
    assert "Moab ends this defer by itself" in watcher.decision(job).reason
    watcher.watch(1800)
    assert (moab.job(job).state, watcher.changes) == ("R", [])


def test_many_releases_take_one_listing_a_poll(moab, watch):
    jobs = [failed_start(moab, 150) for _ in range(6)]
    watcher = watch(moab)
    watcher.watch(900)
    moab.boot("node03")
    watcher.until(lambda: watcher.changes or watcher.commands.clear(), limit=HOUR)
    assert all(watcher.changes_to(job) for job in jobs)
    assert sum("ALL" in argv for argv in watcher.commands) == 1


def test_a_very_long_defer_goes_to_a_person_who_can_end_it(moab, watch):
    job, watcher = failed_start(moab, 24 * HOUR), watch(moab)
    watcher.watch(120)
    moab.boot("node03")
    watcher.until(lambda: watcher.verdict(job) == ("rm-failure", "tell"), limit=2 * HOUR)
    watcher.watchdog.repair(*watcher.vouch_for(job))
    assert watcher.changes == [["mjobctl", "-u", "defer", "1"]]


@pytest.mark.parametrize("watched", [True, False])
def test_a_newer_message_does_not_displace_the_holds_cause(moab, watch, watched):
    job, watcher = failed_start(moab, 120), watch(moab)
    (watcher.watch if watched else moab.clock.sleep)(600)
    say(moab, job, "cannot modify job - cannot set attribute")
    moab.boot("node03")
    watcher.watch(900)
    assert watcher.changes == ([["mjobctl", "-u", "batch", "1"]] if watched else [])
    assert watcher.verdict(job) == (None if watched else ("rm-failure", "tell"))


def test_a_race_that_names_no_job_is_released_once_none_is_over_its_walltime(moab, watch):
    moab.ignore_walltime("node01")
    overrunning = moab.start("bob", "-l nodes=node01,walltime=00:00:20")
    job = moab.submit("alice", "-l nodes=node02")
    say(moab, job, RACE_OF_2014).batch = True
    moab.clock.sleep(60)
    watcher = watch(moab)
    watcher.watch(900)
    assert (watcher.verdict(job), watcher.changes) == (("walltime-race", "wait"), [])
    assert "another job ran past" in watcher.decision(job).finding.summary
    moab.must("root", f"qdel {overrunning}")
    watcher.watch(900)
    assert watcher.changes == [["mjobctl", "-u", "batch", "2"]]
