"""Keeping track of what a read could not get."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from torquewatch.system import text
from torquewatch.system.errors import NotVisibleError, ReadError

T = TypeVar("T")


def shortfall(counted: int, listed: int, arrived: int = 0) -> str:
    """Says that a listing has too few jobs for pbs_server's own count. Empty if it has enough.

    A listing has no closing line, so only that count shows that it is cut off or partial.
    `arrived` jobs were submitted meanwhile. The count itself may be off by half a percent.
    """
    if listed + arrived + counted // 200 >= counted:
        return ""
    return f"pbs_server counts {text.counted(counted, 'job')}, but the listing has only {listed:,}"


@dataclass
class Gaps:
    unknown: dict[str, str] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)

    def fail(self, source: str, why: str) -> None:
        self.unknown[source] = why
        self.failed.add(source)

    def close(self, source: str) -> None:
        self.unknown.pop(source, None)
        self.failed.discard(source)

    def attempt(self, source: str, read: Callable[[], T], otherwise: T) -> T:
        """Reads a source. If that fails, notes why and returns `otherwise`."""
        try:
            value = read()
        except NotVisibleError as error:
            self.unknown[source] = str(error)
            self.failed.discard(source)
            return otherwise
        except ReadError as error:
            self.fail(source, str(error))
            return otherwise
        self.close(source)
        return value
