"""The scheduler's view of the queue, in the same words for every scheduler."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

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
_CAUSE_OF_REASON: dict[str, Cause] = {
    "": "",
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
    defer_stamp: str = ""  # Maui: changes when a defer has ended
    examined_at: float | None = None  # Maui: when checkjob gave the fields above

    @property
    def scheduler_holds(self) -> frozenset[str]:
        return self.holds & {"batch", "defer"}

    @property
    def finished(self) -> bool:
        return self.state in ("Completed", "Removed", "Vacated")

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
    unasked: int = 0  # held jobs whose details are still to be read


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
