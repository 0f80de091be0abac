"""The simulated pbs_server and its nodes: what happens to jobs as time passes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.request import Request, parse_request
from torquewatch.cluster.units import parse_clock

STAGE_IN_RETRY = 1800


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
    holds: frozenset[str] = frozenset()
    resources: dict[str, str] = field(default_factory=dict)
    neednodes: str | None = None
    environment: str = ""
    comment: str = ""
    stagein: str = ""
    after: list[tuple[str, str]] = field(default_factory=list)  # (kind, job id)
    before: list[tuple[str, str]] = field(default_factory=list)
    execution_time: int | None = None
    rerunnable: bool = True
    fault_tolerant: bool = False
    slots: dict[str, list[int]] = field(default_factory=dict)  # cores, by node
    start_count: int = 0
    start_time: int | None = None
    started: float = 0  # by the monotonic clock, as is `ended`
    ended: float = 0
    runtime: float = 0
    script_status: int = 0
    exit_status: int | None = None

    @property
    def request(self) -> Request:
        return parse_request(tuple(sorted(self.resources.items())))

    @property
    def walltime(self) -> int:
        return parse_clock(self.resources.get("walltime")) or 3600


@dataclass
class SimNode:
    name: str
    cores: int = 4
    powered: bool = True
    plugged: bool = True
    fault: str = ""  # what its health check reports
    kill_delay: float = 0  # how long its pbs_mom takes to kill a job that overruns
    prologue_fails: bool = False
    stage_out_hangs: bool = False
    down: bool = False  # as the server sees it
    offline: bool = False
    note: str = ""
    rectime: int | None = None
    reported: float = 0
    slots: dict[str, list[int]] = field(default_factory=dict)  # cores, by job
    processes: set[tuple[str, int]] = field(
        default_factory=set
    )  # (job, start_count) really running

    @property
    def reachable(self) -> bool:
        return self.powered and self.plugged

    @property
    def free_cores(self) -> list[int]:
        taken = {core for cores in self.slots.values() for core in cores}
        return [core for core in range(self.cores) if core not in taken]


class SimServer:
    def __init__(self, version: str, nodes: int, wall: float) -> None:
        self.version = version
        self.monotonic, self.wall_offset = 1000.0, wall - 1000
        self.up = True
        self.node_check_rate = 20
        self.keep_completed = 60
        self.next_number = 1
        self.jobs: dict[str, SimJob] = {}
        self.nodes = {f"node{n:02}": SimNode(f"node{n:02}") for n in range(1, nodes + 1)}
        self.settings: dict[str, str] = {} if self.old else {"mom_job_sync": "True"}
        usual = {"resources_default.walltime": "01:00:00", "resources_default.nodes": "1"}
        self.queues = {
            "batch": {"queue_type": "Execution", **usual, "enabled": "True", "started": "True"}
        }
        self.files = {"/etc/hostname"}
        self.tick()

    @property
    def old(self) -> bool:
        return self.version.startswith("2.")

    @property
    def now(self) -> int:
        return int(self.monotonic + self.wall_offset)

    def find(self, job_id: str) -> SimJob | None:
        return self.jobs.get(f"{short_id(job_id)}.head")

    def members(self, parent: SimJob) -> Iterator[SimJob]:
        prefix = parent.id.partition("]")[0]
        return (
            job
            for job in list(self.jobs.values())
            if job.id.startswith(prefix) and job is not parent
        )

    def tick(self) -> None:
        if not self.up:
            return
        for node in self.nodes.values():
            if node.reachable:
                node.rectime, node.reported, node.down = self.now, self.monotonic, bool(node.fault)
                current = {
                    (job_id, self.jobs[job_id].start_count)
                    for job_id in node.slots
                    if job_id in self.jobs
                }
                node.processes &= current
            elif self.monotonic - node.reported > self.node_check_rate:
                node.down = True
        for job in [
            job for job in self.jobs.values() if job.state in "RWC" and not is_parent(job.id)
        ]:
            if job.state == "R":
                self._progress(job)
            elif job.state == "W" and (job.execution_time or 0) <= self.now:
                job.execution_time = None
                self.evaluate(job)
            elif job.state == "C" and self.monotonic - job.ended > self.keep_completed:
                self.remove(job)

    def _progress(self, job: SimJob) -> None:
        first, elapsed = self.nodes[next(iter(job.slots))], self.monotonic - job.started
        if not first.reachable:
            return
        if (job.id, job.start_count) not in first.processes:  # the node has rebooted
            if job.rerunnable:
                self.requeue(job)
            else:
                self.complete(job, -4)
        elif job.runtime <= job.walltime and elapsed >= job.runtime:
            if first.stage_out_hangs:
                self.set_state(job, "E", 52)
            else:
                self.complete(job, job.script_status)
        elif elapsed > job.walltime + first.kill_delay:
            self.complete(job, -11)

    def set_state(self, job: SimJob, state: str, substate: int) -> None:
        job.state, job.substate, job.mtime = state, substate, self.now

    def evaluate(self, job: SimJob) -> None:
        """Works the state out again after a change to holds or the start time."""
        if job.state in "REC" or is_parent(job.id):
            job.mtime = self.now
        elif job.holds:
            self.set_state(job, "H", 22 if job.after else 20)
        elif (job.execution_time or 0) > self.now:
            self.set_state(job, "W", 30)
        else:
            self.set_state(job, "Q", 11 if job.stagein else 10)

    def start(self, job: SimJob, cores: dict[str, int]) -> bool:
        """False if its first node does not answer."""
        first = self.nodes[next(iter(cores))]
        job.slots = {name: self.nodes[name].free_cores[:count] for name, count in cores.items()}
        if first.reachable and job.stagein and job.stagein.rpartition(":")[2] not in self.files:
            job.execution_time = self.now + STAGE_IN_RETRY
            self.set_state(job, "W", 37)
            return True
        job.start_count, job.start_time, job.started = job.start_count + 1, self.now, self.monotonic
        if lost := [self.nodes[name] for name in cores if not self.nodes[name].reachable]:
            lost[0].down, job.slots = True, {}
            self.set_state(job, "Q", 10)
            return False
        if first.prologue_fails:
            job.exit_status = -14
            self.requeue(job)
            return True
        for name, slots in job.slots.items():
            self.nodes[name].slots[job.id] = slots
            self.nodes[name].processes.add((job.id, job.start_count))
        self.set_state(job, "R", 42)
        return True

    def vacate(self, job: SimJob) -> None:
        """Only a first node that can be reached tells the others at once."""
        told = bool(job.slots) and self.nodes[next(iter(job.slots))].reachable
        for node in map(self.nodes.__getitem__, job.slots):
            node.slots.pop(job.id, None)
            if told and node.reachable:
                node.processes.discard((job.id, job.start_count))

    def requeue(self, job: SimJob) -> None:
        self.vacate(job)
        job.slots = {}
        self.set_state(job, "Q", 10)  # even with a hold, as on a real server

    def complete(self, job: SimJob, status: int | None) -> None:
        self.vacate(job)
        job.exit_status, job.ended = status, self.monotonic
        self.set_state(job, "C", 59)
        self._release_dependants(job)

    def remove(self, job: SimJob) -> None:
        self.vacate(job)
        del self.jobs[job.id]
        self._release_dependants(job)
        parent = self.jobs.get(parent_of(job.id)) if is_member(job.id) else None
        if parent and not any(self.members(parent)):
            parent.exit_status = 0
            self.remove(parent)

    def _release_dependants(self, job: SimJob) -> None:
        if job.exit_status is None and self.old:
            return  # they stay held for good; 6.1.3 starts them
        for other in [other for other in self.jobs.values() if other.after]:
            for kind, target in [pair for pair in other.after if pair[1] == job.id]:
                other.after.remove((kind, target))
                if job.exit_status and kind.startswith("afterok"):
                    self.remove(other)
                elif not other.after:
                    other.holds -= {"s"}
                    self.evaluate(other)

    def restart(self) -> None:
        """It forgets what nodes reported, and why a job waits. It moves no mtime."""
        self.up = True
        for node in self.nodes.values():
            node.rectime, node.down, node.reported = None, True, self.monotonic
        for job in list(self.jobs.values()):
            if job.substate == 37:
                job.substate = 30
            if (
                is_parent(job.id)
                and not self.old
                and not any(self.members(job))
                and job.queue == "batch"
            ):
                del self.jobs[job.id]
