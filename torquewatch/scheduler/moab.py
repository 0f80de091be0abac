"""Moab: every job, with its holds and messages, in one call."""

import re
import shlex
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.schedule import (
    HoldHistory,
    Message,
    Placement,
    Policy,
    Schedule,
    ScheduledJob,
    Watch,
    hold_message,
)
from torquewatch.cluster.server import Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_int
from torquewatch.scheduler.interface import Run, SavedFiles
from torquewatch.scheduler.showq import (
    HOLD_OF_STATE,
    PLAIN_ID,
    XML_LISTINGS,
    ShowqReader,
    ShowqScheduler,
    as_a_pattern,
    notes_in,
    parse_showq,
    says_paused,
    why_incomplete,
    why_xml_incomplete,
)
from torquewatch.system.errors import ReadError
from torquewatch.system.markup import Element, parse_documents
from torquewatch.system.text import clip

_LISTING_LASTS = 300  # seconds: a slow listing, and the repairs of one poll
_TABLE_SIZES = (4096, 51200)  # the defaults of MAXJOB in different releases


def parse_jobs(text: str) -> dict[str, ScheduledJob]:
    """Reads the XML of both mjobctl -q diag and showq."""
    documents = parse_documents(text, "mjobctl")
    if not documents:
        raise ReadError("mjobctl printed nothing")
    jobs = {}
    for document in documents:
        for element in document.iter("job"):
            if element.find("ArrayInfo/child") is None:
                job = _job(element)
                torque_id = element.get("DRMJID")
                jobs[short_id(torque_id) if torque_id else job.id] = job
    return jobs


def _job(element: Element) -> ScheduledJob:
    get = element.get
    state, queue = get("State", ""), element.getparent()
    holds = frozenset(re.findall("[a-z]+", get("Hold", "").lower())) - {"none"}
    for word in (state, get("EState", "")):
        holds |= HOLD_OF_STATE.get(word, frozenset())
    messages = sorted(map(_message, element.iterfind("Messages/message")), key=lambda m: m.created)
    return ScheduledJob(
        id=get("JobID", ""),
        state=state,
        section=get("QueueStatus") or (queue.get("option", "") if queue is not None else ""),
        holds=holds,
        messages=tuple(messages),
        detail=cause.text if (cause := hold_message(messages)) else "",
        block_reason=clip(get("BlockReason", "")),
        start_count=parse_int(get("StartCount")) or 0,
        user=get("User", ""),
        priority=parse_int(get("StartPriority")) or 0,
    )


def _message(element: Element) -> Message:
    return Message(
        text=clip(element.get("DATA", "")),
        created=parse_int(element.get("CTIME")) or 0,
        expires=parse_int(element.get("EXPIRETIME")) or None,
        count=parse_int(element.get("COUNT")) or 1,
        type=element.get("TYPE", ""),
    )


def make_schedule(jobs: dict[str, ScheduledJob], status: str) -> Schedule:
    full = any(0.97 * size <= len(jobs) <= size for size in _TABLE_SIZES)
    return Schedule(jobs, says_paused(status), at_capacity=full, notes=notes_in(status))


def _names_only_itself(job: ScheduledJob, schedule: Schedule, policy: Policy) -> bool:
    """Whether its id is safe as an argument, which Moab may read as an unanchored pattern."""
    if not PLAIN_ID.fullmatch(job.id):
        return False
    if "[" not in job.id and not policy.ids_are_patterns:
        return True
    pattern = re.compile(job.id)
    others = ((name, other) for name, other in schedule.jobs.items() if other is not job)
    return not any(pattern.search(other.id) or pattern.search(name) for name, other in others)


def _query(job: str) -> tuple[str, ...]:
    return "mjobctl", "-q", "diag", job, "--format=xml"


