"""Reading jobs through pbs_python: one connection, named attributes, and only what changed."""

import importlib.util
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from torquewatch.cluster.job import Job
from torquewatch.system.clock import Clock
from torquewatch.system.errors import CutOffError
from torquewatch.system.markup import as_xml_text
from torquewatch.system.process import Commands
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.records import JOB_ATTRIBUTES, make_job

_WORKER = str(Path(__file__).with_name("pbs_worker.py"))
# -P keeps this folder's xml.py from shadowing the standard library's.
_FLAGS = "-EP" if sys.flags.ignore_environment else "-P"
_MOST_CHANGES = 10_000  # past this, a new index is cheaper
_OVERLAP = 2  # seconds, since mtime is whole seconds

# The server works Walltime.Remaining out whenever start_time is asked for.
_EVERY = frozenset({name.partition(".")[0] for name in JOB_ATTRIBUTES} - {"Walltime"})
_ONLY_FOR_RULES = {"Job_Name", "Account_Name", "stagein", "resources_used"}


class _Answer(msgspec.Struct):
    records: dict[str, dict[str, str]]
    ids: list[str] | None = None


def is_installed() -> bool:
    """Looks for pbs_python. Other projects also have a module named pbs, but no `_pbs`."""
    return all(importlib.util.find_spec(name) for name in ("pbs", "_pbs"))


class PbsPythonReader(CommandReader):
    """Reads jobs through pbs_python. Nodes, queues and arrays' parents come from the commands."""

    name = "pbs_python"

    def __init__(self, commands: Commands, clock: Clock, used_by_rules: Collection[str]) -> None:
        super().__init__(commands)
        self._clock = clock
        self._attributes = _EVERY - _ONLY_FOR_RULES | {*used_by_rules}
        self._last: tuple[float, dict[str, str]] | None = None

    def index(self, afresh: bool) -> tuple[dict[str, str], dict[str, Job]]:
        started, last, self._last = self._clock.wall(), self._last, None
        answer = None
        if last and not afresh and last[0] <= started:
            since = int(last[0]) - _OVERLAP
            answer = self._ask(self._attributes, changed_since=since, most=_MOST_CHANGES)
        if last and answer and answer.ids is not None:
            changed, before = _jobs(answer), last[1].get
            states = {job_id: before(job_id, "Q") for job_id in answer.ids}
            states.update({job.id: job.state for job in changed.values()})
        else:
            states, changed = super().index(afresh)
        self._last = started, states
        return states, changed

    def all_jobs(self, ids: Collection[str]) -> dict[str, Job]:
        return self.jobs(list(ids))

    def jobs(self, ids: Sequence[str], every_attribute: bool = False) -> dict[str, Job]:
        if not ids:
            return {}
        return _jobs(self._ask(_EVERY if every_attribute else self._attributes, ids=ids))

    def _ask(self, attributes: Collection[str], **request: object) -> _Answer:
        question = msgspec.json.encode({"attributes": ["Resource_List", *attributes], **request})
        text = self.commands.run(sys.executable, _FLAGS, _WORKER, stdin=question).text()
        try:
            return msgspec.json.decode(text, type=_Answer)
        except msgspec.DecodeError as error:
            raise CutOffError(f"pbs_python's answer is cut off: {error}") from None


def _jobs(answer: _Answer) -> dict[str, Job]:
    """Makes job records, cleaning values as XML's are, so that both readers agree."""
    return {
        job_id: make_job(
            job_id, {name: as_xml_text(value).strip() for name, value in record.items()}
        )
        for job_id, record in answer.records.items()
    }
