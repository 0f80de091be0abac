"""Maui: showq for every job, and checkjob for a bounded number of the held ones."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.cluster.schedule import HoldHistory, Placement, Schedule, ScheduledJob, Watch
from torquewatch.cluster.server import Limits, Queue, Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_int
from torquewatch.scheduler.checkjob import features_in, with_obstacles
from torquewatch.scheduler.interface import Run, SavedFiles, Scheduler
from torquewatch.scheduler.showq import (
    HOLD_OF_STATE,
    XML_LISTINGS,
    ShowqReader,
    ShowqScheduler,
    as_a_pattern,
    parse_showq,
    why_incomplete,
)
from torquewatch.system.errors import CutOffError, ReadError
from torquewatch.system.process import Commands
from torquewatch.system.text import clip
from torquewatch.torque.fulltext import parse_server

CHECKJOBS_PER_POLL = 40
_ASK_AGAIN_AFTER = 1800  # seconds, about a job that only a policy blocks
_JOB_TABLE = 4000  # Maui is built with room for 4,096 jobs, and ignores any more
# Maui writes showhold's lines into 256 kB without checking that they fit. Where it was built
# with a larger job table, too many holds would crash it.
_MOST_FOR_SHOWHOLD = 10_000
_SHORTEST_TOLERANCE = 300  # seconds without a read, in which a hold still counts as watched

# In the order in which showq prefers them.
_STATE_OF_HOLD = {
    "Batch": "BatchHold",
    "System": "SystemHold",
    "User": "UserHold",
    "Defer": "Deferred",
}

_NO_SUCH_JOB = re.compile(rb"\s*(?:ERROR:.*\s*)?ERROR: +cannot locate job")
_REFUSED = re.compile(rb"\s*(?:ERROR:.*\s*)?user \S+ is not authorized to check status")
_STATE = re.compile(r"^State: +([A-Za-z]+)", re.MULTILINE)
_HOLDS = re.compile(r"^Holds: +([A-Za-z ]*?) *(?:\(hold reason: +(\w+)\))? *$", re.MULTILINE)
_DETAIL = re.compile(r"^(?:job is deferred\.  Reason: +\w+ +\(|Messages: +)(.*)", re.MULTILINE)
_START_COUNT = re.compile(r"^Bypass: \d+ +StartCount: (\d+)", re.MULTILINE)
_QUEUE_TIME = re.compile(r"^SystemQueueTime: +(.*)", re.MULTILINE)


def with_checkjob(job: ScheduledJob, text: str, now: float) -> ScheduledJob:
    if "\nPE: " not in text:
        raise CutOffError(f"checkjob {job.id} printed only part of its output")
    lines = (_HOLDS, _START_COUNT, _QUEUE_TIME)
    holds, counts, queue_times = found = [pattern.findall(text) for pattern in lines]
    job = with_obstacles(job, text, now)
    # A job's account is printed raw, so a repeated line is its owner's work.
    if not holds or any(len(repeats) > 1 for repeats in found):
        return replace(job, examined_at=now)
    detail = _DETAIL.search(text)
    start_count = parse_int(counts[0]) if counts else 0
    return replace(
        job,
        holds=frozenset(holds[0][0].lower().split()),
        hold_reason=holds[0][1],
        detail=clip(detail[1].removesuffix(")")) if detail else "",
        start_count=start_count or 0,
        features=features_in(text),
        defer_stamp=f"{start_count} {''.join(queue_times)}",
        examined_at=now,
    )


def parse_showhold(text: str) -> dict[str, ScheduledJob]:
    """Every job with a hold of Maui's, as showq would have listed it."""
    lines = text.strip().splitlines()
    if not lines or lines[0].split() != ["JOBNAME", "HOLDS"] or not text.endswith("\n"):
        raise CutOffError("showhold printed only part of its output")
    rows = (words for line in lines[1:] if (words := line.split()))
    return {name: _blocked(name, holds, "Idle") for name, *holds in rows if is_job_id(name)}


def _blocked(name: str, holds: list[str], otherwise: str) -> ScheduledJob:
    state = next((state for hold, state in _STATE_OF_HOLD.items() if hold in holds), otherwise)
    return ScheduledJob(name, state, "blocked", HOLD_OF_STATE.get(state, frozenset()))


def _from_checkjob(name: str, text: str) -> ScheduledJob | None:
    """Makes the line that showq left out. None if the job's owner forged a part of the text."""
    state, holds = _STATE.search(text), _HOLDS.findall(text)
    if state is None or len(holds) > 1:
        return None
    if state[1] in ("Starting", "Running", "Suspended"):
        return ScheduledJob(name, state[1], "active")
    return _blocked(name, holds[0][0].split() if holds else [], state[1])


def make_schedule(jobs: dict[str, ScheduledJob], incomplete: str = "") -> Schedule:
    full = len(jobs) >= _JOB_TABLE or bool(incomplete)
    unasked = sum(bool(job.scheduler_holds) and job.examined_at is None for job in jobs.values())
    return Schedule(jobs, at_capacity=full, incomplete=incomplete, unasked=unasked)


