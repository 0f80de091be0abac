"""Carrying out a decision: look again, assess again, get proof, and only then act."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.findings import Finding, Subject
from torquewatch.diagnosis.open_findings import after_a_try
from torquewatch.journal.state import Event, Repair
from torquewatch.plan.actions import ACTIONS
from torquewatch.plan.assess import Assessment, Focus, assess
from torquewatch.plan.decision import Decision
from torquewatch.reading.live import LiveCluster
from torquewatch.repair.ledger import Ledger
from torquewatch.repair.steps import StepRunner
from torquewatch.settings.permissions import unsafe_confirm_off
from torquewatch.site import Site
from torquewatch.system.errors import JournalError
from torquewatch.system.process import Commands, Result
from torquewatch.system.text import clip


@dataclass(frozen=True)
class _Due:
    """A decision to act, and the read that it rests on."""

    decision: Decision
    repair: Repair
    snapshot: Snapshot


class Repairer:
    def __init__(
        self,
        site: Site,
        cluster: LiveCluster,
        commands: Commands,
        ledger: Ledger,
        shown: Assessment,
    ) -> None:
        self._site = site
        self._cluster = cluster
        self._commands = commands
        self._ledger = ledger
        self._shown = shown
        self._steps = StepRunner(site.config, cluster, commands, ledger)
        self._failed_looks = 0  # in a row
        # By rule, action, and whether the whole queue is read.
        self._sources: dict[tuple[str, str, bool], set[str]] = defaultdict(set)

    @property
    def server_lost(self) -> bool:
        """One job that cannot be read must not hold up the repair of others."""
        return self._failed_looks >= 3

    def settle_unfinished(self) -> None:
        """Finds out what became of each command whose effect is not known. It changes no job."""
        if "jobs" in self._shown.snapshot.unknown:
            return
        for repair in [r for r in self._ledger.state.repairs.values() if r.phase == "acting"]:
            with self._alone(repair.rule, repair.subject):
                self._steps.settle(self._shown.snapshot, repair)

    def note_vouching(self, decision: Decision, person: str, question: str) -> None:
        detail = {"who": person, "question": question}
        self._note("vouched", decision.finding, f"{person} said yes to: {question}", detail)

    def carry_out(self, decision: Decision, vouched: bool = False) -> None:
        """Goes on to the rule's next action for as long as one is accepted and changes nothing."""
        finding, ledger = decision.finding, self._ledger
        with self._alone(finding.rule.name, finding.subject):
            due = self._look_again(decision, vouched, same_action=True)
            while due and (due := self._with_proof(due, vouched)):
                fresh, tried = due.decision.finding, len(due.repair.without_effect)
                detail = {"evidence": fresh.evidence, "vouched": vouched}
                self._note("decided", fresh, f"{due.repair.action}: {fresh.summary}", detail)
                self._steps.run(due.snapshot, due.repair)
                ledger.state = after_a_try(ledger.state, finding.key, ledger.now())
                after = ledger.state.repairs.get(finding.subject)
                if after is None or len(after.without_effect) <= tried:
                    return
                due = self._look_again(due.decision, vouched, same_action=False)

    @contextmanager
    def _alone(self, rule: str, subject: str) -> Iterator[None]:
        """After an error of our own, ends that one repair as a crash would. The others go on."""
        try:
            yield
        except JournalError:
            raise
        except Exception as error:
            self._call_off(rule, subject, f"torquewatch failed on it: {clip(repr(error))}")

    def _look_again(self, earlier: Decision, vouched: bool, same_action: bool) -> _Due | None:
        """Reads the subject afresh and assesses it again. None if the repair is called off."""
        finding, ledger = earlier.finding, self._ledger
        assert earlier.repair
        assessment = self._assess_afresh(finding, earlier.repair.action, vouched)
        snapshot, fresh = assessment.snapshot, next(iter(assessment.decisions), None)
        self._failed_looks = self._failed_looks + 1 if "jobs" in snapshot.failed else 0
        record = (snapshot.jobs if finding.job else snapshot.nodes).get(finding.subject)
        if not _is_unchanged(finding.record, record):
            why = snapshot.unknown.get("jobs", "it has changed or left since the poll")
        else:
            ledger.state = assessment.state
            if assessment.events:
                ledger.record(ledger.state, assessment.events)
            why = _against(earlier, fresh, vouched, same_action)
        if why or fresh is None or fresh.repair is None:
            self._call_off(finding.rule.name, finding.subject, why)
            return None
        return _Due(fresh, fresh.repair, snapshot)

    def _assess_afresh(self, finding: Finding, action: str, vouched: bool) -> Assessment:
        """Reads again each source that the rule or the action turns out to touch."""
        ledger, site, job = self._ledger, self._site, finding.job
        focus = Focus(finding.rule.name, finding.subject, self._shown.extent, vouched)
        whole_queue = ACTIONS[action].needs_whole_queue(finding.record)
        sources = self._sources[focus.rule, action, whole_queue]
        sources |= {"listing"} if whole_queue else set()
        while True:
            base = self._shown.snapshot.outdated()
            snapshot = self._cluster.look(base, job.id if job else None, sorted(sources))
            snapshot = ledger.dated(snapshot)
            ledger.read_controls()
            assessment = assess(site.rules, site.config, snapshot, ledger.state, focus)
            if not (more := set(filter(snapshot.is_outdated, assessment.missed)) - sources):
                return assessment
            sources |= more

    def _with_proof(self, due: _Due, vouched: bool) -> _Due | None:
        if vouched or not self._site.config.confirm_off or not due.decision.to_prove:
            return due
        by_host = defaultdict(list)
        for node in due.decision.to_prove.values():
            by_host[node.host].append(node.name)
        if not all(self._confirm_off(due.decision.finding, *pair) for pair in by_host.items()):
            return None
        # That took time, in which the job or its nodes may have changed.
        return self._look_again(due.decision, vouched, same_action=True)

    def _confirm_off(self, finding: Finding, host: str, nodes: list[str]) -> bool:
        config, ledger = self._site.config, self._ledger
        command = [*config.confirm_off_command, host]
        self._note("proof", finding, shlex.join(command))
        if fault := unsafe_confirm_off(config):
            result = Result(command, 126, stderr=fault.encode(), cut="missing")
        else:
            result = self._commands.runner.run(command, config.confirm_off_timeout)
        state, now = ledger.state, dict.fromkeys(nodes, ledger.now())
        off = {name: at for name, at in state.confirmed_off_at.items() if name not in now}
        not_off = {name: at for name, at in state.not_confirmed_at.items() if name not in now}
        (off if result.ok else not_off).update(now)
        ledger.state = replace(state, confirmed_off_at=off, not_confirmed_at=not_off)
        text = f"{host} is off" if result.ok else f"{host} is not confirmed off: {result.problem}"
        self._note("proof", finding, text, {"output": result.said})
        return result.ok

    def _call_off(self, rule: str, subject: str, why: str) -> None:
        ledger = self._ledger
        state = after_a_try(ledger.state, f"{rule} {subject}", ledger.now(), why)
        ledger.record(state, [Event(0, "skipped", rule, subject, why)])

    def _note(
        self, kind: str, finding: Finding, text: str, detail: Mapping[str, object] = {}
    ) -> None:
        event = Event(0, kind, finding.rule.name, finding.subject, text, dict(detail))
        self._ledger.record(self._ledger.state, [event])


