"""A compute node as pbs_server sees it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace


class Node(Struct, frozen=True, gc=False):
    name: str
    state: str  # as printed, such as "down,offline"
    cores: int = 0
    gpus: int = 0
    memory: int | None = None
    virtual_memory: int | None = None
    features: frozenset[str] = frozenset()
    jobs: dict[str, int] = {}
    reported_jobs: tuple[str, ...] | None = None  # those in its own last report, if that lists any
    note: str = ""
    power_state: str = ""
    rectime: int | None = None  # its last report; a server restart forgets it
    reports_fault: bool = False  # in that report, it called itself down
    message: str = ""
    board_of: str = ""  # the host, if this is one of its NUMA boards
    may_be_off: bool = False  # the config says that power management can switch it off

    @property
    def host(self) -> str:
        return self.board_of or self.name

    @property
    def down(self) -> bool:
        return "down" in self.state or "unknown" in self.state or self.never_joined

    @property
    def drained(self) -> bool:
        return "offline" in self.state

    @property
    def never_joined(self) -> bool:
        """The server keeps it offline by itself, until it has sent it the list of all nodes."""
        return "MOM-list-not-sent" in self.state

    @property
    def asleep(self) -> bool:
        """Switched off by power management, which wakes it when it is wanted."""
        unannounced = self.may_be_off and self.down and not self.jobs and not self.reports_fault
        return unannounced or self.power_state not in ("", "Running")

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


def marking_may_be_off(nodes: Mapping[str, Node], patterns: Sequence[str]) -> Mapping[str, Node]:
    """Marks the nodes whose full or short name matches one of the patterns, in any letter case."""
    wanted = [pattern.strip().lower() for pattern in patterns]

    def marked(node: Node) -> Node:
        names = {node.name.lower(), node.host.lower(), node.host.lower().partition(".")[0]}
        named = any(fnmatchcase(name, pattern) for name in names for pattern in wanted)
        return replace(node, may_be_off=True) if named else node

    return {name: marked(node) for name, node in nodes.items()} if wanted else nodes


def is_same_node(one: str, other: str) -> bool:
    """A short name covers its full one. Two full names must agree in their domains too."""
    one, other = one.lower(), other.lower()
    return one == other or one.startswith(f"{other}.") or other.startswith(f"{one}.")
