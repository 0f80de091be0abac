"""TORQUE's spellings of numbers, times and sizes. What cannot be read is None."""

import re
from functools import lru_cache

_CLOCK = re.compile(r"[0-9]{1,12}(?::[0-9]{1,12}){0,3}")
_SIZE = re.compile(r"([0-9]{1,18})([kmgtp]?)([bw]?)")
_PREFIXES = ("", "k", "m", "g", "t", "p")


def parse_int(text: str | None) -> int | None:
    if not text or len(text) > 20:
        return None
    try:
        return int(text)
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def parse_clock(text: str | None) -> int | None:
    """Seconds in [[[days:]hours:]minutes:]seconds."""
    if not text or not _CLOCK.fullmatch(text):
        return None
    parts = reversed(text.split(":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def parse_size(text: str | None) -> int | None:
    match = _SIZE.fullmatch((text or "").lower())
    if not match:
        return None
    return int(match[1]) * (8 if match[3] == "w" else 1) << 10 * _PREFIXES.index(match[2])


def clock_text(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def size_text(size: int) -> str:
    """Writes a size as qsub takes it.

    It rounds down, so that a limit which is quoted can be asked for.
    """
    for power in (3, 2, 1):
        unit = 1 << 10 * power
        if size >= 100 * unit or (size >= unit and size % unit == 0):
            return f"{size // unit}{_PREFIXES[power]}b"
    return f"{size}b"


def sizes_in_words(first: int, second: int) -> tuple[str, str]:
    """Writes two sizes like "23.5 GB", or in MB where they would otherwise look the same."""

    def words(size: int, in_megabytes: bool = False) -> str:
        if in_megabytes or size < 2**30:
            return f"{size >> 20} MB"
        return f"{size / 2**30:.1f}".removesuffix(".0") + " GB"

    alike = first != second and words(first) == words(second)
    return words(first, alike), words(second, alike)
