"""Running the examples in rule files."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import msgspec

from torquewatch.cluster.ids import names_job, short_id
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.schedule import Reservation, Schedule, ScheduledJob
from torquewatch.cluster.server import Rights
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.findings import CLUSTER
from torquewatch.diagnosis.matching import diagnose
from torquewatch.diagnosis.observe import observe
from torquewatch.diagnosis.rules import Example, Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import State
from torquewatch.reading.saved import read_saved
from torquewatch.scheduler import named
from torquewatch.settings.toml_file import parse_duration
from torquewatch.system.errors import ConfigError, TorquewatchError
from torquewatch.torque.records import make_job, make_node, make_queue
from torquewatch.torque.server_log import parse_notes

_NOW = 1_800_000_000
_RESERVATION = {"name": "maint.0", "for_a_job": False, "start": "1d ago", "end": None, "nodes": 3}
_NODES = tuple({"name": f"node0{number}"} for number in (1, 2, 3))


@dataclass(frozen=True)
class Outcome:
    title: str
    must_match: bool
    fault: str  # empty if it passed


def run_examples(rule: Rule, rules: Mapping[str, Rule]) -> Iterator[Outcome]:
    for must_match, examples in ((True, rule.file.must_match), (False, rule.file.must_not_match)):
        for example in examples:
            try:
                fault = _fault(rule, rules, example, must_match)
            except (TorquewatchError, ValueError) as error:
                fault = str(error)
            yield Outcome(example.title or example.subject or example.capture, must_match, fault)


def _fault(rule: Rule, rules: Mapping[str, Rule], example: Example, must_match: bool) -> str:
    snapshot = (
        read_saved(rule.paths[-1].parent / example.capture)
        if example.capture
        else snapshot_of(example)
    )
    view = ClusterView(snapshot, State())
    view = view.with_state(State(observations=observe(view)))
    diagnosis = diagnose(rules.values(), view)
    if source := diagnosis.blocked.get(rule.name):
        return f"{source}: {snapshot.unknown[source]}"
    present = {"job": [*snapshot.jobs], "node": [*snapshot.nodes], "cluster": [CLUSTER]}
    subjects = present[rule.file.subject]
    if example.subject or not example.capture:
        subjects = [name for name in subjects if names_job(example.subject or subjects[0], name)]
    if not subjects:
        raise ConfigError(f"the example has no {rule.file.subject} {example.subject}".strip())
    found = [f for f in diagnosis.findings if f.rule is rule and f.subject in subjects]
    if found and not must_match:
        return f"matched {found[0].subject}: {found[0].summary}"
    if must_match and not found:
        record = snapshot.jobs.get(subjects[0]) or snapshot.nodes.get(subjects[0])
        for condition in rule.conditions:
            value = condition.value_of(view, record)
            if value is None or not condition.test(value):
                return f"did not match {subjects[0]}, whose {condition.fact.name} is {value!r}"
        return f"{subjects[0]} is explained by another rule, or by its array"
    return ""


def snapshot_of(example: Example) -> Snapshot:
    """Builds an example's cluster. The defaults are healthy: three nodes of four cores."""
    jobs = {}
    for number, written in enumerate(example.jobs, 1):
        usual = {
            "Job_Id": f"{number}.head",
            "job_state": "Q",
            "Job_Owner": "alice",
            "queue": "batch",
        }
        times = dict.fromkeys(("ctime", "mtime", "etime"), "1h ago")
        attributes = _attributes(usual | times | written)
        jobs[attributes["Job_Id"]] = make_job(attributes["Job_Id"], attributes)
    nodes = {}
    for written in example.nodes or _NODES:
        attributes = _attributes({"name": "node01", "state": "free", "np": 4} | written)
        report = {"status.physmem": "16gb", "status.rectime": str(_NOW)} | attributes
        parts = (f"{k.removeprefix('status.')}={v}" for k, v in report.items() if "status." in k)
        nodes[attributes["name"]] = make_node(
            attributes["name"], attributes | {"status": ",".join(parts)}
        )
    queues = {}
    for written in ({"name": "batch"}, *example.queues):
        attributes = _attributes({"name": "batch", "enabled": True, "started": True} | written)
        queues[attributes["name"]] = make_queue(attributes["name"], attributes)
    scheduled = [
        msgspec.convert(_with_times({"id": short_id(job_id)} | written), ScheduledJob, strict=False)
        for job_id, written in zip(chain(jobs, repeat("")), example.scheduled, strict=False)
    ]
    reservations = tuple(
        msgspec.convert(_with_times(_RESERVATION | written), Reservation)
        for written in example.reservations
    )
    silent = example.scheduler == "silent"
    return Snapshot(
        taken_at=_NOW,
        jobs=JobTable(jobs),
        nodes=nodes,
        queues=queues,
        rights=Rights.MANAGER,
        policy=named(Example().scheduler if silent else example.scheduler).policy(),
        schedule=Schedule(
            {job.id: job for job in scheduled},
            at_capacity=example.table_is_full,
            reservations=reservations,
        ),
        log=parse_notes("\n".join(map(_log_line, example.log))),
        unknown={"scheduler": "it does not answer"} if silent else {},
        failed=frozenset({"scheduler"} if silent else ()),
    )


def _log_line(text: str) -> str:
    """A line of half an hour ago, from its job's id and its message."""
    return time.strftime("%m/%d/%Y %H:%M:%S;08;PBS_Server;Job;", time.localtime(_NOW - 1800)) + text


def _attributes(table: Mapping[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in _with_times(table).items():
        members = (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        flat |= {key: str(item) for key, item in members.items()}
    return flat


def _with_times(value: Any) -> Any:
    """Turns "5m ago" and "in 5m" into epoch seconds."""
    if isinstance(value, Mapping):
        return {key: _with_times(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_times(item) for item in value]
    if isinstance(value, str) and value[:1].isdigit() and value.endswith(" ago"):
        return _NOW - int(parse_duration(value.removesuffix(" ago")))
    if isinstance(value, str) and value.startswith("in ") and value[3:4].isdigit():
        return _NOW + int(parse_duration(value.removeprefix("in ")))
    return value
