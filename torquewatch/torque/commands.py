"""Reading pbs_server through TORQUE's own commands."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.server import Queue, Server
from torquewatch.system.errors import CutOffError, ReadError, TooLargeError
from torquewatch.system.process import Commands
from torquewatch.torque import fulltext, index, xml
from torquewatch.torque.survey import Survey, parse_survey

_BATCH = 100
_AT_ONCE = 2
_UNKNOWN_JOB_STATUS = 153
_UNKNOWN_JOB = re.compile(r"Unknown Job Id(?: Error)? (\S+)")
_MEMBER_ROW = re.compile(r"^(\d+\[\d+\])\S* .* ([A-Z]) \S+ *$", re.MULTILINE)


class CommandReader:
    name = "commands"
    reads_per_poll = 200  # by id; each costs a connection

    def __init__(self, commands: Commands) -> None:
        self.commands = commands

    def server(self) -> Server:
        return fulltext.parse_server(self._whole("qstat", "-B", "-f"))

    def queues(self) -> dict[str, Queue]:
        return fulltext.parse_queues(self._whole("qstat", "-Q", "-f"))

    def nodes(self) -> dict[str, Node]:
        return xml.parse_nodes(self.commands.read("pbsnodes", "-x"))

    def select(self, *options: str) -> list[str]:
        return index.parse_ids(self.commands.read("qselect", *options))

    def index(self, afresh: bool) -> tuple[dict[str, str], dict[str, Job]]:
        """Every job's state, and any records that came with it."""
        return index.read_index(self.select), {}

    def survey(self) -> Survey:
        return parse_survey(self.commands.read("qstat", "-s"))

    def members(self, parent: str) -> dict[str, str] | None:
        """Each member's state, or None if there is no such array."""
        result = self.commands.run("qstat", "-t", parent)
        text = result.text(also_fine=[_UNKNOWN_JOB_STATUS])
        server = parent.partition("]")[2]
        rows = {member + server: state for member, state in _MEMBER_ROW.findall(text)}
        return rows if result.ok else None

    def parents(self) -> dict[str, Job]:
        """Reads the records of all arrays' parents.

        This costs a full listing: asked for one parent, pbs_server also sends every plain job.
        """
        listed = self._listing("qstat", "-x")
        return {job_id: job for job_id, job in listed.items() if is_parent(job_id)}

    def all_jobs(self, ids: Collection[str]) -> dict[str, Job]:
        """The same as `jobs`, for a queue so small that listing it is cheaper."""
        try:
            listed = self._listing("qstat", "-x", "-t") if ids else {}
        except TooLargeError:
            listed = {}
        return listed | self.jobs([job_id for job_id in ids if job_id not in listed])

    def jobs(self, ids: Sequence[str], every_attribute: bool = False) -> dict[str, Job]:
        """The records of those jobs that exist. The server has denied each of the others."""
        batches = [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]
        if len(batches) <= 1:
            return self._batch(ids) if ids else {}
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return {i: job for jobs in pool.map(self._batch, batches) for i, job in jobs.items()}
        finally:
            pool.shutdown(cancel_futures=True)

    def _listing(self, *argv: str) -> dict[str, Job]:
        return xml.parse_jobs(self.commands.read(*argv))

    def _batch(self, ids: Sequence[str]) -> dict[str, Job]:
        result = self.commands.run("qstat", "-x", *ids)
        if result.cut == "too-large" and len(ids) > 1:
            half = len(ids) // 2
            return self._batch(ids[:half]) | self._batch(ids[half:])
        denied = _UNKNOWN_JOB.findall(result.stderr.decode(errors="replace"))
        found = xml.parse_jobs(result.text(also_fine=[result.status] if denied else []))
        answered = set(map(short_id, [*found, *denied]))
        rest = [job_id for job_id in ids if short_id(job_id) not in answered]
        if rest and denied and len(rest) < len(ids):
            return found | self._batch(rest)  # after eight unknown ids, qstat cannot connect again
        if rest:
            error = ReadError if result.stderr else CutOffError
            raise error(f"qstat -x did not answer for job {rest[0]}: {result.said[:80]}")
        return found

    def _whole(self, *argv: str) -> str:
        text = self.commands.read(*argv)
        if not text.endswith("\n\n"):
            raise CutOffError(f"{' '.join(argv)} printed only part of its output")
        return text
