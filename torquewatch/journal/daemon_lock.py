"""Whether the daemon's process is still there, which its last poll cannot tell."""

import fcntl
import os
from pathlib import Path

from torquewatch.journal.state import State


def is_polling(state: State, folder: Path) -> bool:
    """The next poll is not overdue, and the daemon has not ended since the last one."""
    return state.is_watched and not _is_free(folder / "daemon.lock")


def _is_free(lock: Path) -> bool:
    """False too if the file is missing or closed to this user: the time must then decide."""
    try:
        descriptor = os.open(lock, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return True
