"""What Moab and Maui share: the text of showq, and showconfig."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from torquewatch.cluster.schedule import Policy, Schedule, ScheduledJob
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_clock, parse_int
from torquewatch.scheduler.checkjob import parse_showres, with_obstacles, with_showstart
from torquewatch.scheduler.interface import Reader, Remark, Run, SavedFiles, Scheduler
from torquewatch.system.errors import CutOffError
from torquewatch.system.text import clip, counted

_SECTIONS = {"idle": "eligible"}
_LINE = re.compile(
    r"^(?:(active|idle|eligible|blocked|completed) jobs-{3,}"
    r"|(\S+?)[*+_/-]? +(\S+) +([A-Za-z]+) +(\d+ +(?:-?\d|INFINITY)\S*))",
    re.MULTILINE | re.IGNORECASE,
)
_HEADING = re.compile(r"^(active|idle|eligible|blocked) jobs-{3,}", re.MULTILINE | re.IGNORECASE)
_TOTAL = re.compile(r"^Total jobs?: +(\d{1,12})", re.MULTILINE | re.IGNORECASE)
_TRUNCATED = re.compile(r"^ *(?:NOTE|ALERT|WARNING):.*truncated", re.MULTILINE | re.IGNORECASE)
_XML_SECTION = re.compile(r'<queue\b[^<>]*\boption="(\w+)"')
_NOTE = re.compile(r"^[ \t]*(?:NOTE|ALERT|WARNING):[ \t]*(.*\S)", re.MULTILINE | re.IGNORECASE)
_PAUSED = re.compile(r"^[ \t]*(?:NOTE|ALERT|WARNING):.*schedul.*(?:paused|stopped)", re.M | re.I)
_SETTING = re.compile(r"^([A-Z]+)(?:\[0\])? +(\S+)", re.MULTILINE)
_ADMINS = re.compile(r"^ADMIN(?:[12]|CFG\[[12]\]).*", re.MULTILINE)

PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*(?:\[[0-9]+\])?")
XML_LISTINGS = ("mjobctl-diag", "showq--xml")  # saved files that only Moab can give
HOLD_OF_STATE = {
    "BatchHold": frozenset({"batch"}),
    "Deferred": frozenset({"defer"}),
    "SystemHold": frozenset({"system"}),
    "UserHold": frozenset({"user"}),
}


def parse_showq(text: str) -> dict[str, ScheduledJob]:
    if not _TOTAL.search(text):
        raise CutOffError("showq printed no closing total, so its list may be cut off")
    jobs: dict[str, ScheduledJob] = {}
    section = "blocked"
    for heading, job_id, user, state, size in _LINE.findall(text):
        if heading:
            section = _SECTIONS.get(heading.lower(), heading.lower())
        else:
            holds = HOLD_OF_STATE.get(state, frozenset())
            jobs[job_id] = ScheduledJob(
                job_id, state, section, holds, priority=-len(jobs), user=user, size=size
            )
    return jobs


def why_incomplete(text: str, parsed: int) -> str:
    """Why jobs may be missing from this showq. Its total counts only the jobs that it shows."""
    if _TRUNCATED.search(text):
        return f"showq cut its list off after {counted(parsed, 'job')}"
    total = _TOTAL.search(text)
    if total and int(total[1]) > parsed:
        return f"showq counts {counted(int(total[1]), 'job')}, but only {parsed:,} could be read"
    return _missing_sections(_HEADING.findall(text))


def why_xml_incomplete(text: str) -> str:
    return _missing_sections(_XML_SECTION.findall(text))


def _missing_sections(headings: list[str]) -> str:
    found = {_SECTIONS.get(heading.lower(), heading.lower()) for heading in headings}
    missing = [section for section in ("active", "eligible", "blocked") if section not in found]
    return f"showq has no list of {' or '.join(missing)} jobs" if missing else ""


def says_paused(text: str) -> bool:
    return _PAUSED.search(text) is not None


def as_a_pattern(name: str) -> str:
    """Matches that one job, or with `N[]` every member of that array."""
    return f"^{re.escape(name)}$".replace(r"\[\]", r"\[[0-9]+\]")


def notes_in(status: str) -> tuple[str, ...]:
    return tuple(map(clip, _NOTE.findall(status)[:10]))


class ShowqReader(Reader):
    """Reads the settings with showconfig, and keeps the last answer for when that fails."""

    showconfig: tuple[str, ...] = ("showconfig",)
    settings = ""

    def policy(self) -> Policy:
        if (result := self.commands.run(*self.showconfig)).ok:
            self.settings = result.text()
        return self.scheduler.policy(self.settings)

    def with_reservations(self, schedule: Schedule, now: float) -> Schedule:
        """They explain why a job waits, and no repair needs them, so a failed read is no fault."""
        if schedule.next_in_line is None and not any(j.holds for j in schedule.jobs.values()):
            return schedule
        text = self.commands.run("showres").stdout.decode(errors="replace")
        return replace(schedule, reservations=parse_showres(text, now))

    def ask_about(self, schedule: Schedule, short: str, now: float) -> Schedule:
        job = schedule.jobs.get(short)
        if job is None or job.section == "active" or not PLAIN_ID.fullmatch(job.id):
            return schedule
        checkjob, showstart = (
            self.commands.run(*command, job.id).stdout.decode(errors="replace")
            for command in (("checkjob", "-v"), ("showstart",))
        )
        job = with_showstart(with_obstacles(job, checkjob, now), showstart, now)
        return self.with_reservations(replace(schedule, jobs={**schedule.jobs, short: job}), now)


class ShowqScheduler(Scheduler):
    """What Maui and Moab have in common."""

    lists_jobs = True
    grant = ""  # how to make {user} an administrator

    def names_itself(self, run: Run) -> bool:
        return self.kind in run("showq", "--version").said.lower()

    def policy(self, settings: str = "") -> Policy:
        values = dict(_SETTING.findall(settings))
        exact_nodes = "EXACTNODE" in values.get("JOBNODEMATCHPOLICY", "")
        doubts = dict(self.placement.doubts)
        if not re.fullmatch(r"[01](\.0*)?", values.get("NODEMEMOVERCOMMITFACTOR", "0")):
            doubts |= dict.fromkeys(("mem", "pmem"), f"{self.title} overcommits memory")
        return Policy(
            kind=self.kind,
            placement=replace(self.placement, exact_nodes=exact_nodes, doubts=doubts),
            ids_are_patterns=values.get("USEJOBREGEX", "FALSE").upper() != "FALSE",
            defer_time=parse_clock(values.get("DEFERTIME")) or 0,
            defer_count=parse_int(values.get("DEFERCOUNT")) or 0,
            on_node_failure=values.get("JOBACTIONONNODEFAILURE", "").strip("-").upper(),
        )

    def saved_policy(self, files: SavedFiles) -> Policy:
        return self.policy(files.text("showconfig-v") or files.text("showconfig"))

    def save_as(self, argv: Sequence[str]) -> str:
        asked = "".join(argv[:-1])
        return f"{asked}/{argv[-1]}" if asked in ("checkjob-v", "showstart") else ""

    def with_saved_answers(self, schedule: Schedule, files: SavedFiles, now: float) -> Schedule:
        jobs = dict(schedule.jobs)
        for short, job in jobs.items():
            if job.section != "active" and PLAIN_ID.fullmatch(job.id):
                job = with_obstacles(job, files.text(f"checkjob-v/{job.id}"), now)
                jobs[short] = with_showstart(job, files.text(f"showstart/{job.id}"), now)
        return replace(schedule, jobs=jobs, reservations=parse_showres(files.text("showres"), now))

    def check(
        self, snapshot: Snapshot, run: Run, user: str, allow: Collection[str]
    ) -> Iterator[Remark]:
        admins = " ".join(_ADMINS.findall(run("showconfig").stdout.decode(errors="replace")))
        if user not in re.split(r"[\s,=]+", admins):
            text = f"{user} is not listed as an administrator of {self.title}"
            yield Remark(text, self.grant.format(user=user))
        action = snapshot.policy.on_node_failure
        if action not in ("", "IGNORE", "NOTIFY", "NONE", "[NONE]"):
            yield Remark(
                f"{self.title} acts on failed nodes itself (JOBACTIONONNODEFAILURE {action})",
                "remove that setting, or remove requeue and purge from allow",
                is_fault=not {"requeue", "purge"}.isdisjoint(allow),
            )
        if snapshot.policy.ids_are_patterns:
            yield Remark(
                "USEJOBREGEX is on, or could not be read. A job's hold is released only if "
                "its id is not part of another job's id"
            )
