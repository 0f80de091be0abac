"""What the rest of torquewatch may ask of a scheduler."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

from torquewatch.cluster.schedule import (
    HoldHistory,
    Placement,
    Policy,
    Schedule,
    ScheduledJob,
    Watch,
)
from torquewatch.cluster.server import Queue, Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.system.process import Commands, Result

Run = Callable[..., Result]  # runs the command whose words it is given


class SavedFiles(Protocol):
    """A folder of saved output. A name is a file's, without its `.out`."""

    def first(self, names: Sequence[str]) -> str | None:
        """Returns the first of these names that has a file."""

    def text(self, name: str) -> str:
        """Reads a file. Empty if there is none."""


class Remark(NamedTuple):
    """One line for `torquewatch check`."""

    text: str
    fix: str = ""
    is_fault: bool = False


class Reader:
    """Reads one running scheduler, and keeps what it needs from one poll to the next."""

    thorough = False  # ask about every blocked job, however many there are

    def __init__(self, scheduler: "Scheduler", commands: Commands) -> None:
        self.scheduler = scheduler
        self.commands = commands

    def policy(self) -> Policy:
        """Reads the scheduler's settings. Never raises."""
        return self.scheduler.policy()

    def read(self, now: float, only: str | None = None, server: Server | None = None) -> Schedule:
        """Reads the scheduler's state. With `only`, just that job needs its details.

        Raises ReadError if the scheduler does not answer, and NotVisibleError if there is no
        way to ask it from here.
        """
        return Schedule({})

    def ask_about(self, schedule: Schedule, short: str, now: float) -> Schedule:
        """Adds all that the scheduler can say of why this job waits. Never raises."""
        return schedule


class Scheduler:
    """One kind of scheduler. It keeps no state. The defaults are those of one without holds."""

    kind = "none"  # its name in the config and in JSON
    title = "the scheduler"  # its name in messages
    rank = 50  # where there are signs of several schedulers, the lowest rank wins
    gives_way = False  # once it is recognised, one with a lower rank can still replace it
    comments: tuple[str, ...] = ()  # patterns for how its comments on jobs begin
    known_by_comments = False  # no other scheduler's comments begin that way
    reader: type[Reader] = Reader
    saved_as: tuple[str, ...] = ()  # the saved files that give its state; the first one is read
    placement = Placement()
    lists_jobs = False  # it lists the jobs that it knows, so a job can be missing from that list
    lists_array_members = False  # and lists an array's members under TORQUE's ids
    can_end_defer = False
    takes_jobs_itself = False  # so it can have jobs that TORQUE has not
    when_stalled = (
        "No scheduler was found. See that one runs (pbs_sched, Maui or Moab), and that "
        "`qmgr -c 'list server'` shows scheduling = True"
    )
    when_paused = "the scheduler says that it is paused or stopped"

    # Recognising it and reading it.

    def is_here(self, run: Run) -> bool:
        """Looks for this scheduler on this host."""
        return False

    def is_saved(self, files: SavedFiles) -> bool:
        """Looks for this scheduler in a folder of saved output."""
        return False

    def wrote_comment(self, text: str) -> bool:
        return any(re.match(pattern, text) for pattern in self.comments)

    def meaning_of(self, comment: str) -> str:
        """Why the job waits, in plain words, if this is a comment of this scheduler's."""
        return ""

    def says_no_nodes_were_free(self, comment: str) -> bool:
        return False

    def says_it_must_wait(self, comment: str) -> bool:
        """For a reason that holds even while no job runs."""
        return False

    def policy(self, settings: str = "") -> Policy:
        """Parses the scheduler's settings. Without any, gives its defaults."""
        return Policy(self.kind, self.placement)

    def saved_policy(self, files: SavedFiles) -> Policy:
        return self.policy()

    def read_saved(self, name: str, files: SavedFiles, now: float, server: Server) -> Schedule:
        """Parses saved output. `name` is the first of `saved_as` that has a file."""
        return Schedule({})

    def save_as(self, argv: Sequence[str]) -> str:
        """Names the file for a command's output, where the command's words make no good name."""
        return ""

    def check(
        self, snapshot: Snapshot, run: Run, user: str, allow: Collection[str]
    ) -> Iterator[Remark]:
        """Finds what is wrong with the setup of a scheduler that answers."""
        return iter(())

    # Its holds.

    def enforced_limits(self, queue: Queue, server: Server) -> tuple[Queue, Server]:
        """Returns the queue and the server with only those limits for which it holds a job."""
        return queue, server

    def follow_holds(
        self, history: HoldHistory, scheduled: ScheduledJob, watch: Watch
    ) -> HoldHistory:
        """Adds one read of a job to its history, and decides whether the scheduler set its hold."""
        return HoldHistory(history.ctime)

    def unsafe_to_release(self, scheduled: ScheduledJob, snapshot: Snapshot) -> str:
        """Says why `release_command` must not be run for this job. Empty if it is safe."""
        return f"torquewatch knows no command that releases a hold of {self.title}"

    def release_command(self, scheduled: ScheduledJob) -> list[str]:
        """Builds the command that lifts one of the scheduler's own holds. Empty if it has none."""
        return []

    def lift_any_hold(self, name: str, holds: Collection[str]) -> str:
        """The command with which a person lifts these holds of one job, or of an array `N[]`."""
        return ""

    def was_released(self, argv: Sequence[str], scheduled: ScheduledJob) -> bool:
        """Says whether the hold that this release command names is gone."""
        return False
