"""Applying rules to the cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from heapq import nsmallest

from torquewatch.cluster.ids import id_order, is_member, parent_of
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import UnreadError
from torquewatch.diagnosis.conditions import Condition
from torquewatch.diagnosis.findings import (
    CLUSTER,
    Finding,
    Subject,
    for_its_array,
    make_finding,
    name_of,
)
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.site_wide import site_wide_fault
from torquewatch.diagnosis.view import ClusterView

MOST_NOTES = 100  # of one rule; thousands of old jobs must not slow every poll


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    blocked: Mapping[str, str]  # by rule: the source that it needed and that was not read


def diagnose(rules: Iterable[Rule], view: ClusterView, only: str | None = None) -> Diagnosis:
    """Finds what is stuck. One cause gives one finding: a rule yields to those that it names,
    and a member to its array. `only` names the one job or node to judge."""
    matched: dict[str, dict[str, Subject]] = {}
    findings, blocked = [], {}
    # The cluster's facts sum up what was found on jobs, so its rules come last.
    for rule in sorted(rules, key=lambda rule: rule.file.subject == "cluster"):
        if not rule.file.enabled:
            continue
        try:
            found = matched[rule.name] = {name_of(r): r for r in _matches(rule, view, only)}
        except UnreadError as unread:
            blocked[rule.name] = unread.source
            view.missed.add(unread.source)
            continue
        if rule.file.site_wide_users and rule.file.repair and only is None:
            jobs = [job for job in found.values() if isinstance(job, Job)]
            with view.alone(rule.name, CLUSTER):
                if fault := site_wide_fault(view, rule, jobs):
                    view.site_wide[rule.name] = fault
        rivals = [matched.get(name, {}) for name in rule.file.yields_to]
        # A repair changes one member, so a rule that repairs keeps its members' findings.
        for_arrays = rivals if rule.repairs else [*rivals, found]
        own = {
            name: record
            for name, record in found.items()
            if not any(name in rival for rival in rivals)
            and not (is_member(name) and any(parent_of(name) in other for other in for_arrays))
        }
        findings += _findings(rule, view, own)
    return Diagnosis(findings, blocked)


def _findings(rule: Rule, view: ClusterView, found: Mapping[str, Subject]) -> list[Finding]:
    """A rule that changes nothing, and that matches all of an array's waiting members, names the
    array."""
    by_array = defaultdict(list)
    for name in () if rule.file.repair else filter(is_member, found):
        by_array[parent_of(name)].append(name)
    spoken_for = {name: name for name in found}
    for parent, members in by_array.items():
        waiting = view.read.members(parent, "QHW") if parent in view.read.jobs else ()
        if len(members) > 1 and set(waiting) == set(members):
            for member in members:
                del spoken_for[member]
            spoken_for[parent] = min(members, key=id_order)
    names = nsmallest(MOST_NOTES, spoken_for, id_order) if rule.is_a_note else spoken_for
    return [
        make_finding(rule, view, found[name])
        if name == spoken_for[name]
        else for_its_array(rule, view, found[spoken_for[name]], view.read.jobs[name])
        for name in names
    ]


def _possible_matches(rule: Rule, view: ClusterView) -> Iterable[Job]:
    """Leaves out the jobs that an index shows to fail one of the conditions."""
    on_state = [c.test for c in rule.conditions if c.fact.name == "state"]
    states = [state for state in view.read.jobs.states if all(test(state) for test in on_state)]
    for condition in rule.conditions if states else ():
        if (usually := condition.fact.usually) and (
            usually.value is None or not condition.test(usually.value)
        ):
            # After an error, testing each job shows whether it matters, and for which job.
            with suppress(Exception):
                exceptions = usually.exceptions(view, states)
                return {job.id: job for job in exceptions if job.state in states}.values()
    return view.read.jobs.in_states(states)


def _passes(rule: Rule, condition: Condition, view: ClusterView, record: Subject) -> bool:
    with view.alone(rule.name, name_of(record)):
        return (value := condition.value_of(view, record)) is not None and condition.test(value)
    return False


def _matches(rule: Rule, view: ClusterView, only: str | None) -> list[Subject]:
    snapshot, conditions, kind = view.snapshot, rule.conditions, rule.file.subject
    snapshot.require("nodes" if kind == "node" else "jobs")
    candidates: list[Subject]
    if kind == "cluster":
        candidates = [None] if only is None else []
    elif kind == "job" and only is None:
        candidates = [*_possible_matches(rule, view)]
    else:
        records: Mapping[str, Subject] = snapshot.nodes if kind == "node" else snapshot.jobs
        candidates = (
            [*records.values()] if only is None else [records[only]] if only in records else []
        )
    for condition in conditions:
        compute, test = condition.value_of, condition.test
        try:
            candidates = [c for c in candidates if (v := compute(view, c)) is not None and test(v)]
        except UnreadError:
            raise
        except Exception:  # again, the slower way, which leaves out only the jobs at fault
            candidates = [c for c in candidates if _passes(rule, condition, view, c)]
    return candidates
