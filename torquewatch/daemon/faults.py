"""Follows critical faults from poll to poll: which have started, and which are known to be over."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from torquewatch.diagnosis.findings import CLUSTER, Finding
from torquewatch.journal.outbox import Fault
from torquewatch.journal.state import Event
from torquewatch.plan.decision import Decision
from torquewatch.site import Site
from torquewatch.system.text import counted, listed
from torquewatch.watchdog import Poll

SERVER, JOURNAL = "server-unreadable", "journal-unusable"
_OUTAGE_LASTS = 300  # a restart of pbs_server is no fault
_MOST_OF_A_RULE = 5  # more faults of one rule in one poll are told as one


@dataclass(frozen=True)
class News:
    status: Literal["started", "updated", "ended"]
    key: str
    fault: Fault
    outcome: str = ""  # how it is known to have ended


def follow(
    site: Site,
    poll: Poll,
    due: Sequence[Decision],
    events: Sequence[Event],
    known: Mapping[str, Fault],
) -> tuple[dict[str, Fault], list[News]]:
    """Returns the faults that last after this poll, and what there is to tell."""
    now, faults = poll.assessment.view.steady, dict(known)
    faults |= {key: faults.get(key, fault) for key, fault in _outages(poll)}
    _add_findings(due, faults, now)
    just_drained = _add_drains(events, faults, now)
    lasting, news = {}, []
    for key, fault in faults.items():
        # This poll read the nodes before it drained one.
        if key not in just_drained and (outcome := _ending(site, poll, fault)):
            news += [News("ended", key, fault, outcome)] if fault.told else []
            continue
        if fault.told and fault.drained and not known[key].drained:
            news.append(News("updated", key, fault))
        elif not fault.told and (
            key not in (SERVER, JOURNAL) or now - fault.since >= _OUTAGE_LASTS
        ):
            fault = replace(fault, told=True)
            news.append(News("started", key, fault))
        still_open = tuple(name for name in fault.findings if name in poll.state.findings)
        lasting[key] = replace(fault, findings=still_open)
    return lasting, news


def _outages(poll: Poll) -> Iterator[tuple[str, Fault]]:
    snapshot, now = poll.assessment.snapshot, poll.assessment.view.steady
    if snapshot.unreadable:
        source = "jobs" if "jobs" in snapshot.failed else min(snapshot.failed - {"scheduler"})
        summary = f"pbs_server cannot be read ({source}: {snapshot.unknown[source]})"
        advice = (
            "Stuck jobs may go unseen and unrepaired meanwhile. Check that pbs_server and trqauthd "
            "run, and then run `torquewatch check` as the daemon's user."
        )
        yield SERVER, Fault(SERVER, CLUSTER, summary, now, advice)
    if poll.journal_fault:
        summary = f"torquewatch repairs nothing: {poll.journal_fault}"
        advice = "Check the disk of state_dir, and run `torquewatch check` as the daemon's user."
        yield JOURNAL, Fault(JOURNAL, CLUSTER, summary, now, advice)


def _key(finding: Finding) -> str:
    """As in the report: a node stands for the jobs that it harms, and a rule for its other jobs."""
    if finding.job:
        return finding.cause or finding.rule.name
    return finding.subject if finding.record else finding.rule.name


def _add_findings(due: Sequence[Decision], faults: dict[str, Fault], now: float) -> None:
    """Adds each critical finding that is due to its fault, which may be a new one."""
    told = {key for f in faults.values() for key in f.findings}
    critical = (d for d in due if d.finding.rule.file.severity == "critical")
    fresh = [d for d in critical if d.finding.key not in told]
    new = {_key(d.finding): d.finding.rule.name for d in fresh if _key(d.finding) not in faults}
    per_rule = Counter(new.values())
    groups: dict[str, list[Decision]] = defaultdict(list)
    for decision in sorted(fresh, key=lambda d: d.finding.job is not None):
        key = _key(decision.finding)
        groups[new[key] if key in new and per_rule[new[key]] > _MOST_OF_A_RULE else key].append(
            decision
        )
    for key, decisions in groups.items():
        fault = faults.get(key) or _fault(decisions, now)
        keys = (decision.finding.key for decision in decisions)
        faults[key] = replace(fault, findings=(*fault.findings, *keys))


def _fault(decisions: Sequence[Decision], now: float) -> Fault:
    first, others = decisions[0].finding, [d.finding.subject for d in decisions[1:]]
    summary = f"{first.subject}: {first.summary}" if first.record else first.summary
    if others:
        summary += f" ({counted(len(others), 'more finding')}: {listed(others)})"
    since = now - max(decision.stuck_for or 0 for decision in decisions)
    return Fault(first.rule.name, first.cause or first.subject, summary, since, first.advice)


def _add_drains(events: Sequence[Event], faults: dict[str, Fault], now: float) -> set[str]:
    """Marks the faults of the nodes that torquewatch has drained, and returns those nodes."""
    nodes, causes = set(), {e.subject: e.text for e in events if e.kind == "decided"}
    for event in events:
        worked = event.kind == "repaired" or event.detail.get("outcome") == "worked"
        if event.detail.get("action") != "drain" or not worked:
            continue
        node = event.subject
        nodes.add(node)
        fault = faults.get(node) or Fault(event.rule, node, "", now)
        if not fault.drained:
            cause = causes.get(node, fault.summary).partition(": ")[2] or event.rule
            advice = (
                "No new job starts on the node, and torquewatch never puts a node back. Find the "
                f"cause, and then run `pbsnodes -c -N '' {node}`."
            )
            summary = f"torquewatch has drained {node}: {cause}"
            faults[node] = replace(fault, summary=summary, advice=advice, drained=True)
    return nodes


def _ending(site: Site, poll: Poll, fault: Fault) -> str:
    """Says what shows that the fault is over. Empty while it lasts, or that cannot be known."""
    snapshot = poll.assessment.snapshot
    if fault.rule == SERVER:
        return "" if snapshot.unreadable else "pbs_server can be read again"
    if fault.rule == JOURNAL:
        return "" if poll.journal_fault else "the journal can be used again"
    # A finding that could not be checked stays open. Without the journal, it may not be known.
    unsure = snapshot.unreadable or poll.journal_fault or fault.rule in poll.assessment.errors
    if unsure or fault.rule in poll.assessment.blocked:
        return ""
    if any(key in poll.state.findings for key in fault.findings):
        return ""
    if fault.drained:
        node = snapshot.nodes.get(fault.subject)
        if "nodes" in snapshot.unknown or (node and node.drained):
            return ""
        return f"{fault.subject} is no longer {'offline' if node else 'one of the nodes'}"
    if not ((rule := site.rules.get(fault.rule)) and rule.file.enabled):
        return f"the rule {fault.rule} was switched off, so the fault is no longer checked"
    return f"the rule {fault.rule} no longer matches"
