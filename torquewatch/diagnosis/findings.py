"""A finding: what one rule says about one job, one node or the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.selection import Selection
from torquewatch.diagnosis.facts import FACTS
from torquewatch.diagnosis.rules import PLACEHOLDER, Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.settings.toml_file import key_name
from torquewatch.system.text import clip, iso_time, listed, span

Subject = Job | Node | None
CLUSTER = "cluster"
_MOST_ITEMS = 20
_NAME_THE_JOB = ("id", "lift_command", "scheduler_lift_command", "mismatch_advice")


@dataclass(frozen=True)
class Finding:
    rule: Rule
    subject: str
    record: Subject
    summary: str
    advice: str
    owner_advice: str
    comment: str  # the cause, as a job's comment gives it
    evidence: Mapping[str, Any]
    since: float | None  # the cluster's own timestamp of the fault, by the wall clock
    cores: int
    cause: str | None  # the node whose fault explains this
    outdated: bool = False  # its rule no longer matches, and only our comment is left

    @property
    def key(self) -> str:
        return f"{self.rule.name} {self.subject}"

    @property
    def job(self) -> Job | None:
        return self.record if isinstance(self.record, Job) else None

    @property
    def nodes(self) -> tuple[str, ...]:
        """The node that it is about, or those that its job runs on."""
        if isinstance(self.record, Node):
            return (self.record.name,)
        return self.record.nodes if self.record else ()

    def is_in(self, selection: Selection) -> bool:
        owner, queue = (self.job.owner, self.job.queue) if self.job else ("", "")
        return selection.covers(self.rule.name, owner, queue, self.nodes)


def name_of(record: Subject) -> str:
    if record is None:
        return CLUSTER
    return record.id if isinstance(record, Job) else record.name


def value_of(rule: Rule, fact_name: str, view: ClusterView, record: Subject) -> Any:
    """The fact's value, or None if that is unknown or cannot be worked out."""
    with view.alone(rule.name, name_of(record)):
        return rule.fact(fact_name).compute(view, record)
    return None


def make_finding(
    rule: Rule,
    view: ClusterView,
    record: Subject,
    summary: str = "",
    outdated: bool = False,
    named_by: Job | None = None,
) -> Finding:
    """Fills in the rule's texts and evidence. `summary` replaces the rule's own."""
    file = rule.file
    values = {name: value_of(rule, name, view, record) for name in rule.quoted_facts}
    if named_by and isinstance(record, Job):
        renamed = msgspec.structs.replace(record, id=named_by.id)
        values |= {n: value_of(rule, n, view, renamed) for n in _NAME_THE_JOB if n in values}

    def value(name: str) -> Any:
        return values.get(key_name(name))

    def words(name: str) -> str:
        if (fact := FACTS[file.subject].get(key_name(name))) is None:
            return f"{{{name}}}"  # only a description can have this, as in ${TMPDIR}
        return _in_words(fact.kind, value(name), view.now)

    def fill(template: str) -> str:
        return PLACEHOLDER.sub(lambda match: words(match[1]), template)

    summary = summary or fill(file.summary or file.description or f"matches the rule {rule.name}")
    shown = map(rule.fact, file.evidence or file.when)
    cores, causes = value(file.cores) or 0, value(file.caused_by)
    return Finding(
        rule=rule,
        subject=name_of(record),
        record=record,
        summary=summary,
        advice=fill(file.advice),
        owner_advice=fill(file.owner_advice),
        comment=fill(file.comment) or summary,
        evidence={fact.name: _as_evidence(fact.kind, value(fact.name)) for fact in shown},
        since=value(file.since),
        # A job that asks for more than there is blocks no more than that.
        cores=min(cores, view.total_cores or cores),
        cause=causes[0] if causes and len(causes) == 1 else None,
        outdated=outdated,
    )


def for_its_array(rule: Rule, view: ClusterView, member: Subject, parent: Job) -> Finding:
    """The finding of one member that stands for all, with commands that name the whole array."""
    finding = make_finding(rule, view, member, named_by=parent)
    return replace(
        finding, subject=parent.id, record=parent, summary=f"its members: {finding.summary}"
    )


def _in_words(kind: str, value: Any, now: float) -> str:
    if value is None:
        return "at an unknown time" if kind == "time" else "unknown"
    match kind:
        case "time":
            return f"{span(now - value)} ago"
        case "duration":
            return span(value)
        case "list":
            return clip(listed(value)) or "none"
    return clip(str(value))


def _as_evidence(kind: str, value: Any) -> Any:
    if value is None:
        return None
    match kind:
        case "time":
            return iso_time(min(max(value, 0), 2**33))
        case "duration":
            return round(value)
        case "list":
            return [clip(item) for item in value[:_MOST_ITEMS]]
    return clip(value) if isinstance(value, str) else value
