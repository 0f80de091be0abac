"""A job, an array member or an array's parent."""

import re

from msgspec import Struct

from torquewatch.cluster.ids import is_job_id
from torquewatch.cluster.units import parse_clock

Resources = tuple[tuple[str, str], ...]

SIGNATURE = "torquewatch ("  # how each of our comments starts

STATES = "QRHWECST"
DEPENDENCY_HOLD = 22
STAGE_IN_FAILED = 37
STAGE_IN_RETRY = 1800  # seconds until TORQUE tries a failed stage-in again
RUNNING = 42  # a job is in state R while its files are still being staged in, too
OVER_A_LIMIT = (-10, -11, -12)  # exit statuses

_BEFORE = r"before\w*:[^,]*"
_ONE_PLAIN_JOB = re.compile(rf"(?:{_BEFORE},)?after\w*:([0-9]{{1,20}})\.[^:,]*(?:,{_BEFORE})?")


class Dependency(Struct, frozen=True):
    kind: str
    target: str  # a short id
    server: str = ""  # without its domain


class Job(Struct, frozen=True, gc=False, omit_defaults=True):
    """One job's record. Its environment and qsub arguments are left out: they can hold secrets."""

    id: str
    state: str
    substate: int | None = None  # shown to operators and managers only
    name: str = ""
    owner: str = ""
    queue: str = ""
    account: str = ""
    holds: str = ""
    comment: str = ""
    hint: str = ""  # sched_hint, where the server notes output that it could not deliver
    ctime: int | None = None
    mtime: int | None = None
    etime: int | None = None
    start_time: int | None = None
    comp_time: int | None = None
    execution_time: int | None = None
    start_count: int = 0
    exit_status: int | None = None
    exec_host: str = ""
    rerunnable: bool = False
    interactive: bool = False
    fault_tolerant: bool = False
    depend: str = ""
    stagein: str = ""
    array_request: str = ""  # what qsub -t was given; from version 4, only on the parent
    resources: Resources = ()
    neednodes: str | None = None  # shown to managers only
    walltime_used: int | None = None
    walltime_left: int | None = None

    @property
    def run(self) -> tuple[int | None, int, str]:
        """Identifies this run. A later start differs, as does another job with the same id."""
        return self.ctime, self.start_count, self.exec_host

    def is_elsewhere(self, other: Dependency) -> bool:
        """Whether the job that this dependency names is on another server."""
        own_server = [*self.id.split("."), ""][1]
        return bool(own_server) and other.server not in ("", own_server)

    @property
    def failed_before_script(self) -> bool:
        """Its node could not start it."""
        return (self.exit_status or 0) < 0 and self.exit_status not in OVER_A_LIMIT

    @property
    def output_undelivered(self) -> bool:
        return "copy file" in self.hint

    @property
    def nodes(self) -> tuple[str, ...]:
        """The nodes that it was given, starting with the one that runs its script."""
        slots = self.exec_host.split("+") if self.exec_host else ()
        return tuple(dict.fromkeys(slot.partition("/")[0].strip() for slot in slots))

    @property
    def walltime(self) -> int | None:
        return parse_clock(self.resource("walltime"))

    @property
    def dependencies(self) -> tuple[Dependency, ...]:
        """Lists its dependencies in both directions. `before…` marks a job that others wait for."""
        found = []
        for clause in self.depend.split(",") if self.depend else ():
            kind, *targets = clause.strip().split(":")
            for target in targets:
                # An array may carry a count, as in 12[][3]. A bare number after a server
                # name is that server's port.
                short, _, server = target.partition("@")[0].partition(".")
                number, bracket, _ = short.partition("]")
                if is_job_id(number + bracket) and kind != "on" and not _is_port(target, clause):
                    found.append(Dependency(kind, number + bracket, server.partition(".")[0]))
        return tuple(found)

    @property
    def awaited(self) -> tuple[str, ...]:
        """The short ids of the jobs and arrays that it waits for."""
        if "after" not in self.depend:
            return ()
        if one := _ONE_PLAIN_JOB.fullmatch(self.depend):  # as most have, at a tenth of the cost
            return (one[1],)
        return tuple({d.target: 0 for d in self.dependencies if d.kind.startswith("after")})

    @property
    def stagein_sources(self) -> tuple[str, ...]:
        return tuple(pair.partition("@")[2] for pair in self.stagein.split(",") if pair)

    def resource(self, name: str) -> str | None:
        for key, value in self.resources:
            if key == name:
                return value
        return None


def has_our_comment(job: Job) -> bool:
    return job.comment.startswith(SIGNATURE)


def was_started(job: Job) -> bool:
    return bool(job.start_count or job.start_time)


def _is_port(target: str, clause: str) -> bool:
    return target.isdigit() and "@" in clause
