"""Snapshot to decisions: the one path that report, run, repair, explain and demo share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.matching import diagnose, lacking
from torquewatch.diagnosis.observe import observe
from torquewatch.diagnosis.open_findings import update_sightings
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Memory, OpenFinding
from torquewatch.journal.store import Event
from torquewatch.plan.planner import Decision, Planner
from torquewatch.remedy import cases
from torquewatch.remedy.spread import Spread
from torquewatch.site import Site

Confirm = Callable[[Snapshot, Collection[str]], Snapshot]


@dataclass(frozen=True)
class Assessment:
    view: ClusterView
    decisions: Sequence[Decision]
    blocked: Mapping[str, Sequence[str]]  # rule: the sources that it lacked
    spread: Spread
    events: Sequence[Event]
    journal_fault: str = ""

    @property
    def snapshot(self) -> Snapshot:
        return self.view.snapshot

    @property
    def unknown(self) -> list[str]:
        """What could not be read, each with the rules that it blocked."""
        reasons = self.snapshot.unknown
        if "jobs" in self.snapshot.failed:
            return [f"jobs: {reasons['jobs']}; no rule could run on jobs"]
        lines = [f"journal: {self.journal_fault}"] if self.journal_fault else []
        if incomplete := self.snapshot.schedule.incomplete:
            lines.append(f"scheduler: {incomplete}")
        lines += [
            f"{rule}: {error}. This is a fault in torquewatch; please report it"
            for rule, error in self.view.errors.items()
        ]
        for source, why in reasons.items():
            rules = sorted(rule for rule, lacked in self.blocked.items() if source in lacked)
            lines.append(
                f"{source}: {why}" + (f"; not checked: {', '.join(rules)}" if rules else "")
            )
        return lines

    @property
    def missed_jobs(self) -> bool:
        """Some jobs could not be judged, although every source answered."""
        return bool(self.snapshot.schedule.incomplete or self.view.errors)

    @property
    def exit_status(self) -> int:
        return 3 if self.snapshot.unreadable or self.missed_jobs else 1 if self.decisions else 0


def assess(
    site: Site, snapshot: Snapshot, memory: Memory, confirm: Confirm | None = None
) -> Assessment:
    """Brings `memory` up to date. Whether it is then saved is the caller's business."""
    view = ClusterView(snapshot, memory)
    observe(view)
    findings = diagnose(site.rules, view)
    suspects = [finding.subject for finding in findings if finding.key not in memory.sightings]
    if confirm and suspects and (confirmed := confirm(snapshot, suspects)) is not snapshot:
        return assess(site, confirmed, memory)
    events = cases.review(view)
    findings = cases.with_open_cases(view, site.rules, findings)
    lacked = ((rule, lacking(rule, view)) for rule in site.rules.values() if rule.file.enabled)
    blocked = {rule.name: sources for rule, sources in lacked if sources}
    partly = [r.name for r in site.rules.values() if "scheduler" in r.needs]
    unsure = {*blocked, *view.errors, *(partly if snapshot.schedule.incomplete else ())}
    events += update_sightings(view, findings, unsure)
    spread = Spread(view, findings)
    decisions = Planner(view, site.config, spread).plan(findings)
    for decision in decisions:
        finding = decision.finding
        seen = memory.sightings[finding.key] = _noting_the_wait(view, decision)
        if (seen.verdict, seen.cause_remains) != (decision.verdict, decision.cause_remains):
            memory.sightings[finding.key] = replace(
                seen, verdict=decision.verdict, cause_remains=decision.cause_remains
            )
            if not decision.will_act:
                detail = {"decision": decision.verdict, "commands": decision.commands}
                kind = "would-repair" if decision.verdict == "repair" else decision.verdict
                events.append(
                    Event(
                        view.now, kind, finding.rule.name, finding.subject, decision.reason, detail
                    )
                )
    return Assessment(view, decisions, blocked, spread, events)


def _noting_the_wait(view: ClusterView, decision: Decision) -> OpenFinding:
    seen = view.memory.sightings[decision.finding.key]
    goes_on = seen.waiting_since and seen.cause_remains == decision.cause_remains
    since = 0 if decision.takes is None else seen.waiting_since if goes_on else view.steady
    return seen if since == seen.waiting_since else replace(seen, waiting_since=since)
