"""What torquewatch carries from one poll to the next. Every record is immutable.

The records are stored as JSON, so a new field needs a default for older journals to open. Times are
on the steady axis of `Timeline`, which no step of the clock moves.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, field

from torquewatch.cluster.schedule import HoldHistory
from torquewatch.system.clock import Clock

BUDGET_PERIOD = 3600

_SMALLEST_STEP = 30.0

Span = tuple[float, float]


class Event(Struct, frozen=True):
    """One entry of the history."""

    at: float  # by the wall clock
    kind: str
    rule: str
    subject: str
    text: str
    detail: dict[str, Any] = {}


class Timeline(Struct, frozen=True):
    """Ties steady time to the wall clock, as both stood at the last poll."""

    steady: float = 0
    offset: float = 0  # steady minus wall
    monotonic: float = 0
    boot_id: str = ""
    stepped_at: float = 0  # nothing counts as lasting from before this

    def advanced(self, clock: Clock) -> "Timeline":
        wall, monotonic, boot_id = clock.wall(), clock.monotonic(), clock.boot_id()
        steady, offset, stepped_at = wall + self.offset, self.offset, self.stepped_at
        if self.steady and boot_id == self.boot_id:
            expected = self.steady + monotonic - self.monotonic
        else:
            expected = max(steady, self.steady)
        if abs(steady - expected) > _SMALLEST_STEP:
            steady, offset, stepped_at = expected, expected - wall, expected
        return Timeline(steady, offset, monotonic, boot_id, stepped_at)


class OpenFinding(Struct, frozen=True):
    """A finding that the last poll had, with what has been decided about it."""

    rule: str
    subject: str
    ctime: int | None  # tells a job from an earlier one with its id
    since: float  # start of unbroken observation
    cause_remains: bool = False
    cause_gone_at: float = 0
    future_stamp: float = 0  # its timestamp, if the clock was set back past that
    verdict: str = ""
    skips: int = 0  # repairs in a row that the last look before acting called off
    skipped_at: float = 0
    skipped_for: str = ""
    waiting_since: float = 0  # for something with no set end


class Intent(Struct, frozen=True):
    """A command that may have run, and whose effect is not known yet."""

    step: str
    argv: tuple[str, ...]
    at: float
    start_count: int = 0
    ended_at: float | None = None  # None: the process died before the command returned
    failed: bool = False  # it exited with an error
    unanswered: bool = False  # it was cut off at its time limit


class OwnHold(Struct, frozen=True):
    """A hold that we set: how the job looked after our last command, and our lines in the log."""

    kind: str  # o or u
    comment: str
    mtime: int | None
    timer: int | None = None  # the job's Execution_Time, whose passing will move its mtime
    logged_at: int | None = None  # the wall time of our qhold's line; None if it was not found
    logged_as: str = ""
    own_changes: int = 0  # our qalter commands since
    harmless_acts: int = 0  # others' lines in the log, after which ours was still the only hold


Phase = Literal["idle", "acting", "held", "following", "handed-over", "left"]


class Repair(Struct, frozen=True):
    """How far the repair of one job or node has come. plan/repairs.py has its transitions."""

    # What it is about
    subject: str = field(name="job")
    ctime: int | None
    rule: str
    owner: str = ""
    summary: str = ""  # the cause, as comments give it
    stuck_since: float = 0
    on_node: bool = False

    phase: Phase = "idle"
    note: str = ""  # why it was left to a person, or how the last try failed

    # Attempts
    attempts: int = 0
    rounds: int = 0  # attempts, with those that a site-wide fault made free
    acted_at: float = 0
    without_effect: tuple[str, ...] = ()  # actions that were accepted and did nothing

    # The action under way, or else the last one
    action: str = ""
    todo: tuple[str, ...] = ()  # its remaining steps
    intent: Intent | None = None
    vouched: bool = False  # a person said that its hold may be lifted
    was_left: bool = False  # it was left to a person when this action began

    # Our hold
    hold: OwnHold | None = None
    holds_in_doubt: str = ""  # the kind of each qhold that showed no effect, and may yet have one
    lift_at: float = 0
    failed_lifts: int = 0
    timer: int | None = None  # the job's Execution_Time when we last held it
    retries_stage_in: bool = False  # that time is TORQUE's, not the owner's
    old_nodes: tuple[str, ...] = ()  # the dead nodes that it was requeued from

    # Our comment
    comment: str = ""  # what the action's comment step writes
    commented: tuple[str, ...] = ()  # rules whose comment was written
    commented_request: str = ""  # what the job asked for at that time
    failed_comments: int = 0  # in a row
    comment_failed_at: float = 0

    # The warning before dead wood is deleted
    warned_at: float = 0
    warned_of: str = ""


class Start(Struct, frozen=True):
    """One start of a job that ended badly almost at once."""

    node: str
    owner: str
    at: float
    job: str = ""
    name: str = ""
    before_script: bool = False  # the node could not start it, so its script never ran
    dealt_with: bool = False  # the node has been drained since


class TasksSeen(Struct, frozen=True):
    """How many of an array's tasks were seen as members. The others may still be unmade."""

    ctime: int = 0  # its own, or when it was first seen; an array made later has only the same id
    count: int = 0
    highest: int = -1
    gone_at: float = 0