def _is_unchanged(before: Subject, now: Subject) -> bool:
    """The same run of the same job, or a node in the same state."""
    if isinstance(before, Node) and isinstance(now, Node):
        return (before.down, before.drained, before.note) == (now.down, now.drained, now.note)
    if not (isinstance(before, Job) and isinstance(now, Job)):
        return False
    return before.run == now.run and (before.state, before.holds) == (now.state, now.holds)


def _against(earlier: Decision, fresh: Decision | None, vouched: bool, same_action: bool) -> str:
    """Why the fresh decision does not confirm the earlier one; empty if it does."""
    if fresh is None:
        return "the rule no longer matches, or what it needs could not be read"
    if not fresh.will_act or fresh.repair is None or earlier.repair is None:
        return fresh.reason
    before, now = earlier.finding.job, fresh.finding.job
    # A word about a hold says nothing about a node.
    if (earlier.to_prove or vouched) and _last_reports(earlier) != _last_reports(fresh):
        return "its silent nodes have changed or reported meanwhile"
    if vouched and not earlier.to_prove and before and now and before.mtime != now.mtime:
        return "the job has changed since it was vouched for"
    if same_action and fresh.repair.action != earlier.repair.action:
        return f"{earlier.repair.action} is no longer the repair that it needs"
    return ""


def _last_reports(decision: Decision) -> dict[str, int | None]:
    """A proof is for these nodes in this silence."""
    return {name: node.rectime for name, node in decision.to_prove.items()}
