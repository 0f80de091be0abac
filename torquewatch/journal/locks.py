"""Locks between processes. The kernel drops them when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torquewatch.errors import BusyError, JournalError


def open_private(path: Path) -> int:
    """Creates it for the folder's owner, so that a command run by root locks no daemon out."""
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o640)
    status = os.fstat(descriptor)
    if os.geteuid() == 0 and status.st_size == 0 and status.st_nlink == 1:
        folder = path.parent.stat()
        os.fchown(descriptor, folder.st_uid, folder.st_gid)
    return descriptor


@contextmanager
def locked(path: Path, patience: float, busy: str) -> Iterator[None]:
    try:
        descriptor = open_private(path)
    except OSError as error:
        raise JournalError(f"cannot use {path}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise BusyError(busy) from None
                time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
