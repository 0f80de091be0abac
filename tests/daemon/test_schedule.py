"""When polls start: on time, one at a time, and whatever the wall clock does."""

import queue
import threading
import time
from datetime import datetime
from itertools import pairwise

import pytest

from torquewatch.daemon.loop import Daemon
from torquewatch.daemon.schedule import PollSchedule

HOUR = 3600


class Polls:
    """Notes when each poll starts. Each waits for the test to say what it returns."""

    def __init__(self):
        self.starts, self.answers = queue.Queue(), queue.Queue()
        self.schedule = PollSchedule(self, 0.2)

    def __call__(self):
        self.starts.put(time.monotonic())
        if isinstance(answer := self.answers.get(), Exception):
            raise answer
        return answer

    def next_start(self, after=None):
        if after is not None:
            self.answers.put(after)
        return self.starts.get(timeout=30)

    def none_start(self, seconds=0.5):
        time.sleep(seconds)
        return self.starts.empty()


@pytest.fixture
def polls():
    polls = Polls()
    polls.schedule.start()
    yield polls
    polls.answers.put(HOUR)
    polls.schedule.stop()


@pytest.fixture
def step_clock(monkeypatch):
    real = time.time

    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    monkeypatch.setattr("apscheduler.schedulers.base.datetime", Stepped)
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


def test_each_poll_says_when_the_next_starts(polls):
    starts = [polls.next_start(), polls.next_start(after=0.6), polls.next_start(after=0.1)]
    first, second = (later - earlier for earlier, later in pairwise(starts))
    assert first > 0.55
    assert second > 0.05
    polls.answers.put(HOUR)
    assert polls.none_start()


def test_a_schedule_that_sleeps_through_a_poll_is_overdue_and_is_woken(polls, monkeypatch):
    polls.next_start()
    polls.answers.put(HOUR)
    assert polls.none_start() and not polls.schedule.is_overdue
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 2 * HOUR)
    assert polls.schedule.is_overdue
    polls.schedule.follow_clock()
    polls.next_start()


def test_a_long_poll_is_followed_by_one_poll_and_overlaps_none(polls):
    polls.next_start()
    assert polls.none_start(0.7)
    polls.next_start(after=0.1)
    polls.answers.put(HOUR)
    assert polls.none_start()


def test_a_poll_can_be_asked_for_during_a_poll_or_between_two(polls):
    polls.next_start()
    polls.schedule.poll_now()
    polls.next_start(after=HOUR)
    polls.answers.put(HOUR)
    assert polls.none_start()
    polls.schedule.poll_now()
    polls.next_start()


def test_polls_go_on_after_an_error(polls):
    polls.next_start()
    polls.next_start(after=MemoryError())


@pytest.mark.parametrize("step", [-HOUR, HOUR, 50 * 365 * 24 * HOUR])
def test_a_step_of_the_clock_moves_no_poll(step_clock, polls, step):
    started = polls.next_start()
    polls.answers.put(1)
    time.sleep(0.2)
    step_clock(step)
    polls.schedule.follow_clock()
    assert 0.9 < polls.next_start() - started < 10
    polls.answers.put(HOUR)
    assert polls.none_start(0.3)


def test_a_step_forward_that_is_not_yet_noticed_starts_no_poll(step_clock, polls):
    polls.next_start()
    polls.answers.put(HOUR)
    time.sleep(0.2)
    step_clock(2 * HOUR)
    polls.schedule._scheduler.wakeup()  # as its timer would, with a glibc older than 2.30
    assert polls.none_start()


@pytest.mark.parametrize("step", [-HOUR, HOUR])
def test_the_daemon_keeps_its_pace_through_a_step_of_the_clock(sim, watch, step_clock, step):
    ends = queue.Queue()
    site = watch(sim, metrics={"listen": ""}).site
    speed = site.config.poll_interval / 0.5
    daemon = Daemon(site, sim.runner("root"), sim.clock, "root@head", speed, ends.put)
    thread, started = threading.Thread(target=daemon.run), time.monotonic()
    thread.start()
    try:
        ends.get(timeout=30)
        time.sleep(0.1)
        step_clock(step)
        daemon._schedule._scheduler.wakeup()  # so that APScheduler sees the new time
        for _ in range(3):
            ends.get(timeout=30)
        assert time.monotonic() - started > 1.2
    finally:
        daemon.stop()
        thread.join()
