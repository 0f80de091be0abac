"""Prometheus metrics. A poll works them out, so a scrape only prints them."""

import math
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from torquewatch import __version__
from torquewatch.cluster.ids import is_job_id, is_parent
from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.snapshot import SOURCES, Snapshot
from torquewatch.daemon.due import Due, by_labels, due_findings
from torquewatch.plan.actions import ACTIONS
from torquewatch.plan.assess import Assessment
from torquewatch.plan.budget import Allowance
from torquewatch.plan.controls import pause_in_force
from torquewatch.plan.decision import VERDICTS
from torquewatch.settings.config import WORDS
from torquewatch.site import Site
from torquewatch.watchdog import Poll

_JOB_STATES = "QRHWECST"
_NODE_STATES = ("free", "busy", "drained", "down")
_BUCKETS = (60, 300, 600, 900, 1800, 3600, 7200, 14400, 86400)

GAUGES: dict[str, tuple[tuple[str, ...], str]] = {
    "stuck_jobs": (
        ("rule", "decision"),
        "Jobs with a finding. NaN if none is known and the rule could not read its data.",
    ),
    "faults": (
        ("rule", "decision"),
        "Findings about a node or the cluster. NaN as for stuck_jobs.",
    ),
    "due_findings": (
        ("rule", "severity", "node", "queue", "for_person"),
        "Findings that have lasted their rule's time, by the node or queue to look at.",
    ),
    "waiting_for_person": (
        ("rule",),
        "Findings that are due and that torquewatch will not repair.",
    ),
    "oldest_stuck_seconds": (("rule",), "How long the oldest finding has been stuck."),
    "cores_lost": (("rule",), "Cores that the findings keep idle or wait for."),
    "budget_limit": (("word",), "The hourly budget of an allow word."),
    "budget_remaining": (("word",), "What is left of that budget."),
    "allowed": (("word",), "1 if the word is in allow."),
    "rule_stopped": (("rule",), "1 if the rule has stopped repairing after failures."),
    "paused": ((), "1 while a person has paused repairs."),
    "source_up": (("source",), "0 if the last poll should have read the source and could not."),
    "source_last_success_timestamp_seconds": (("source",), "When the source was last read."),
    "source_duration_seconds": (("source",), "How long the last poll spent on the source."),
    "journal_up": ((), "0 if the journal cannot be used, which stops all repairs."),
    "config_up": ((), "0 if the last reload was refused."),
    "last_poll_timestamp_seconds": ((), "When the last poll ended."),
    "poll_delay_seconds": ((), "The time to the next poll, which grows when pbs_server is slow."),
    "poll_interval_seconds": ((), "The configured time between polls."),
    "jobs": (("queue", "state"), "Jobs and array members. Absent while they cannot be read."),
    "notes": (("rule",), "Findings of rules with the severity `note`. No other gauge counts them."),
    "jobs_unread": ((), "Jobs that the commands have still to read, in a very large queue."),
    "nodes": (("state",), "Nodes that are free, busy, drained or down, when they were last read."),
    "build_info": (("version",), "Always 1."),
}

Series = dict[str, dict[tuple[str, ...], float]]


class Metrics(Collector):
    def __init__(self, site: Site) -> None:
        self.registry = CollectorRegistry()
        self.config_up = True
        common: dict[str, Any] = {"namespace": "torquewatch", "registry": self.registry}
        ProcessCollector(**common)
        self._polls = Counter("polls", "Polls made.", **common)
        self._repairs = Counter(
            "repairs",
            "Actions, such as a hold or its lifting, by what the job showed afterwards.",
            ["action", "outcome"],
            **common,
        )
        self._jobs_repaired = Counter(
            "jobs_repaired", "Jobs repaired, each counted once.", ["rule"], **common
        )
        self._counted: set[tuple[str, str]] = set()
        self._due: dict[str, Due] = {}
        self._time_to_repair = Histogram(
            "time_to_repair_seconds",
            "From getting stuck to being repaired.",
            buckets=_BUCKETS,
            **common,
        )
        for labels in product(ACTIONS, ("worked", "failed")):
            self._repairs.labels(*labels)
        self._start_counts(site)
        self._series: Series = _before_any_poll(site)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        series = self._series | {"config_up": {(): float(self.config_up)}}
        for name, (labels, meaning) in GAUGES.items():
            family = GaugeMetricFamily(f"torquewatch_{name}", meaning, labels=labels)
            for values, number in series.get(name, {}).items():
                family.add_metric(values, number)
            yield family

    def update(self, site: Site, poll: Poll, now: float) -> None:
        self._start_counts(site)
        self._count(poll)
        self._due = due_findings(site.rules, poll.assessment, self._due)
        view, series = poll.assessment.view, _before_any_poll(site)
        state, snapshot = poll.state, view.snapshot
        allowance = Allowance(site.config, state.spent)
        successes = self._series["source_last_success_timestamp_seconds"]
        read = [(source,) for source in SOURCES if source not in snapshot.unknown]
        failed = _failed_sources(snapshot) | ({"listing"} if poll.assessment.missed_jobs else set())
        series["nodes"] = self._series.get("nodes", {})
        series |= _findings(site, poll.assessment, self._series) | _inventory(snapshot)
        series["due_findings"] = by_labels(self._due)
        waiting = Tally((due.rule,) for due in self._due.values() if due.for_person)
        series["waiting_for_person"] |= waiting.items()
        series["budget_remaining"] = {(word,): allowance.left(word) for word in WORDS}
        series["rule_stopped"] |= {(name,): rule.stopped for name, rule in state.rules.items()}
        series["paused"] = {(): pause_in_force(state, view.steady) is not None}
        series["source_up"] = {(source,): source not in failed for source in SOURCES}
        series["source_last_success_timestamp_seconds"] = successes | dict.fromkeys(read, now)
        series["source_duration_seconds"] |= {
            (name,): spent for name, spent in poll.seconds.items()
        }
        series["journal_up"] = {(): not poll.journal_fault}
        series["last_poll_timestamp_seconds"] = {(): now}
        series["poll_delay_seconds"] = {(): poll.delay}
        self._series = series

    def _start_counts(self, site: Site) -> None:
        """Prometheus sees a counter's first step only if it has seen the 0 before it."""
        for rule in site.rules.values():
            if rule.file.enabled and rule.file.repair and rule.file.subject == "job":
                self._jobs_repaired.labels(rule.name)

    def _count(self, poll: Poll) -> None:
        self._polls.inc()
        for event in poll.events:
            action = event.detail.get("action", "")
            if event.kind == "repaired" and is_job_id(event.subject):
                self._time_to_repair.observe(event.detail["seconds"])
                if (event.rule, event.subject) not in self._counted:
                    self._counted.add((event.rule, event.subject))
                    self._jobs_repaired.labels(event.rule).inc()
            elif event.kind == "failed":
                self._repairs.labels(action, "failed").inc()
            elif event.kind == "result" and event.detail["step"] == ACTIONS[action].main_step.name:
                self._repairs.labels(action, event.detail["outcome"]).inc()
        # A job has its record of repair until it leaves the queue.
        self._counted = {(rule, job) for rule, job in self._counted if job in poll.state.repairs}


