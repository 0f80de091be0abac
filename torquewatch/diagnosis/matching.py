"""Applying rules to a view."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torquewatch.cluster.ids import is_member, parent_of
from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.facts import FACTS
from torquewatch.diagnosis.rules import PLACEHOLDER, Rule
from torquewatch.diagnosis.site_wide import site_wide_fault
from torquewatch.diagnosis.view import ClusterView
from torquewatch.settings.toml_file import key_name
from torquewatch.system.text import clip, iso_time, listed, span

Subject = Job | Node | None
CLUSTER = "cluster"
_MOST_ITEMS = 20


@dataclass(frozen=True)
class Finding:
    rule: Rule
    subject: str
    record: Subject
    view: ClusterView
    summary: str
    outdated: bool = False  # its rule no longer matches, and only our comment is left

    @property
    def key(self) -> str:
        return f"{self.rule.name} {self.subject}"

    @property
    def job(self) -> Job | None:
        return self.record if isinstance(self.record, Job) else None

    @property
    def cores(self) -> int:
        """Capped, since a job that asks for more than there is blocks no more than that."""
        cores: int = self.value(self.rule.file.cores) or 0
        return min(cores, self.view.total_cores or cores)

    @property
    def cause(self) -> str | None:
        """The node whose fault explains this."""
        names = self.value(self.rule.file.caused_by)
        return names[0] if names and len(names) == 1 else None

    @property
    def evidence(self) -> dict[str, Any]:
        found = {}
        for name in self.rule.file.evidence or self.rule.file.when:
            fact, value = self.rule.fact(name), self.value(name)
            if value is not None and fact.kind == "time":
                value = iso_time(min(max(value, 0), 2**33))
            elif value is not None and fact.kind == "duration":
                value = round(value)
            elif value is not None and fact.kind == "list":
                value = [clip(item) for item in value[:_MOST_ITEMS]]
            found[fact.name] = clip(value) if isinstance(value, str) else value
        return found

    @property
    def cause_for_comment(self) -> str:
        return self.say(self.rule.file.comment) or self.summary

    def value(self, fact_name: str) -> Any:
        return _value(self.rule, fact_name, self.view, self.record) if fact_name else None

    def say(self, template: str) -> str:
        return fill(template, self.rule, self.view, self.record)


def _value(rule: Rule, fact_name: str, view: ClusterView, record: Subject) -> Any:
    with view.alone(rule.name, _name(record)):
        return rule.fact(fact_name).compute(view, record)
    return None


def fill(template: str, rule: Rule, view: ClusterView, record: Subject) -> str:
    def words(name: str) -> str:
        if key_name(name) not in FACTS[rule.file.subject]:
            return f"{{{name}}}"  # only a description can have this, as in ${TMPDIR}
        fact, value = rule.fact(name), _value(rule, name, view, record)
        if value is None:
            return "at an unknown time" if fact.kind == "time" else "unknown"
        match fact.kind:
            case "time":
                return f"{span(view.now - value)} ago"
            case "duration":
                return span(value)
            case "list":
                return clip(listed(value)) or "none"
        return clip(str(value))

    return PLACEHOLDER.sub(lambda match: words(match[1]), template)


def lacking(rule: Rule, view: ClusterView) -> list[str]:
    """The sources that the rule needs and that were not read."""
    return sorted(rule.needs & view.snapshot.unknown.keys())


def matches(rule: Rule, view: ClusterView, only: Job | None = None) -> list[Subject]:
    snapshot = view.snapshot
    conditions = list(rule.conditions)
    candidates: list[Subject]
    if rule.file.subject != "job":
        everything: list[Subject] = (
            [*snapshot.nodes.values()] if rule.file.subject == "node" else [None]
        )
        candidates = [] if only else everything
    elif only:
        candidates = [only]
    elif conditions[0].fact.name == "state":
        in_state = conditions.pop(0).test
        candidates = [
            j for state, jobs in snapshot.by_state.items() if in_state(state) for j in jobs
        ]
    else:
        candidates = [*snapshot.jobs.values()]
    for condition in conditions:
        compute, test = condition.fact.compute, condition.test
        try:
            candidates = [c for c in candidates if (v := compute(view, c)) is not None and test(v)]
        except Exception:  # again, the slower way, which leaves out only the jobs at fault
            values = [(c, _value(rule, condition.fact.name, view, c)) for c in candidates]
            candidates = [c for c, value in values if value is not None and test(value)]
    return candidates


def diagnose(
    rules: Mapping[str, Rule], view: ClusterView, only: Job | None = None
) -> list[Finding]:
    """One cause gives one finding: a rule yields to others, and a member to its array."""
    matched: dict[str, dict[str, Subject]] = {}
    findings = []
    # The cluster's facts sum up what was found on jobs, so its rules come last.
    for rule in sorted(rules.values(), key=lambda rule: rule.file.subject == "cluster"):
        if not rule.file.enabled or lacking(rule, view):
            continue
        found = matched[rule.name] = {_name(record): record for record in matches(rule, view, only)}
        if rule.file.site_wide_users and rule.file.repair and not only:
            jobs = [job for job in found.values() if isinstance(job, Job)]
            with view.alone(rule.name, CLUSTER):
                if fault := site_wide_fault(view, rule, jobs):
                    view.site_wide[rule.name] = fault
        rivals = [matched.get(name, {}) for name in rule.file.yields_to]
        template = rule.file.summary or rule.file.description or f"matches the rule {rule.name}"
        # A repair changes one member, so a rule that repairs keeps its members' findings.
        by_array = set(rule.file.repair) <= {"comment"}
        for name, record in found.items():
            if any(name in rival for rival in rivals):
                continue
            if is_member(name) and _covered(parent_of(name), [*rivals, found if by_array else {}]):
                continue
            findings.append(Finding(rule, name, record, view, fill(template, rule, view, record)))
    return findings


def _covered(parent: str, matches_by_rule: Iterable[Mapping[str, Subject]]) -> bool:
    return any(parent in found for found in matches_by_rule)


def _name(record: Subject) -> str:
    if record is None:
        return CLUSTER
    return record.id if isinstance(record, Job) else record.name
