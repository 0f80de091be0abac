"""Locks between processes. The kernel drops them when their holder dies.

A lock is a locked file, which anyone who empties `state_dir` removes, and also a name in Linux's
abstract socket namespace, which nobody can remove. Nothing is sent over that socket.
"""

import errno
import fcntl
import hashlib
import os
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from torquewatch.journal.ownership import daemons_account, open_private, ownership_advice
from torquewatch.system.errors import BusyError, JournalError

_CREDENTIALS = struct.Struct("iII")  # process, user, group


class Lock:
    def __init__(self, path: Path, busy: str) -> None:
        self._path, self._busy = path, busy
        digest = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()
        self._address = f"\0torquewatch-{digest}"
        self._file: int | None = None
        self._name: socket.socket | None = None

    def take(self, patience: float = 0) -> None:
        """Its holder may call this again, to lock the new file after the old one was removed."""
        deadline = time.monotonic() + patience
        # Any user can bind any name, so it counts only if its holder could be a torquewatch.
        if not self._take_name() and self._holder() in self._trusted_users():
            while not self._take_name():
                self._wait(deadline)
        try:
            while not self._take_file():
                self._wait(deadline)
        except OSError as error:
            advice = ownership_advice(self._path)
            raise JournalError(f"cannot use {self._path}: {error.strerror}{advice}") from None
        self._take_name()

    def close(self) -> None:
        self._close_file()
        if self._name:
            self._name.close()
        self._name = None

    def _wait(self, deadline: float) -> None:
        if time.monotonic() >= deadline:
            raise BusyError(self._busy)
        time.sleep(0.05)

    def _take_file(self) -> bool:
        while not self._file_is_in_place():
            self._close_file()
            descriptor = open_private(self._path)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                if isinstance(error, BlockingIOError):
                    return False
                raise
            self._file = descriptor
        return True

    def _file_is_in_place(self) -> bool:
        with suppress(FileNotFoundError):
            return self._file is not None and os.path.samestat(
                os.fstat(self._file), self._path.lstat()
            )
        return False

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None

    def _take_name(self) -> bool:
        """False only if another process has it. Where there are no such names, the file must do."""
        if self._name:
            with suppress(OSError):  # a full backlog would hide who holds it
                for _ in range(socket.SOMAXCONN):
                    self._name.accept()[0].close()
            return True
        name = None
        try:
            name = socket.socket(socket.AF_UNIX)
            name.setblocking(False)
            name.bind(self._address)
            name.listen(socket.SOMAXCONN)
        except OSError as error:
            if name:
                name.close()
            return error.errno != errno.EADDRINUSE
        self._name = name
        return True

    def _holder(self) -> int | None:
        """The user whose process has the name."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(self._address)
            answer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            return int(_CREDENTIALS.unpack(answer)[1])
        return None

    def _trusted_users(self) -> set[int]:
        users = {0, os.geteuid(), *(daemons_account() or ())[:1]}
        with suppress(OSError):
            users.add(self._path.parent.stat().st_uid)
        return users


@contextmanager
def locked(path: Path, patience: float, busy: str) -> Iterator[None]:
    with closing(Lock(path, busy)) as lock:
        lock.take(patience)
        yield
