"""Turns whatever stops a command into one line on stderr and an exit status.

The status is never 1, which means that something is stuck. Left alone, Python exits 1 on any
exception, and click does on a closed pipe.
"""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from torquewatch.system.errors import ConfigError, TorquewatchError, cannot_open
from torquewatch.system.text import printable

NO_ANSWER = 3  # as for a cluster that cannot be read

_WRITE_ERRORS = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUT_OF_MEMORY = "ran out of memory. Free some, or raise this process's limit (ulimit -v)"


@contextmanager
def in_one_line() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()  # at exit, it would be too late to say that this failed
    except (TorquewatchError, OSError, MemoryError, ImportError) as error:
        message, status = _describe(error)
        with suppress(OSError):
            click.echo(f"torquewatch: {printable(message)}", err=True)
        _drop_unwritten_output()
        sys.exit(status)


def _describe(error: Exception) -> tuple[str, int]:
    match error:
        case TorquewatchError():
            return str(error), error.exit_status
        case MemoryError() | OSError(errno=errno.ENOMEM):
            return _OUT_OF_MEMORY, NO_ANSWER
        case OSError() if error.filename:
            return cannot_open(error), ConfigError.exit_status
        case OSError() if error.errno in _WRITE_ERRORS:
            return f"the output is incomplete, since writing failed: {error.strerror}", NO_ANSWER
        case ImportError():
            return f"cannot load a library: {error}. Check memory and the installation", NO_ANSWER
    return f"a system call failed: {error}", NO_ANSWER


def _drop_unwritten_output() -> None:
    """Keeps Python from trying stdout again at exit, and reporting the same failure twice."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
