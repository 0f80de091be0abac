"""What the simulated pbs_server keeps about each job, array and node."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torquewatch.cluster.request import Request, parse_request
from torquewatch.cluster.units import parse_clock


@dataclass
class SimArray:
    """TORQUE counts an array's members as events happen, so the counts can go wrong."""

    request: str
    indices: list[int]
    slot_limit: int | None = None
    # slot_limit and running, as they were saved when a member last started, ended or went.
    on_disk: tuple[int | None, int] = (None, 0)
    idle_limit: int | None = None  # from 6.1, members are made only while fewer are idle
    uncreated: list[int] = field(default_factory=list)
    unlisted: list[int] = field(default_factory=list)  # on disk, but refused by a full queue
    waiting: list[tuple[str, str]] = field(default_factory=list)  # (kind, id) of each dependant
    created: int = 0
    idle: int = 0
    running: int = 0
    done: int = 0
    succeeded: int = 0
    failed: int = 0
    purged: int = 0


class Saved(NamedTuple):
    """The attributes that TORQUE sometimes changes without writing them to the job's file."""

    holds: frozenset[str]
    slots: dict[str, list[int]]
    substate: int
    etime: int | None
    execution_time: int | None
    rerun_when_it_ends: bool


@dataclass
class SimJob:
    id: str
    owner: str
    ctime: int
    mtime: int
    name: str = "STDIN"
    queue: str = "batch"
    account: str = ""
    state: str = "Q"
    substate: int = 10
    holds: frozenset[str] = frozenset()  # u, o, s, and l for an array's slot limit
    resources: dict[str, str] = field(default_factory=dict)
    neednodes: str | None = None
    environment: str = ""
    comment: str = ""
    stagein: str = ""
    staged_in: bool = False
    after: list[tuple[str, str]] = field(default_factory=list)  # (kind, job id)
    before: list[tuple[str, str]] = field(default_factory=list)
    timer_stuck_until: int = 0
    empty_depend: bool = False  # a dependency that was already met leaves an empty entry
    execution_time: int | None = None
    rerunnable: bool = True
    rerun_when_it_ends: bool = False  # 6.1 remembers a qrerun that it has refused
    fault_tolerant: bool = False
    array: SimArray | None = None  # shared by the parent and its members
    modified: bool = True  # whether the next save moves mtime
    slots: dict[str, list[int]] = field(default_factory=dict)  # cores, by node
    start_count: int = 0
    etime: int | None = None
    start_time: int | None = None
    comp_time: int | None = None
    started: float = 0  # by the monotonic clock, as is `kept_until`
    kept_until: float | None = None  # once it is complete
    on_disk: Saved | None = None
    used: int | None = None  # its walltime, as its first node last reported it
    runtime: float = 0
    script_status: int = 0
    exit_status: int | None = None
    outcome: int = 0  # the exit status that dependencies go by: 0 until a run has ended

    @property
    def request(self) -> Request:
        return parse_request(tuple(sorted(self.resources.items())))

    @property
    def walltime(self) -> int:
        return parse_clock(self.resources.get("walltime")) or 3600

    @property
    def index(self) -> int | None:
        """A member's place in its array."""
        digits = self.id.partition("[")[2].partition("]")[0]
        return int(digits) if digits else None


@dataclass
class SimNode:
    name: str
    cores: int = 4
    host: str = ""  # for a NUMA board, the host that it is part of
    properties: str = ""
    powered: bool = True
    plugged: bool = True
    power_state: str = "Running"
    report_every: float = 0  # its $status_update_time
    fault: str = ""  # what its health check reports
    kill_delay: float = 0  # how long its pbs_mom takes to kill a job that overruns
    prologue_fails: bool = False  # with a status that requeues the job
    eats_jobs: bool = False  # its prologue exits 1, which ends the job
    stage_out_hangs: bool = False
    down: bool = False  # as the server sees it
    offline: bool = False
    note: str = ""
    rectime: int | None = None
    reported: float = 0
    slots: dict[str, list[int]] = field(default_factory=dict)  # cores, by job
    # Each (job, start_count) that is really running.
    processes: set[tuple[str, int]] = field(default_factory=set)
    old_runs: set[str] = field(default_factory=set)  # jobs that it had when it lost power
    forgets_them_at: float = 0

    def __post_init__(self) -> None:
        self.host = self.host or self.name

    @property
    def reachable(self) -> bool:
        return self.powered and self.plugged and self.power_state == "Running"

    @property
    def free_cores(self) -> list[int]:
        taken = {core for cores in self.slots.values() for core in cores}
        return [core for core in range(self.cores) if core not in taken]
