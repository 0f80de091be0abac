"""What the rest of torquewatch may ask of a scheduler."""

import re
from collections.abc import Sequence

from torquewatch.cluster.schedule import HoldHistory, ScheduledJob, Watch
from torquewatch.cluster.snapshot import Snapshot


class Scheduler:
    """One kind of scheduler. It keeps no state. The defaults are those of one without holds."""

    kind = "none"  # its name in the config and in JSON
    title = "the scheduler"  # its name in messages
    rank = 50  # where there are signs of several schedulers, the lowest rank wins
    comments: tuple[str, ...] = ()  # patterns for how its comments on jobs begin
    can_end_defer = False

    def wrote_comment(self, text: str) -> bool:
        return any(re.match(pattern, text) for pattern in self.comments)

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

    def was_released(self, argv: Sequence[str], scheduled: ScheduledJob) -> bool:
        """Says whether the hold that this release command names is gone."""
        return False
