"""Wording shared by every output, and escaping of the text that users control."""

import difflib
import time
from collections.abc import Iterable, Sequence

LONGEST_VALUE = 300


def clip(text: str, limit: int = LONGEST_VALUE) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def printable(text: str) -> str:
    """Returns one line, with control and direction-changing characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def span(seconds: float) -> str:
    """Returns a length of time in round figures, such as `45 s` or `2 h 5 min`."""
    seconds = max(0, round(seconds))
    if seconds < 60:
        return f"{seconds} s"
    minutes = round(seconds / 60)
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        hours, minutes = divmod(minutes, 60)
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{round(minutes / 1440)} days"


def local_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch))


def iso_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(items: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(valid), n=1, cutoff=0)
    hint = f"; the nearest valid one is '{nearest[0]}'" if nearest else ""
    return f"unknown {kind} '{clip(name, 60)}'{hint}"
