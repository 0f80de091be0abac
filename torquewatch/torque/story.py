"""Everything that the server's log says of one job, as tracejob would find it."""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torquewatch.cluster.ids import short_id

MOST_DAYS = 14
_MOST_BYTES = 4 * 2**30
_MOST_LINES = 2000  # of one file
_LONGEST_LINE = 2000
_BIRTH = "Job Queued at request of"


def lines_about(job_id: str, folder: Path) -> list[str]:
    """From the newest files back to the one in which it was submitted. Oldest line first."""
    lines: list[str] = []
    bytes_left = _MOST_BYTES
    with suppress(OSError):  # the log only adds detail, and may be root's alone
        days = sorted((p for p in folder.iterdir() if re.fullmatch(r"\d{8}", p.name)), reverse=True)
        for path in days[:MOST_DAYS]:
            if (bytes_left := bytes_left - path.stat().st_size) < 0:
                break
            lines[:0] = lines_in(job_id, path)
            if any(_BIRTH in line for line in lines):
                break
    return lines


def lines_in(job_id: str, path: Path) -> list[str]:
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        return [*_matching(log, f";Job;{short_id(job_id)}".encode())][-_MOST_LINES:]


def _matching(log: mmap.mmap, key: bytes) -> Iterator[str]:
    end = 0
    while (place := log.find(key, end)) >= 0:
        end = place + len(key)
        if log[end : end + 1] in (b".", b";"):
            around = max(0, place - _LONGEST_LINE)
            start = log.rfind(b"\n", around, place) + 1 or around
            yield log[start : end + _LONGEST_LINE].partition(b"\n")[0].decode(errors="replace")
