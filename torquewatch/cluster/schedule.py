"""The scheduler's view of the queue, in the same words for every scheduler."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from torquewatch.cluster.job import Job

Cause = Literal["", "rm-failure", "walltime-race", "no-resources", "other"]

# Anchored, since the tail of a message can quote text that a user wrote.
_OVERRUN = re.compile(
    r"\d+ nodes? unavailable to start reserved job after \S+ seconds? "
    r"\(job (\S+) has exceeded wallclock limit on node "
)
_OVERRUN_OF_2014 = re.compile(  # it names no job
    r"nodes unavailable to start reserved job after \S+ seconds? \(INFO: "
)
_RM_FAILURE = re.compile(r"cannot start job (?:\S+ )?- RM failure")
_NO_RESOURCES = re.compile(r"cannot create reservation for job ")
_LIMIT = re.compile(
    r"violates (\w+) (HARD|SOFT) (\w+) limit of (\d{1,18}) for ([^(]{1,200})"
    r"\((?:R|Req): *(\d{1,18}),? +(?:U|InUse): *(\d{1,18})"
)
_CAUSE_OF_REASON: dict[str, Cause] = {
    "": "",
    "Admin": "",
    "RMFailure": "rm-failure",
    "NoResources": "no-resources",
}
_MEMORY_DOUBT = "some schedulers ignore memory, and this site's scheduler is not known"


class Message(Struct, frozen=True):
    text: str
    created: int = 0
    expires: int | None = None
    count: int = 1
    type: str = ""

    @property
    def blocker(self) -> str | None:
        """The job that overran its walltime, if that is what this message is about."""
        match = _OVERRUN.match(self.text)
        return match[1] if match else None

    @property
    def cause(self) -> Cause:
        if self.blocker or _OVERRUN_OF_2014.match(self.text):
            return "walltime-race"
        if _RM_FAILURE.match(self.text):
            return "rm-failure"
        return "no-resources" if _NO_RESOURCES.match(self.text) else "other"


class Limit(Struct, frozen=True):
    """A limit of the scheduler's that keeps a job from starting."""

    name: str  # such as MAXPROC
    is_hard: bool
    on_active_jobs: bool
    most: int
    whose: str  # such as "user alice"
    asked: int
    in_use: int

    @property
    def is_never_met(self) -> bool:
        return self.is_hard and self.asked > self.most


class Reservation(Struct, frozen=True):
    name: str
    for_a_job: bool  # the scheduler's own plan for a waiting job, and not a person's
    start: float
    end: float | None
    nodes: int


class ScheduledJob(Struct, frozen=True, gc=False):
    id: str  # the scheduler's own
    state: str = "Idle"
    section: str = "blocked"  # active, eligible, blocked or completed
    holds: frozenset[str] = frozenset()  # batch, defer, user, system
    hold_reason: str = ""  # Maui's word for it
    detail: str = ""
    messages: tuple[Message, ...] = ()  # Moab's, oldest first
    block_reason: str = ""
    start_count: int = 0
    priority: int = 0
    features: tuple[str, ...] = ()  # Maui: those that it needs, its queue's among them
    user: str = ""
    size: str = ""  # its cores and walltime as the list shows them
    rejections: Mapping[str, tuple[str, ...]] = {}  # nodes that it cannot use now, by reason
    wanted_features: tuple[str, ...] = ()  # as checkjob gives them, to explain a rejection
    preemptible: bool = False
    cannot_run: str = ""  # why the scheduler cannot start it now, in its own words
    starts_at: float | None = None  # the scheduler's estimate
    defer_stamp: str = ""  # Maui: changes when a defer has ended
    examined_at: float | None = None  # when checkjob gave the fields above

    @property
    def scheduler_holds(self) -> frozenset[str]:
        return self.holds & {"batch", "defer"}

    @property
    def finished(self) -> bool:
        return self.state in ("Completed", "Removed", "Vacated")

    def as_torque_would_show_it(self, job_id: str) -> Job:
        """For a job of which TORQUE's record is not at hand."""
        state = "R" if self.section == "active" else "H" if self.state == "Hold" else "Q"
        return Job(job_id, state, owner=self.user, start_count=self.start_count)

    @property
    def limit(self) -> Limit | None:
        if not (match := _LIMIT.search(self.block_reason)):
            return None
        on, level, name, most, whose, asked, in_use = match.groups()
        whose = " ".join(whose.split()[:2])
        return Limit(
            name, level == "HARD", on == "active", int(most), whose, int(asked), int(in_use)
        )

    def current_messages(self, now: float) -> tuple[Message, ...]:
        return tuple(m for m in self.messages if m.expires is None or m.expires > now)

    def cause(self, now: float) -> Cause:
        """The newest reason that the scheduler gives for a hold."""
        if message := hold_message(self.current_messages(now)):
            return message.cause
        return _CAUSE_OF_REASON.get(self.hold_reason, "other")


