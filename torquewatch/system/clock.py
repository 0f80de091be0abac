"""Time, as an object, so that the simulator can run it fast and step it."""

import time
from pathlib import Path


class Clock:
    def wall(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        """Returns seconds that no clock step moves. All processes of one boot agree on them."""
        return time.monotonic()

    def boot_id(self) -> str:
        path = Path("/proc/sys/kernel/random/boot_id")
        return path.read_text().strip() if path.exists() else ""

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