def _listed_jobs(showq: str, showhold: Callable[[], str]) -> tuple[dict[str, ScheduledJob], str]:
    """Parses showq. If its list is cut off, adds the held jobs and says what is still missing."""
    jobs = parse_showq(showq)
    if not (incomplete := why_incomplete(showq, len(jobs))):
        return jobs, ""
    try:
        held = parse_showhold(showhold())
    except ReadError as error:
        return jobs, f"{incomplete}, so jobs that Maui holds may be missing ({error})"
    return held | jobs, f"{incomplete}; showhold gave Maui's holds, but other jobs may be missing"


class _RefusedError(ReadError):
    """Maui will not show this account that job."""


class _Reader(ShowqReader):
    def __init__(self, scheduler: Scheduler, commands: Commands) -> None:
        super().__init__(scheduler, commands)
        self._examined: dict[str, ScheduledJob] = {}

    def read(self, now: float, only: str | None = None, server: Server | None = None) -> Schedule:
        jobs, incomplete = self._list(only)
        held = {name: job for name, job in jobs.items() if self._is_worth_asking_about(job)}
        known = self._examined
        moved_on = {
            name for name in known if name in held and held[name].state != known[name].state
        }
        self._examined = {n: job for n, job in known.items() if n in held and n not in moved_on}

        def urgency(name: str) -> tuple[bool, float]:
            examined = self._examined.get(name)
            return name not in moved_on, (examined.examined_at or 0) if examined else 0

        due = sorted((name for name in held if held[name].scheduler_holds), key=urgency)
        due += self._blocked_by_policy(held, now)
        if only is not None:
            due = [only] if only in held and held[only].scheduler_holds else []
        elif not self.thorough:
            due = due[:CHECKJOBS_PER_POLL]
        refused = ""
        try:
            for name in due:
                if (text := self._checkjob(name)) is None:
                    del jobs[name]
                    self._examined.pop(name, None)
                else:
                    self._examined[name] = with_checkjob(held[name], text, now)
        except _RefusedError:  # an owner may only ask about their own jobs
            refused = "this account is not authorized to run Maui's checkjob on other users' jobs"
        schedule = make_schedule(jobs | self._examined, incomplete)
        if refused:
            schedule = replace(schedule, incomplete=incomplete or refused)
        if only is not None:
            return schedule
        if (first := schedule.next_in_line) and is_job_id(first):
            text = self.commands.run("checkjob", "-v", first).stdout.decode(errors="replace")
            examined = {**schedule.jobs, first: with_obstacles(jobs[first], text, now)}
            schedule = replace(schedule, jobs=examined)
        return self.with_reservations(schedule, now)

    def ask_about(self, schedule: Schedule, short: str, now: float) -> Schedule:
        """A poll may have left this job out, for the cap on checkjob or a list that is cut off."""
        job = schedule.jobs.get(short)
        unread = job.scheduler_holds and not job.examined_at if job else schedule.incomplete
        if unread and is_job_id(short):
            with suppress(ReadError):
                if job := self.read(now, short).jobs.get(short):
                    schedule = replace(schedule, jobs={**schedule.jobs, short: job})
        return super().ask_about(schedule, short, now)

    def _blocked_by_policy(self, blocked: dict[str, ScheduledJob], now: float) -> list[str]:
        """Those that are due to be asked about. One of each user's and size comes first."""
        seen: Counter[tuple[str, str]] = Counter()
        turns = {}
        for name, job in blocked.items():
            asked_at = self._examined.get(name, job).examined_at or 0
            if not job.scheduler_holds and abs(now - asked_at) > _ASK_AGAIN_AFTER:
                seen[job.user, job.size] += 1
                turns[name] = asked_at, seen[job.user, job.size]
        return sorted(turns, key=turns.__getitem__)

    def _is_worth_asking_about(self, job: ScheduledJob) -> bool:
        by_policy = job.section == "blocked" and (job.state == "Idle" or self.thorough)
        return bool(job.scheduler_holds or by_policy) and is_job_id(job.id)

    def _list(self, only: str | None) -> tuple[dict[str, ScheduledJob], str]:
        """Lists the jobs. Never runs `showq -b`, which can defer jobs and drop reservations."""
        jobs, incomplete = _listed_jobs(self.commands.read("showq"), self._showhold)
        if incomplete and only and only not in jobs and is_job_id(only):
            text = self._checkjob(only)
            if text is not None and (job := _from_checkjob(only, text)):
                jobs[only] = job
        return jobs, incomplete

    def _showhold(self) -> str:
        total = parse_server(self.commands.read("qstat", "-B", "-f")).total_jobs
        if total is None or total > _MOST_FOR_SHOWHOLD:
            raise ReadError(f"showhold is safe only with up to {_MOST_FOR_SHOWHOLD:,} jobs")
        return self.commands.read("showhold")

    def _checkjob(self, name: str) -> str | None:
        """Runs checkjob, which takes the id literally. None if Maui has no such job."""
        result = self.commands.run("checkjob", "-v", name)
        # Further into its output, the same words may be a job's account.
        if b"cannot locate job" in result.stderr or _NO_SUCH_JOB.match(result.stdout):
            return None
        if _REFUSED.match(result.stderr) or _REFUSED.match(result.stdout):
            raise _RefusedError(result.problem)
        text = result.text()
        if "\nPE: " not in text:
            raise CutOffError(f"checkjob {name} printed only part of its output")
        return text


