"""What the rest of torquewatch may ask of pbs_server, whichever way its jobs are read."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.node import Node
from torquewatch.cluster.server import Queue, Server
from torquewatch.system.errors import CutOffError
from torquewatch.system.process import Commands
from torquewatch.torque import fulltext, xml


@dataclass(frozen=True)
class Listing:
    """The queue at one moment. A listed job with no record here is as it was before."""

    ids: Set[str]  # of plain jobs and members
    jobs: Mapping[str, Job]
    parents: Mapping[str, Job] | None = None  # None if they were not read
    unread: Mapping[str, str] = field(default_factory=dict)  # new or changed: each one's state


class Reader:
    """The server, queues and nodes always come from TORQUE's commands."""

    name: str
    cheap_to_list: int  # jobs for which `everything` costs about as little as `changes`
    most_listed: float  # jobs that `everything` can take, and plain jobs that `parents` can
    most_read_again: int  # jobs a poll, of those that have a finding
    parents_every: int  # polls, at most
    wants_full_ids = False  # it is slow to find a job by its short id

    def __init__(self, commands: Commands) -> None:
        self.commands = commands
        self.progress = 0, 0  # jobs read and jobs to read, during a long read

    def server(self) -> Server:
        return fulltext.parse_server(self._whole("qstat", "-B", "-f"))

    def queues(self) -> dict[str, Queue]:
        return fulltext.parse_queues(self._whole("qstat", "-Q", "-f"))

    def nodes(self) -> dict[str, Node]:
        result = self.commands.run("pbsnodes", "-x")
        return {} if b"Server has no node list" in result.stderr else xml.parse_nodes(result.text())

    def everything(self) -> Listing:
        """Reads every job and every parent."""
        raise NotImplementedError

    def changes(self, known: JobTable, since: int, again: Sequence[str], most: float) -> Listing:
        """Reads the jobs in `again`, and those that have changed since that wall time.

        A slow reader stops after `most` jobs, and lists the rest as unread.
        """
        raise NotImplementedError

    def jobs(self, ids: Sequence[str]) -> dict[str, Job]:
        """The records of those jobs that exist. The server has denied each of the others."""
        raise NotImplementedError

    def members(self, parent: str) -> dict[str, str] | None:
        """Each member's state by its short id, or None if there is no such array."""
        raise NotImplementedError

    def parents(self) -> dict[str, Job]:
        """Reads every array's parent."""
        raise NotImplementedError

    def has_arrays(self) -> bool:
        return bool(self.parents())

    def _whole(self, *argv: str) -> str:
        text = self.commands.read(*argv)
        if not text.endswith("\n\n"):
            raise CutOffError(f"{' '.join(argv)} printed only part of its output")
        return text
