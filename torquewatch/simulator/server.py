"""The simulated pbs_server: its jobs and nodes, and how a job moves from state to state."""

from collections.abc import Iterator
from pathlib import Path

from torquewatch.cluster.ids import is_member, short_id
from torquewatch.simulator import arrays, dependencies, log, recovery, timers
from torquewatch.simulator.records import Saved, SimJob, SimNode
from torquewatch.simulator.reply import Refusal

STAGE_IN_RETRY = 1800
_VERSION_LINE_EVERY = 300


class SimServer:
    def __init__(self, version: str, nodes: int, wall: float) -> None:
        self.version, self.major = version, int(version.partition(".")[0])
        self.monotonic, self.wall_offset = 1000.0, wall - 1000
        self.up = True
        self.up_since = self.monotonic
        self.hung = False
        self.log_folder: Path | None = None
        self.node_check_rate = 20
        self.keep_completed = 60
        self.next_number = 1
        self.jobs: dict[str, SimJob] = {}
        self.nodes = {f"node{n:02}": SimNode(f"node{n:02}") for n in range(1, nodes + 1)}
        self.settings = {"log_events": "511" if self.major < 6 else "2047"}
        if not self.old:
            self.settings |= {"mom_job_sync": "True", "moab_array_compatible": "True"}
        usual = {"resources_default.walltime": "01:00:00", "resources_default.nodes": "1"}
        self.queues = {
            "batch": {"queue_type": "Execution", **usual, "enabled": "True", "started": "True"}
        }
        self.files = {"/etc/hostname"}
        self._version_line_due = 0.0
        self.tick()

    @property
    def old(self) -> bool:
        return self.major == 2

    @property
    def now(self) -> int:
        return int(self.monotonic + self.wall_offset)

    def find(self, job_id: str) -> SimJob | None:
        return self.jobs.get(f"{short_id(job_id)}.head")

    def members(self, parent: SimJob) -> Iterator[SimJob]:
        prefix = parent.id.partition("[")[0]
        indices = parent.array.indices if parent.array else []
        return filter(None, [self.jobs.get(f"{prefix}[{index}].head") for index in indices])

    def first_node(self, job: SimJob) -> SimNode:
        return self.nodes[next(iter(job.slots))]

    def log(self, entry: str, event: int = log.JOB, always: bool = False) -> None:
        if self.log_folder and (always or event & int(self.settings.get("log_events", "511"))):
            wall = self.monotonic + self.wall_offset
            log.append(self.log_folder, self.major, wall, event, entry)

    def log_request(self, job: SimJob, what: str, user: str) -> None:
        self.log(f"Job;{job.id};{what} at request of {user}@head")

    def log_version(self) -> None:
        text = f"Torque Server Version = {self.version}, loglevel = 0"
        self.log(f"Svr;PBS_Server;{text}", log.SYSTEM, always=True)
        self._version_line_due = self.monotonic + _VERSION_LINE_EVERY

    def tick(self) -> None:
        if not self.up or self.hung:
            return
        if self.monotonic >= self._version_line_due:
            self.log_version()
        timers.advance(self)

    def save(self, job: SimJob) -> None:
        """Moves mtime if the job is marked as modified. 6.1 clears that mark only at a restart."""
        if job.modified or not self.old:
            job.on_disk = Saved(*(getattr(job, name) for name in Saved._fields))
        if job.modified:
            job.mtime, job.modified = self.now, self.major >= 6

    def set_state(self, job: SimJob, state: str, substate: int) -> None:
        if state != job.state:
            if state == "Q":
                job.etime = job.etime or self.now
                if not self.old:
                    self.vacate(job)
                    job.slots = {}
            elif state in "HW":
                job.etime = None
        job.state, job.substate = state, substate
        self.save(job)

    def evaluate(self, job: SimJob, even_if_running: bool = False) -> None:
        """Works the state out again after a change to holds or the start time."""
        if job.state in ("RSE" if self.old else "RSEC") and not even_if_running:
            self.save(job)
        elif job.holds:
            self.set_state(job, "H", 22 if job.substate == 22 else 20)
        elif (job.execution_time or 0) > self.now:
            self.set_state(job, "W", 30)
        else:
            self.set_state(job, "Q", 16 if job.staged_in else 11 if job.stagein else 10)

    def change(self, job: SimJob) -> None:
        """To be called when a request has changed one of the job's attributes."""
        job.modified = True
        if job.state in "RS" and job.rerun_when_it_ends:
            job.substate = 60  # since the refused qrerun, though it shows only now
        self.evaluate(job)

    def start(self, job: SimJob, cores: dict[str, int]) -> bool:
        """As a scheduler starts a job. False if the server refuses, or a node does not answer."""
        try:
            self.run(job, cores, "root")
        except Refusal:
            return False
        return True

    def run(self, job: SimJob, cores: dict[str, int], user: str) -> None:
        if job.staged_in and job.slots and [*cores] != [self.first_node(job).name]:
            raise Refusal(15059, "allocated nodes must match input file stagein location")
        for node in map(self.nodes.__getitem__, cores):
            if node.down or node.offline or len(node.free_cores) < cores[node.name]:
                said = f"cannot allocate node '{node.name}' to job - node not currently available"
                raise Refusal(15046, f"Resource temporarily unavailable MSG={said}")
        job.slots = {name: self.nodes[name].free_cores[:count] for name, count in cores.items()}
        job.modified, first = True, self.first_node(job)
        self.log_request(job, "Job Run", user)
        try:
            arrays.count_start(self, job)
        except Refusal:
            if self.old:
                self.occupy(job)  # it forgets to give the cores back
            raise
        if first.reachable and job.stagein and job.stagein.rpartition(":")[2] not in self.files:
            self.save(job)  # on 2.5 nothing later is written, so a restart ends the wait
            job.execution_time = job.execution_time or self.now + STAGE_IN_RETRY
            self.free_cores(job)
            self.set_state(job, "W", 37)
            return
        job.start_count, job.start_time, job.started = job.start_count + 1, self.now, self.monotonic
        if lost := [self.nodes[name] for name in cores if not self.nodes[name].reachable]:
            lost[0].down, job.slots = True, {}
            self.evaluate(job)
            raise Refusal(
                15043, "Execution server rejected request MSG=connection to mom timed out"
            )
        if first.prologue_fails:
            job.exit_status, job.state = -14, "R"
            self.rerun(job)
            return
        self.occupy(job)
        job.used, job.staged_in, job.rerun_when_it_ends = 0, bool(job.stagein), False
        for name in job.slots:
            self.nodes[name].processes.add((job.id, job.start_count))
        self.set_state(job, "R", 42)
        if first.eats_jobs:
            self.finish(job, -2)
        elif any(job.id in self.nodes[name].old_runs for name in cores):
            self.finish(job, 0 if job.id in first.old_runs else -1)  # its script never runs

    def occupy(self, job: SimJob) -> None:
        for name, slots in job.slots.items():
            self.nodes[name].slots[job.id] = [*self.nodes[name].slots.get(job.id, ()), *slots]

    def free_cores(self, job: SimJob) -> None:
        for node in self.nodes.values() if job.array else map(self.nodes.__getitem__, job.slots):
            node.slots.pop(job.id, None)

    def vacate(self, job: SimJob) -> None:
        """Only a first node that can be reached tells the others at once."""
        self.free_cores(job)
        if job.slots and self.first_node(job).reachable:
            for node in map(self.nodes.__getitem__, job.slots):
                if node.reachable:
                    node.processes.discard((job.id, job.start_count))

    def rerun(self, job: SimJob) -> None:
        """Its first node has reported that the job has stopped, and is to run again."""
        arrays.count_rerun(self, job)
        job.staged_in = False
        self.vacate(job)
        job.slots, job.modified = {} if self.old else job.slots, True
        self.evaluate(job, even_if_running=True)

    def requeue(self, job: SimJob) -> None:
        """Without word from its first node, so its array still counts it as running."""
        self.vacate(job)
        job.slots, job.modified, job.staged_in = {}, True, False
        if self.old:
            self.evaluate(job, even_if_running=True)
        else:
            self.set_state(job, "Q", 10)  # even with a hold

    def finish(self, job: SimJob, status: int) -> None:
        """Its first node has reported that the job has ended."""
        job.exit_status = job.outcome = status
        for node in map(self.nodes.__getitem__, job.slots):
            node.old_runs.discard(job.id)
        if job.rerun_when_it_ends:
            self.rerun(job)
            return
        job.comp_time, job.modified = self.now, True
        arrays.count_end(self, job, "R", status)
        self.complete(job)
        dependencies.settle(self, job)

    def abort(self, job: SimJob) -> None:
        state, job.kept_until = job.state, self.monotonic + self.keep_completed
        self.set_state(job, "C", dependencies.ABORTED)
        dependencies.settle(self, job)
        arrays.count_end(self, job, state, job.outcome)

    def complete(self, job: SimJob) -> None:
        if job.state in "RSE":
            self.vacate(job)
        job.kept_until = self.monotonic + self.keep_completed
        self.set_state(job, "C", 59)

    def remove(self, job: SimJob) -> None:
        self.vacate(job)
        self.jobs.pop(job.id, None)
        if is_member(job.id):
            arrays.count_removal(self, job)

    def restart(self) -> None:
        self.up, self.up_since, self.hung = True, self.monotonic, False
        self.log_version()
        recovery.recover(self)
