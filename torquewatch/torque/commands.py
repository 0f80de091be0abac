"""Reading jobs through TORQUE's own commands, which cannot name attributes or ask for changes."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.system.errors import CutOffError, ReadError
from torquewatch.torque import index, xml
from torquewatch.torque.reader import Listing, Reader

_BATCH = 100
_AT_ONCE = 2
_UNKNOWN_JOB_STATUS = 153
_UNKNOWN_JOB = re.compile(r"Unknown Job Id(?: Error)? (\S+)")
_MEMBER_ROW = re.compile(r"^(\d+\[\d+\])\S* .* ([A-Z]) \S+ *$", re.MULTILINE)
_PARENT_ROW = re.compile(r"^\d+\[\]", re.MULTILINE)


class CommandReader(Reader):
    name = "commands"
    cheap_to_list = 2_000
    most_listed = 25_000  # qstat -x takes 35 kB of memory a job, and the server ever more time
    most_read_again = 100  # qstat connects anew for each id
    parents_every = 10

    def everything(self) -> Listing:
        jobs = self._listing("qstat", "-x", "-t")
        parents = self.parents() if self.has_arrays() else {}
        return Listing(jobs.keys(), jobs, parents)

    def changes(self, known: JobTable, since: int, again: Sequence[str], most: float) -> Listing:
        """Only a change of state shows."""
        states = index.read_index(self._select)
        changed = [
            job_id
            for job_id, state in states.items()
            if (job := known.get(job_id)) is None or state != job.state.replace("S", "Q")
        ]
        if len(changed) > most:
            changed.sort(key=lambda job_id: "WETRHQC".find(states[job_id]))  # likeliest to be stuck
        due = changed[: int(min(most, len(changed)))]
        asked = [*dict.fromkeys([*due, *(job_id for job_id in again if job_id in states)])]
        jobs = self.jobs(asked)
        unread = {job_id: states[job_id] for job_id in changed[len(due) :] if job_id not in jobs}
        return Listing(states.keys() - (set(asked) - jobs.keys()), jobs, unread=unread)

    def members(self, parent: str) -> dict[str, str] | None:
        result = self.commands.run("qstat", "-t", parent)
        text = result.text(also_fine=[_UNKNOWN_JOB_STATUS])
        return dict(_MEMBER_ROW.findall(text)) if result.ok else None

    def has_arrays(self) -> bool:
        """By qstat's table, which costs a tenth of a listing. A forged row costs one listing."""
        return bool(_PARENT_ROW.search(self.commands.read("qstat")))

    def parents(self) -> dict[str, Job]:
        """Asked for one parent or for all, pbs_server also sends every plain job."""
        listed = self._listing("qstat", "-x")
        return {job_id: job for job_id, job in listed.items() if is_parent(job_id)}

    def jobs(self, ids: Sequence[str]) -> dict[str, Job]:
        batches = [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]
        if len(batches) <= 1:
            return self._batch(ids) if ids else {}
        pool, found = ThreadPoolExecutor(_AT_ONCE), dict[str, Job]()
        try:
            for jobs in pool.map(self._batch, batches):
                found |= jobs
                self.progress = len(found), len(ids)
        finally:
            pool.shutdown(cancel_futures=True)
        return found

    def _select(self, *options: str) -> list[str]:
        return index.parse_ids(self.commands.read("qselect", *options))

    def _listing(self, *argv: str) -> dict[str, Job]:
        return xml.parse_jobs(self.commands.for_a_listing.read(*argv))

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
