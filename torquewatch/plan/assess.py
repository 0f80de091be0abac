"""From a snapshot to decisions, with no I/O.

The daemon's poll, `report`, `explain`, `repair` and the last look before acting all call `assess`,
so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis import open_findings
from torquewatch.diagnosis.matching import diagnose
from torquewatch.diagnosis.observe import observe
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Event, State
from torquewatch.plan import controls, extent, repairs
from torquewatch.plan.decision import Decision
from torquewatch.plan.extent import Extent
from torquewatch.plan.planner import Planner
from torquewatch.plan.review import review, with_open_repairs
from torquewatch.settings.config import Config
from torquewatch.system.text import counted


@dataclass(frozen=True)
class Focus:
    """One finding to decide on again, with the extent that the whole read had."""

    rule: str
    subject: str
    extent: Extent
    vouched: bool = False


@dataclass(frozen=True)
class Assessment:
    snapshot: Snapshot
    state: State  # after this read. Whether it is saved is the caller's business
    decisions: Sequence[Decision]
    events: Sequence[Event]
    extent: Extent
    blocked: Mapping[str, str]  # by rule: the source that it lacked
    missed: frozenset[str]  # every source that a fact or an action lacked
    errors: Mapping[str, str]  # by rule: a fault of torquewatch's own
    journal_fault: str = ""

    @cached_property
    def view(self) -> ClusterView:
        """For outputs, which say themselves what was not read."""
        return ClusterView(self.snapshot, self.state, guarded=False)

    @property
    def unknown(self) -> list[str]:
        """What could not be read, each with the rules that it blocked."""
        reasons = self.snapshot.unknown
        if "jobs" in self.snapshot.failed:
            return [f"jobs: {reasons['jobs']}; no rule could run on jobs"]
        lines = [f"journal: {self.journal_fault}"] if self.journal_fault else []
        if incomplete := self.snapshot.schedule.incomplete:
            lines.append(f"scheduler: {incomplete}")
        if unasked := self.snapshot.schedule.unasked:
            lines.append(
                f"scheduler: it was not asked why it holds {counted(unasked, 'job')}; "
                "`report --thorough` asks about each"
            )
        for rule, error in self.errors.items():
            lines.append(f"{rule}: {error}. This is a fault in torquewatch; please report it")
        for source, why in reasons.items():
            rules = ", ".join(sorted(r for r, lacked in self.blocked.items() if lacked == source))
            lines.append(f"{source}: {why}" + (f"; not checked: {rules}" if rules else ""))
        return lines

    @property
    def stuck(self) -> list[Decision]:
        """Without the notes."""
        return [decision for decision in self.decisions if not decision.finding.rule.is_a_note]

    def is_set_aside(self, decision: Decision) -> bool:
        """It is its owner's to deal with, or a person has said to ignore it."""
        in_force = controls.in_force(self.state, self.view.steady)
        return decision.with_owner or any(controls.ignores(c, decision.finding) for c in in_force)

    def is_due(self, decision: Decision) -> bool:
        """A pause or a spent budget delays the repair, but the fault is due all the same."""
        if self.is_set_aside(decision):
            return False
        if decision.verdict != "wait":
            return True
        since = open_findings.stuck_since(self.view, decision.finding)
        lasted = open_findings.lasted(self.view, decision.finding, since)
        return (lasted or 0) >= decision.finding.rule.file.after

    @property
    def missed_jobs(self) -> bool:
        """Some jobs could not be judged, although every source answered."""
        unread = self.snapshot.unknown.keys() & {"details", "arrays", "untrustworthy"}
        return bool(self.snapshot.schedule.incomplete or self.errors or unread)

    @property
    def exit_status(self) -> int:
        return 3 if self.snapshot.unreadable or self.missed_jobs else 1 if self.stuck else 0


def assess(
    rules: Mapping[str, Rule],
    config: Config,
    snapshot: Snapshot,
    state: State,
    focus: Focus | None = None,
) -> Assessment:
    """Observes, reviews the repairs under way, diagnoses and plans. It changes no argument."""
    only = focus.subject if focus else None
    view = ClusterView(snapshot, state)
    view = view.with_state(_observed(view, only))
    state, events = repairs.apply(view.state, review(view, only), view.now)
    view = view.with_state(state)

    diagnosis = diagnose(_needed_for(focus, rules) if focus else rules.values(), view, only)
    unsure = {*diagnosis.blocked, *view.errors}
    findings = with_open_repairs(view, rules, diagnosis.findings, unsure, only)
    if focus:
        findings = [finding for finding in findings if finding.rule.name == focus.rule]
    else:
        # While jobs may be hidden, a finding that is not seen again may still be there.
        partly_read = snapshot.schedule.incomplete or snapshot.failed & {"rights", "listing"}
        tracked, found = open_findings.track(view, findings, rules if partly_read else unsure)
        blind_until = open_findings.blind_until(view, diagnosis.blocked)
        view = view.with_state(replace(state, findings=tracked, blind_until=blind_until))
        spans = open_findings.blind_spans(view, rules)
        view = view.with_state(replace(view.state, blind_spans=spans))
        events += found

    whole = focus.extent if focus else extent.measure(view, findings)
    decisions = Planner(view, config, whole).plan(findings, vouched=bool(focus and focus.vouched))
    state, decided = (view.state, []) if focus else _noting(view, decisions)
    return Assessment(
        snapshot=snapshot,
        state=state,
        decisions=decisions,
        events=events + decided,
        extent=whole,
        blocked=diagnosis.blocked,
        missed=frozenset(view.missed),
        errors=view.errors,
    )


def _observed(view: ClusterView, only: str | None) -> State:
    """Adds this read's observations. confirm_off's answers last while a node is silent."""
    state, observations = view.state, observe(view, only)
    silent = observations.silent_since
    return replace(
        state,
        observations=observations,
        confirmed_off_at={n: at for n, at in state.confirmed_off_at.items() if n in silent},
        not_confirmed_at={n: at for n, at in state.not_confirmed_at.items() if n in silent},
    )


def _needed_for(focus: Focus, rules: Mapping[str, Rule]) -> list[Rule]:
    rule = rules.get(focus.rule)
    return [*(rules[name] for name in rule.file.yields_to), rule] if rule else []


def _noting(view: ClusterView, decisions: Sequence[Decision]) -> tuple[State, list[Event]]:
    """Notes each verdict and how long it has waited. A new verdict is an event."""
    findings, events = dict(view.state.findings), []
    for decision in decisions:
        finding, verdict, remains = decision.finding, decision.verdict, decision.cause_remains
        seen = findings[finding.key]
        goes_on = seen.waiting_since and seen.cause_remains == remains
        waiting = 0 if decision.takes is None else seen.waiting_since if goes_on else view.steady
        findings[finding.key] = replace(
            seen, verdict=verdict, cause_remains=remains, waiting_since=waiting
        )
        if (seen.verdict, seen.cause_remains) != (verdict, remains) and not decision.will_act:
            kind = "would-repair" if verdict == "repair" else verdict
            detail = {"decision": verdict, "commands": decision.commands}
            events.append(
                Event(view.now, kind, finding.rule.name, finding.subject, decision.reason, detail)
            )
    return replace(view.state, findings=findings), events
