"""Why pbs_server rejected a dependency, which only its log records."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

from torquewatch.cluster.ids import parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.system.text import clip

_MOST_DAYS = 7
_MOST_BYTES = 64 * 2**20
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


class ServerLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._days: dict[str, tuple[int, dict[str, str]]] = {}

    def rejections(self, jobs: Iterable[Job]) -> dict[str, str]:
        """Looks at the days on which these jobs were submitted or last changed."""
        moments = {
            moment // 900 * 900 for job in jobs for moment in (job.ctime, job.mtime) if moment
        }
        days = sorted({time.strftime("%Y%m%d", time.localtime(moment)) for moment in moments})
        self._days = {day: self._read_on(day) for day in days[-_MOST_DAYS:]}
        return {job: why for _, notes in self._days.values() for job, why in notes.items()}

    def _read_on(self, day: str) -> tuple[int, dict[str, str]]:
        offset, notes = self._days.get(day, (0, {}))
        try:
            with (self._folder / day).open("rb") as log:
                # Back up a little, since a rejection spans several lines.
                log.seek(max(0, offset - 1000))
                added = log.read(_MOST_BYTES)
                return log.tell(), notes | parse_rejections(added.decode(errors="replace"))
        except OSError:
            return offset, notes  # the log only adds detail, and is often root's alone