class _Reader(ShowqReader):
    showconfig = ("showconfig", "-v")
    _listed: tuple[float, dict[str, ScheduledJob]] | None = None  # when the last listing began

    def policy(self) -> Policy:
        policy = super().policy()
        # With -v every setting is listed, so silence about this one means that it was not read.
        return policy if "USEJOBREGEX" in self.settings else replace(policy, ids_are_patterns=True)

    def read(self, now: float, only: str | None = None, server: Server | None = None) -> Schedule:
        """Lists every job once a poll. A look at one job adds that job to a recent listing."""
        jobs = self._with_one_read_again(now, only) if only else None
        if jobs is None:
            self._listed = None
            jobs = parse_jobs(self.commands.for_a_listing.read(*_query("ALL")))
            self._listed = now, jobs
        if only is not None:
            return make_schedule(jobs, "")
        status = self.commands.run("mdiag", "-S").stdout.decode(errors="replace")
        return self.with_reservations(make_schedule(jobs, status), now)

    def _with_one_read_again(self, now: float, short: str) -> dict[str, ScheduledJob] | None:
        """None if that takes a new listing. Any job that the id matches as a pattern comes too."""
        listed_at, jobs = self._listed or (0, {})
        known = jobs.get(short)
        if not (known and 0 <= now - listed_at < _LISTING_LASTS and PLAIN_ID.fullmatch(known.id)):
            return None
        result = self.commands.run(*_query(known.id))
        fresh = parse_jobs(result.text()) if result.cut or b"<Data" in result.stdout else {}
        return jobs | fresh if short in fresh else None


class Moab(ShowqScheduler):
    kind, title = "moab", "Moab"
    rank = 20
    comments = (
        r"cannot (?:start job|modify job|create reservation|debit job|migrate job) ",
        r"job rejected by RM '",
        r"(?:\d+ )?nodes? unavailable to start reserved job ",
    )
    reader = _Reader
    saved_as = (*XML_LISTINGS, "showq")
    placement = Placement(
        procs="heeded",
        heeds_vmem=True,
        heeds_feature=True,
        heeds_acl_hosts=True,
        doubts={"feature": "moab.cfg can add features"},
    )
    lists_array_members = False  # how Moab names the members of a TORQUE array is not confirmed
    can_end_defer = True
    takes_jobs_itself = True
    when_stalled = (
        "See that Moab runs, and read `mdiag -S` and `mdiag -R`. If it is paused, resume it with "
        "`mschedctl -r`"
    )
    grant = "add ADMINCFG[2] USERS={user} to moab.cfg"

    def is_here(self, run: Run) -> bool:
        return self.names_itself(run) or run("mjobctl", "--version").cut != "missing"

    def is_saved(self, files: SavedFiles) -> bool:
        return bool(files.first(XML_LISTINGS) or files.text("showq"))

    def read_saved(self, name: str, files: SavedFiles, now: float, server: Server) -> Schedule:
        text, status = files.text(name), files.text("mdiag-S")
        if name == "showq":
            jobs, status = parse_showq(text), status + text
            incomplete = why_incomplete(text, len(jobs))
        else:
            jobs = parse_jobs(text)
            incomplete = why_xml_incomplete(text) if name == "showq--xml" else ""
        schedule = replace(make_schedule(jobs, status), incomplete=incomplete)
        return self.with_saved_answers(schedule, files, now)

    def save_as(self, argv: Sequence[str]) -> str:
        return "mjobctl-diag" if tuple(argv) == _query("ALL") else super().save_as(argv)

    def follow_holds(
        self, history: HoldHistory, scheduled: ScheduledJob, watch: Watch
    ) -> HoldHistory:
        """Takes a hold for Moab's only if it arrived with a new message that gives its cause."""
        cause, holds = hold_message(scheduled.messages), scheduled.scheduler_holds
        stamp = f"{cause.created} {cause.count}" if cause else ""
        # Where no poll saw the hold arrive, a later message may be that of a person who set it.
        in_doubt = not history.stamp and cause is not None and cause is not scheduled.messages[-1]
        arrived_with_cause = stamp != history.stamp and not in_doubt
        by_moab = arrived_with_cause if holds - history.holds else history.set_by_scheduler
        return replace(history, holds=holds, stamp=stamp, set_by_scheduler=bool(holds) and by_moab)

    def unsafe_to_release(self, scheduled: ScheduledJob, snapshot: Snapshot) -> str:
        if _names_only_itself(scheduled, snapshot.schedule, snapshot.policy):
            return ""
        return f"Moab might read the id {scheduled.id} as a pattern that other jobs match"

    def release_command(self, scheduled: ScheduledJob) -> list[str]:
        """Names one type of hold. With no type, mjobctl lifts people's holds too."""
        return ["mjobctl", "-u", min(scheduled.scheduler_holds), scheduled.id]

    def lift_any_hold(self, name: str, holds: Collection[str]) -> str:
        kinds = ",".join(sorted(holds)) or "user,system"
        return shlex.join(["mjobctl", "-u", kinds, as_a_pattern(name) if "[" in name else name])

    def was_released(self, argv: Sequence[str], scheduled: ScheduledJob) -> bool:
        return ("defer" if "defer" in argv else "batch") not in scheduled.holds


SCHEDULER = Moab()
