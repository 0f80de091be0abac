"""What the server's log says that people did to jobs."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from torquewatch.cluster.ids import short_id

ActKind = Literal["hold", "release", "change", "delete"]


class Act(Struct, frozen=True, gc=False):
    """One request that the server logged. A delete is logged even if it fails."""

    kind: ActKind
    at: int
    who: str  # user@host
    holds: str = ""

    @property
    def user(self) -> str:
        return self.who.partition("@")[0]


class LogNotes(Struct, frozen=True):
    """What the log's recent lines add to a diagnosis, by short id. No repair rests on them."""

    rejections: Mapping[str, str] = {}  # why a server before version 4 rejected a dependency
    deletions: Mapping[str, Act] = {}  # the first qdel of each job
    lines: tuple[str, ...] = ()  # that show them, for a capture


class Acts(Struct, frozen=True):
    """What the server's log says was done to jobs.

    Users may be able to forge lines, so these can stop a repair but never justify one alone.
    """

    by_job: Mapping[str, Sequence[Act]] = {}  # by short id, oldest first
    whole_since: float | None = None  # every day's file from then on was read
    fault: str = "it was not read"  # why nothing earlier is known

    def on(self, job_id: str) -> Sequence[Act]:
        return self.by_job.get(short_id(job_id), ())

    def covers(self, moment: float) -> bool:
        return self.whole_since is not None and self.whole_since <= moment
