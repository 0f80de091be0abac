"""The one place where a read is tried again."""

from typing import Any, TypeVar, cast

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from torquewatch.system.errors import CutOffError

T = TypeVar("T")

_twice = retry(stop=stop_after_attempt(2), retry=retry_if_exception_type(CutOffError), reraise=True)


def retrying(reader: T) -> T:
    """Wraps a reader, so that each of its methods runs once more if its output was cut off.

    A time-out is not tried again: that would only add load to a server in trouble.
    """
    return cast(T, _Retrying(reader))


class _Retrying:
    def __init__(self, reader: object) -> None:
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._reader, name)
        return _twice(value) if callable(value) else value
