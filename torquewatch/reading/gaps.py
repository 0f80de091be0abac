"""Keeping track of what a read could not get."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from torquewatch.system.errors import CutOffError, ReadError

T = TypeVar("T")


def read_twice_if_cut_off(read: Callable[[], T]) -> T:
    """A time-out is not asked again: that would only add load to a server in trouble."""
    retry = retry_if_exception_type(CutOffError)
    return Retrying(stop=stop_after_attempt(2), retry=retry, reraise=True)(read)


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
        try:
            value = read_twice_if_cut_off(read)
        except ReadError as error:
            self.fail(source, str(error))
            return otherwise
        self.close(source)
        return value
