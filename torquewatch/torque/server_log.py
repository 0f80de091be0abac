"""What only the log records: why pbs_server rejected a dependency, and a qdel that did nothing."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from torquewatch.cluster.acts import Act, LogNotes
from torquewatch.cluster.ids import parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.system.text import clip
from torquewatch.torque.act_log import acts_in

_MOST_DAYS = 7
_MOST_BYTES = 64 * 2**20
_TAIL = 16 * 2**20  # bytes of a day's log in which a first look finds deletions
_DELETED = re.compile(r";Job deleted at request of ")
_REJECTION = re.compile(
    r";req_reject;Reject reply code=\d+\((?:[^()\n]*MSG=)?([^()\n]*)\), aux=\d+, "
    r"type=RegisterDependency.*\n(?:(?!.*;req_reject;).*\n){0,5}?"
    r".*?;Job;([^;\s]+);Dependency (?:request for job rejected|on job)"
)


def parse_rejections(text: str) -> dict[str, str]:
    """Finds the rejected releases in a log, by short id.

    A rejected release of a whole array is logged beside its first member.
    """
    return {
        short_id(parent_of(job_id) if "[" in job_id else job_id): clip(reason)
        for reason, job_id in _REJECTION.findall(text)
    }


def _lines_with(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    """Each match, from the start of its first line to the end of its last."""
    for match in pattern.finditer(text):
        start, end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
        yield text[start : end if end >= 0 else None]


def _deletions(lines: Iterable[str]) -> Iterator[tuple[str, Act, str]]:
    return ((short, act, line) for line in lines for short, act in acts_in(line))


def parse_notes(text: str) -> LogNotes:
    deletions = reversed([*_deletions(_lines_with(_DELETED, text))])
    return LogNotes(parse_rejections(text), {short: act for short, act, _ in deletions})


class ServerLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._days: dict[str, tuple[int, tuple[str, ...]]] = {}
        self._offsets: dict[str, int] = {}
        self._deleted: dict[str, tuple[Act, str]] = {}

    def notes(self, now: float, rejected: Iterable[Job], runs: Callable[[str], bool]) -> LogNotes:
        """`runs` says whether the job with a short id is still running."""
        rejections = self._rejections(rejected)
        self._follow_deletions(now)
        self._deleted = {short: found for short, found in self._deleted.items() if runs(short)}
        return LogNotes(
            parse_rejections("".join(f"{lines}\n" for lines in rejections)),
            {short: act for short, (act, _) in self._deleted.items()},
            (*rejections, *(line for _, line in self._deleted.values())),
        )

    def _follow_deletions(self, now: float) -> None:
        days = [time.strftime("%Y%m%d", time.localtime(moment)) for moment in (now - 86400, now)]
        self._offsets = {day: self._offsets.get(day, 0) for day in days}
        for day in days:
            with suppress(OSError), (self._folder / day).open("rb") as log:
                start = max(self._offsets[day], log.seek(0, os.SEEK_END) - _TAIL)
                log.seek(start)
                added = log.read(_TAIL)
                added = added[: added.rfind(b"\n") + 1]
                self._offsets[day] = start + len(added)
                lines = _lines_with(_DELETED, added.decode(errors="replace"))
                for short, act, line in _deletions(lines):
                    self._deleted.setdefault(short, (act, line))

    def _rejections(self, jobs: Iterable[Job]) -> list[str]:
        """Looks at the days on which these jobs were submitted or last changed."""
        moments = {
            moment // 900 * 900 for job in jobs for moment in (job.ctime, job.mtime) if moment
        }
        days = sorted({time.strftime("%Y%m%d", time.localtime(moment)) for moment in moments})
        self._days = {day: self._read_on(day) for day in days[-_MOST_DAYS:]}
        return [lines for _, found in self._days.values() for lines in found]

    def _read_on(self, day: str) -> tuple[int, tuple[str, ...]]:
        offset, notes = self._days.get(day, (0, ()))
        try:
            with (self._folder / day).open("rb") as log:
                # Back up a little, since a rejection spans several lines.
                log.seek(max(0, offset - 1000))
                added = _lines_with(_REJECTION, log.read(_MOST_BYTES).decode(errors="replace"))
                return log.tell(), tuple(dict.fromkeys((*notes, *added)))
        except OSError:
            return offset, notes  # the log only adds detail, and is often root's alone