class Maui(ShowqScheduler):
    kind, title = "maui", "Maui"
    rank = 10  # before Moab, since Maui has an mjobctl too
    comments = (
        r"cannot (?:start job|modify job|create reservation|debit job) ",
        r"job rejected by RM '",
    )
    reader = _Reader
    saved_as = ("showq",)
    placement = Placement(
        procs="ignored",
        memory="larger",
        ncpus_on_one_node=True,
        heeds_vmem=True,
        heeds_acl_hosts=True,
        doubts={
            "unknown host": "Maui ignores a host that it does not know",
            "host list": "Maui keeps only part of a list with hosts",
        },
    )
    lists_array_members = True
    when_stalled = (
        "See that Maui runs, and read its log. If it is paused, resume it with `schedctl -r`"
    )
    grant = "add {user} to ADMIN2 in maui.cfg"

    def is_here(self, run: Run) -> bool:
        return self.names_itself(run)

    def is_saved(self, files: SavedFiles) -> bool:
        return not files.first(XML_LISTINGS) and "ACTIVE JOBS" in files.text("showq")

    def read_saved(self, name: str, files: SavedFiles, now: float, server: Server) -> Schedule:
        def showhold() -> str:
            if not files.first(["showhold"]):
                raise ReadError("no showhold.out")
            return files.text("showhold")

        jobs, incomplete = _listed_jobs(files.text(name), showhold)
        for short, job in jobs.items():
            held = job.scheduler_holds and is_job_id(short)
            if held and (details := files.text(f"checkjob-v/{short}")):
                jobs[short] = with_checkjob(job, details, now)
        return self.with_saved_answers(make_schedule(jobs, incomplete), files, now)

    def enforced_limits(self, queue: Queue, server: Server) -> tuple[Queue, Server]:
        most = {name: v for name, v in queue.limits.most.items() if name in ("nodect", "ncpus")}
        return Queue(queue.name, limits=Limits(most)), Server()

    def follow_holds(
        self, history: HoldHistory, scheduled: ScheduledJob, watch: Watch
    ) -> HoldHistory:
        """Takes a batch hold for Maui's only if it was seen to arrive with a new defer.

        Maui sets one in no other way, and only after DEFERCOUNT earlier defers.
        """
        policy, holds = watch.policy, scheduled.scheduler_holds
        tolerance = max(_SHORTEST_TOLERANCE, watch.poll_gap)
        if holds and scheduled.examined_at is None:
            return replace(history, set_by_scheduler=False)
        if "batch" not in holds:
            return replace(
                history,
                holds=holds,
                stamp=scheduled.defer_stamp,
                free_at=watch.steady_at(scheduled.examined_at or watch.now),
                deferred_before=history.deferred_before or bool(holds),
                set_by_scheduler=False,
            )
        if "batch" in history.holds:
            # A defer that ends early was released by someone, who then held the job again.
            tampered = "defer" not in holds and watch.steady < history.free_at + policy.defer_time
            unwatched = watch.steady - watch.last_read > tolerance
            by_maui = history.set_by_scheduler and scheduled.start_count == history.start_count
            return replace(
                history, holds=holds, set_by_scheduler=by_maui and not tampered and not unwatched
            )
        by_maui = (
            history.deferred_before
            and watch.steady - history.free_at <= tolerance
            and "defer" in holds
            and scheduled.defer_stamp != history.stamp
            and watch.now - (history.ctime or 0) >= policy.defer_count * policy.defer_time
        )
        return replace(
            history, holds=holds, start_count=scheduled.start_count, set_by_scheduler=by_maui
        )

    def unsafe_to_release(self, scheduled: ScheduledJob, snapshot: Snapshot) -> str:
        return ""

    def release_command(self, scheduled: ScheduledJob) -> list[str]:
        """Builds the command that lifts a batch hold, with the id escaped and anchored.

        The argument is a regular expression, which Maui does not anchor with USEJOBREGEX on.
        """
        return ["releasehold", "-b", as_a_pattern(scheduled.id)]

    def lift_any_hold(self, name: str, holds: Collection[str]) -> str:
        return shlex.join(["releasehold", "-a", as_a_pattern(name)])

    def was_released(self, argv: Sequence[str], scheduled: ScheduledJob) -> bool:
        return "batch" not in scheduled.holds


SCHEDULER = Maui()
