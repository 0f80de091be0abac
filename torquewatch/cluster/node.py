"""A compute node as pbs_server sees it."""

from msgspec import Struct


class Node(Struct, frozen=True, gc=False):
    name: str
    state: str  # as printed, such as "down,offline"
    cores: int = 0
    gpus: int = 0
    memory: int | None = None
    features: frozenset[str] = frozenset()
    jobs: dict[str, int] = {}
    note: str = ""
    power_state: str = ""
    rectime: int | None = None  # its last report; a server restart forgets it
    reports_fault: bool = False  # in that report, it called itself down
    message: str = ""

    @property
    def down(self) -> bool:
        return "down" in self.state or "unknown" in self.state

    @property
    def drained(self) -> bool:
        return "offline" in self.state

    @property
    def asleep(self) -> bool:
        """Switched off by power management, which wakes it when it is wanted."""
        return self.power_state not in ("", "Running")

    @property
    def usable(self) -> bool:
        return not self.down and not self.drained

    @property
    def free_cores(self) -> int:
        if self.state != "free":
            return 0
        return max(0, self.cores - sum(self.jobs.values()))

    def is_silent(self, now: float, fresh_for: float) -> bool:
        """Down, and not because a living pbs_mom says that its health check failed."""
        alive = self.reports_fault and abs(now - (self.rectime or 0)) < fresh_for
        return self.down and not alive
