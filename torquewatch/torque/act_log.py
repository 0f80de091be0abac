"""Reading who held, released, changed or deleted a job from pbs_server's daily log files."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from torquewatch.cluster.acts import Act, ActKind, Acts
from torquewatch.cluster.ids import ID_PATTERN, is_parent, short_id

MOST_DAYS = 14
MOST_BYTES = 2**30  # in one read

_CHUNK = 4 * 2**20
_NEW_FILE_WITHIN = 3600  # of midnight; the server starts it with the day's first line
_LINE = re.compile(
    r"^(\d\d/\d\d/\d{4} \d\d:\d\d:\d\d)[.\d]*;\w+;[^;\n]*;Job;"
    rf"({ID_PATTERN});(?:Holds ([a-z]+) |Job )(set|released|Modified|deleted) "
    r"at request of (\S{1,300})$",
    re.MULTILINE,
)
_KINDS: dict[str, ActKind] = {
    "set": "hold", "released": "release", "Modified": "change", "deleted": "delete",
}  # fmt: skip


class ActLog:
    """Follows the server's log, reading each line once.

    It knows files by inode, so a file that is renamed loses no line.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_left = 0
        self._first_day = self._last_day = date.max
        self._offsets: dict[tuple[date, int, bool], int] = {}
        self._emptied: set[date] = set()
        self._acts: dict[str, list[Act]] = defaultdict(list)

    def read(self, since: float, now: float) -> Acts:
        today = date.fromtimestamp(now)
        oldest = today - timedelta(MOST_DAYS)
        first = max(oldest, date.fromtimestamp(max(0, min(since, now))))
        if not oldest <= self._first_day <= first <= self._last_day:
            self._first_day, self._acts = first, defaultdict(list)
            self._offsets, self._emptied = {}, set()
        self._last_day = today
        try:
            names = [path.name for path in self._folder.iterdir()]
        except OSError as error:
            return Acts(fault=f"{self._folder}: {error.strerror}")
        whole_since, fault = _midnight(self._first_day), f"only {MOST_DAYS} days of it are read"
        self._bytes_left = MOST_BYTES
        for number in range((today - self._first_day).days + 1):
            day = self._first_day + timedelta(number)
            may_be_missing = day == today and now - _midnight(day) < _NEW_FILE_WITHIN
            if gap := self._read_day(day, names, may_be_missing):
                whole_since, fault = _midnight(day + timedelta(1)), gap
        # After the clock has stepped back, a qdel from before that lies in a later day's file.
        stems = {name.partition(".")[0] for name in names}
        later = (today + timedelta(ahead + 1) for ahead in range(MOST_DAYS))
        for day in [day for day in later if f"{day:%Y%m%d}" in stems]:
            if gap := self._read_day(day, names, may_be_missing=False):
                return Acts(self._acts, fault=gap)
        return Acts(self._acts, whole_since, fault)

    def _read_day(self, day: date, names: list[str], may_be_missing: bool) -> str:
        """Says why that day's lines are not all known, or is empty."""
        stem = f"{day:%Y%m%d}"
        # With log_file_max_size, the day's earlier lines are in STEM.1, STEM.2 and so on.
        parts = sorted((n for n in names if n.startswith(stem)), key=lambda n: (len(n), n))
        if not parts and not may_be_missing:
            return f"{self._folder / stem} is missing"
        for name in reversed(parts):
            path = self._folder / name
            if not name.replace(".", "").isdecimal():
                return f"{path} is compressed or renamed"
            try:
                with path.open("rb") as file:
                    self._read_on(day, file)
            except OSError as error:
                return f"{path}: {error.strerror}"
        if self._bytes_left <= 0:
            return f"more than the limit of {MOST_BYTES >> 30} GB of it is unread"
        return f"{self._folder / stem} was emptied" if day in self._emptied else ""

    def _read_on(self, day: date, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        is_ahead = day > self._last_day
        key = day, status.st_ino, is_ahead  # it is read again, whole, when its day comes
        if status.st_size < self._offsets.setdefault(key, 0):
            self._emptied.add(day)
            self._offsets[key] = 0
        while self._bytes_left > 0:
            file.seek(self._offsets[key])
            chunk = file.read(_CHUNK)
            # The last line may be half written.
            whole = chunk.rfind(b"\n") + 1 or (_CHUNK if len(chunk) == _CHUNK else 0)
            if not whole:
                return
            self._offsets[key] += whole
            self._bytes_left -= whole
            self._note(chunk[:whole].decode(errors="replace"), only_deletes=is_ahead)

    def _note(self, text: str, only_deletes: bool) -> None:
        for short, act in acts_in(text):
            if only_deletes and act.kind != "delete":
                continue  # an earlier hold of ours would seem to follow the present one
            # A scheduler changes every job that it starts. Only changes under a hold matter.
            if act.kind != "change" or short in self._acts or is_parent(short):
                self._acts[short].append(act)


def acts_in(text: str) -> Iterator[tuple[str, Act]]:
    """Each with its job's short id."""
    for stamp, job_id, holds, verb, who in _LINE.findall(text):
        yield short_id(job_id), Act(_KINDS[verb], _epoch(stamp), who, holds)


def _midnight(day: date) -> float:
    return time.mktime(day.timetuple())


@lru_cache(maxsize=256)
def _epoch(stamp: str) -> int:
    try:
        return int(datetime.strptime(stamp, "%m/%d/%Y %H:%M:%S").timestamp())
    except (ValueError, OverflowError):
        return 0
