"""Runs the daemon's polls through APScheduler, at times that no step of the wall clock moves."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.events import EVENT_JOB_ERROR, EVENT_JOB_EXECUTED
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

_SMALLEST_STEP = 0.25  # seconds; a smaller change of the wall clock is not worth following
_LATE_BY = 30


class _SteadyInterval(BaseTrigger):  # type: ignore[misc]
    """Fires when the monotonic clock reaches `due`, and `seconds` later if that run was skipped.

    APScheduler's own interval trigger counts by the wall clock. After a step forward it would
    also list every run in between, which for a step of years takes gigabytes.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds, self.due = seconds, 0.0

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        wait = max(0, self.due - time.monotonic())
        return now + timedelta(seconds=wait or (self.seconds if previous_fire_time else 0))


class PollSchedule:
    """Calls `poll` in a thread, one call at a time.

    `poll` returns the seconds from its own start to the next. If it took longer than that, the
    next starts at once.
    """

    def __init__(self, poll: Callable[[], float], interval: float) -> None:
        self._poll, self._trigger = poll, _SteadyInterval(interval)
        self._asked_for, self._started_at = False, 0.0
        self._clock_offset = _clock_offset()
        self._executor = ThreadPoolExecutor(1)
        self._scheduler = BackgroundScheduler(executors={"default": self._executor}, timezone=UTC)
        self._job = self._scheduler.add_job(self._run, self._trigger, misfire_grace_time=None)
        self._scheduler.add_listener(self._reschedule, EVENT_JOB_EXECUTED | EVENT_JOB_ERROR)
        # APScheduler would warn of each overlap that it prevents.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)

    def start(self) -> None:
        self._started_at = time.monotonic()
        self._scheduler.start()

    def poll_now(self) -> None:
        """Starts a poll now, or as soon as the one that is running has ended."""
        self._asked_for = True
        self._reschedule()

    @property
    def is_overdue(self) -> bool:
        """The next poll should have started a while ago."""
        return time.monotonic() > max(self._trigger.due, self._started_at) + _LATE_BY

    def follow_clock(self) -> None:
        """Reschedules the next poll if the wall clock has stepped. Call it often.

        APScheduler keeps the time of a run by the wall clock, and would wait out a step back.
        """
        if abs((offset := _clock_offset()) - self._clock_offset) > _SMALLEST_STEP:
            self._clock_offset = offset
            self._reschedule()
        elif time.monotonic() >= self._trigger.due:
            # Under faketime, as on a test cluster with a fast clock, its timed wait never ends.
            self._scheduler.wakeup()

    def stop(self) -> None:
        """Starts no more polls, and waits for the one that is running."""
        # If the scheduler waited, it would hold a lock that `_reschedule` needs.
        self._scheduler.shutdown(wait=False)
        self._executor.shutdown(wait=True)

    def _run(self) -> None:
        trigger, started = self._trigger, time.monotonic()
        if started < trigger.due - _SMALLEST_STEP:
            return  # a step forward made APScheduler call early
        self._asked_for = False
        try:
            trigger.seconds = self._poll()
        finally:
            trigger.due = started + trigger.seconds

    def _reschedule(self, _event: object = None) -> None:
        if self._asked_for:
            self._trigger.due = time.monotonic()
        with suppress(JobLookupError):  # the scheduler has stopped
            self._job.reschedule(self._trigger)


def _clock_offset() -> float:
    return time.time() - time.monotonic()