def hold_message(messages: Sequence[Message]) -> Message | None:
    """The newest message that gives a hold's cause. Failing that, the newest of all."""
    causes = [m for m in messages if m.type == "hold" or m.cause != "other"]
    return next(reversed(causes or messages), None)


class Placement(Struct, frozen=True):
    """How a scheduler reads a request. The defaults are for a scheduler that is not known."""

    exact_nodes: bool = False  # nodes=N means N different hosts
    procs: Literal["ignored", "heeded", "unknown"] = "unknown"
    memory: Literal["ignored", "larger", "smaller"] = "smaller"  # given both mem and pmem
    ncpus_on_one_node: bool = False
    heeds_vmem: bool = False
    heeds_feature: bool = False
    heeds_acl_hosts: bool = False
    # Why a verdict cannot be trusted. A key is the resource that is short, or "procs" (it is
    # asked for), "unknown host" or "host list".
    doubts: Mapping[str, str] = field(
        default_factory=lambda: dict.fromkeys(("mem", "pmem"), _MEMORY_DOUBT)
    )


class Policy(Struct, frozen=True):
    """The few scheduler settings that change a verdict."""

    kind: str = "none"
    placement: Placement = Placement()
    ids_are_patterns: bool = False
    defer_time: int = 0
    defer_count: int = 0
    on_node_failure: str = ""  # what the scheduler itself does to a job whose node fails


class Schedule(Struct, frozen=True):
    jobs: Mapping[str, ScheduledJob]  # by TORQUE's short id
    paused: bool = False
    at_capacity: bool = False  # its job table may be full, so absence means nothing
    incomplete: str = ""  # why jobs may be missing from the list, so that absence proves nothing
    one_job_only: bool = False  # from a pasted checkjob
    unasked: int = 0  # held jobs whose details are still to be read
    reservations: tuple[Reservation, ...] | None = None  # None if they were not read
    notes: tuple[str, ...] = ()  # the scheduler's warnings about itself

    def torque_id(self, name: str) -> str:
        """TORQUE's short id for one of the scheduler's own, such as Moab.94. Any other stays."""
        return next((i for i, job in self.jobs.items() if job.id.lower() == name.lower()), name)

    @property
    def next_in_line(self) -> str | None:
        """The short id of the eligible job with the highest priority."""
        eligible = {short: j.priority for short, j in self.jobs.items() if j.section == "eligible"}
        return max(eligible, key=eligible.__getitem__, default=None)


class HoldHistory(Struct, frozen=True):
    """How a job's scheduler holds developed, which is the only evidence of who set them."""

    ctime: int | None
    holds: frozenset[str] = frozenset()
    stamp: str = ""  # its newest defer or message
    start_count: int = 0
    free_at: float = 0  # when it was last seen without a batch hold
    deferred_before: bool = False
    set_by_scheduler: bool = False
    saw_rm_failure: bool = False
    lacked_nodes: bool = False


class Watch(Struct, frozen=True):
    """When the scheduler was read, and how closely it has been watched."""

    now: float  # by the wall clock
    steady: float  # the same moment in steady time
    last_read: float  # the steady time of the scheduler's previous read
    poll_gap: float  # the seconds that were expected between the last poll and this one
    policy: Policy

    def steady_at(self, moment: float) -> float:
        """Converts a time by the wall clock to steady time."""
        return moment + self.steady - self.now