def _before_any_poll(site: Site) -> Series:
    config = site.config
    enabled = [rule for rule in site.rules.values() if rule.file.enabled]
    rules = [rule for rule in enabled if not rule.is_a_note]

    def zeros(labels: Iterable[str]) -> dict[tuple[str, ...], float]:
        return {(label,): 0 for label in labels}

    series: Series = {
        "stuck_jobs": {},
        "faults": {},
        "notes": zeros(rule.name for rule in enabled if rule.is_a_note),
        "budget_limit": {(word,): config.budget(word) for word in WORDS},
        "budget_remaining": {(word,): config.budget(word) for word in WORDS},
        "allowed": {(word,): word in config.allow for word in WORDS},
        "poll_interval_seconds": {(): config.poll_interval},
        "poll_delay_seconds": {(): config.poll_interval},
        "build_info": {(__version__,): 1},
    }
    for name in ("waiting_for_person", "oldest_stuck_seconds", "cores_lost", "rule_stopped"):
        series[name] = zeros(rule.name for rule in rules)
    for name in ("source_up", "source_last_success_timestamp_seconds", "source_duration_seconds"):
        series[name] = zeros(SOURCES)
    for name in ("paused", "journal_up", "last_poll_timestamp_seconds", "jobs_unread"):
        series[name] = {(): 0}
    for rule, verdict in product(rules, VERDICTS):
        series["stuck_jobs" if rule.file.subject == "job" else "faults"][rule.name, verdict] = (
            math.nan
        )
    return series


def _failed_sources(snapshot: Snapshot) -> frozenset[str]:
    return frozenset(SOURCES) if "jobs" in snapshot.failed else snapshot.failed


def _findings(site: Site, assessment: Assessment, before: Series) -> Series:
    """A rule that is blind keeps its last numbers, so an outage resolves no alert."""
    failed = _failed_sources(assessment.snapshot)
    blind = {rule for rule, lacked in assessment.blocked.items() if lacked in failed}
    series = _before_any_poll(site)
    open_findings = Tally((seen.rule, seen.verdict) for seen in assessment.state.findings.values())
    for name in ("stuck_jobs", "faults"):
        for key in series[name]:
            series[name][key] = open_findings[key[0], key[1]] or (
                math.nan if key[0] in blind else 0
            )
    totals: Mapping[str, dict[tuple[str, ...], float]] = {
        name: defaultdict(float, series[name]) for name in ("oldest_stuck_seconds", "cores_lost")
    }
    for decision in assessment.stuck:
        key = (decision.finding.rule.name,)
        totals["cores_lost"][key] += decision.finding.cores
        totals["oldest_stuck_seconds"][key] = max(
            totals["oldest_stuck_seconds"][key], decision.stuck_for or 0
        )
    for name, values in totals.items():
        values.update({key: before[name].get(key, 0) for key in values if key[0] in blind})
    by_rule = Tally(seen.rule for seen in assessment.state.findings.values())
    notes = {key: float(by_rule[key[0]]) for key in series["notes"]}
    return {
        "stuck_jobs": series["stuck_jobs"],
        "faults": series["faults"],
        "notes": notes,
        **totals,
    }


def _inventory(snapshot: Snapshot) -> Series:
    series: Series = {"jobs_unread": {(): len(snapshot.unread)}}
    if "nodes" not in snapshot.unknown:
        nodes = Tally(map(_node_state, snapshot.nodes.values()))
        series["nodes"] = {(state,): nodes[state] for state in _NODE_STATES}
    if "queues" not in snapshot.unknown:
        if "details" in snapshot.unknown or "listing" in snapshot.unknown:
            jobs = Tally(
                {
                    (q.name, s): n
                    for q in snapshot.queues.values()
                    for s, n in q.state_counts.items()
                }
            )
        else:
            jobs = Tally({key: len(of) for key, of in snapshot.jobs.by(_queue_and_state).items()})
        series["jobs"] = {key: jobs[key] for key in product(snapshot.queues, _JOB_STATES)}
    return series


def _queue_and_state(job: Job) -> tuple[tuple[str, str], ...]:
    return () if is_parent(job.id) else ((job.queue, job.state),)


def _node_state(node: Node) -> str:
    if node.drained or node.asleep:
        return "drained"
    return "down" if node.down else "free" if node.state == "free" else "busy"
