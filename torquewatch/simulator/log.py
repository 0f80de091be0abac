"""The simulated server_logs/YYYYMMDD, in the line format of each version."""

import time
from pathlib import Path

# The bits of the server's log_events.
SYSTEM, ADMIN, JOB = 0x2, 0x4, 0x8


def append(folder: Path, major: int, wall: float, event: int, entry: str) -> None:
    """`entry` is the end of the line: the kind of object, its name and the text."""
    local = time.localtime(wall)
    path = folder / time.strftime("%Y%m%d", local)
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", local)
    program = "PBS_Server" if major < 4 else "PBS_Server.22"

    def line(event: int, entry: str) -> str:
        if major < 6:
            return f"{stamp};{event:04x};{program};{entry}\n"
        return f"{stamp}.{int(wall % 1 * 1000):03};{event:02};{program};{entry}\n"

    try:
        with path.open("a", errors="surrogateescape") as log:
            opening = "" if log.tell() else line(SYSTEM, "Svr;Log;Log opened")
            log.write(opening + line(event, entry))
    except OSError:
        pass  # a real server also works on when its log cannot be written