class Control(Struct, frozen=True):
    """A pause, or an ignore."""

    kind: Literal["pause", "job", "user", "queue", "node"]
    target: str
    who: str
    why: str
    until: float

    @property
    def key(self) -> str:
        return f"{self.kind} {self.target}".strip()


class RuleState(Struct, frozen=True):
    failed_jobs: tuple[str, ...] = ()  # in a row
    stopped: bool = False


class LastPoll(Struct, frozen=True):
    at: float = 0
    next_by: float = 0  # a later poll than this has broken the observation
    by_daemon: bool = False
    allow: tuple[str, ...] = ()
    summary: str = ""
    unknown: tuple[str, ...] = ()
    for_a_person: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    critical: tuple[str, ...] = ()  # only those that are due
    counts: Mapping[str, int] = {}  # of jobs and findings; empty if the jobs could not be read


class Observations(Struct, frozen=True):
    """What can only be learnt by comparing one read with the last. Only `observe` makes these."""

    failing_at: Mapping[str, float] = {}  # by source, while it fails
    outage_until: Mapping[str, float] = {}  # by source: the first good read after a failure
    silent_since: Mapping[str, float] = {}  # by node: when it was first seen silent
    silent_report: Mapping[str, float] = {}  # by node: its rectime then, or 0 if it had none
    back_at: Mapping[str, float] = {}  # by node: when it was first seen to report again
    live_report: Mapping[str, float] = {}  # by live node that shares a job with a silent one
    report_gap: Mapping[str, float] = {}  # by such a node: seconds between its reports
    hold_histories: Mapping[str, HoldHistory] = {}  # by short id
    failed_starts: Mapping[str, Start] = {}  # by "job start_count"
    tasks_seen: Mapping[str, TasksSeen] = {}  # by the array's short id
    last_start: float = 0
    stage_in_worked_at: float = 0
    scheduler_read_at: float = 0
    slot_limit_seen_at: float = 0  # wall time, as is the next: the last poll with max_slot_limit
    slot_limit_gone_at: float = 0  # the first poll without it after that


class State(Struct, frozen=True):
    timeline: Timeline = Timeline()
    last_poll: LastPoll = LastPoll()
    observations: Observations = Observations()
    findings: Mapping[str, OpenFinding] = {}  # by "rule subject"
    blind_until: Mapping[str, float] = {}  # by rule: when a failed read last blocked it
    blind_spans: Mapping[str, tuple[Span, ...]] = {}  # by rule: its last outages, oldest first
    repairs: Mapping[str, Repair] = {}  # by subject
    rules: Mapping[str, RuleState] = {}
    controls: Mapping[str, Control] = {}
    confirmed_off_at: Mapping[str, float] = {}  # by node: confirm_off said yes
    not_confirmed_at: Mapping[str, float] = {}  # by node: confirm_off said no
    spent: Counter[tuple[str, str]] = field(default_factory=Counter)  # by word and owner, this hour
    warned_by_mail: Mapping[str, float] = {}  # from the outbox, and never saved from here
    observing: bool = False  # polls follow each other, so findings can age

    @property
    def is_watched(self) -> bool:
        """A daemon has polled, and its next poll is not overdue."""
        return self.last_poll.by_daemon and self.timeline.steady <= self.last_poll.next_by

    def steady(self, wall: float) -> float:
        return wall + self.timeline.offset

    def wall(self, steady: float) -> float:
        return steady - self.timeline.offset
