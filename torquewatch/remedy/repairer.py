"""Carrying out a decision: look again, decide again, get proof, and only then act."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.facts.jobs import silent_nodes
from torquewatch.diagnosis.matching import Finding, diagnose
from torquewatch.diagnosis.observe import observe_clock, observe_holds, observe_silence
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.store import Event
from torquewatch.plan import controls
from torquewatch.plan.planner import Decision, Planner
from torquewatch.remedy import cases
from torquewatch.remedy.actions import ACTIONS, LIFT
from torquewatch.remedy.ladder import Ladder
from torquewatch.remedy.spread import Spread
from torquewatch.settings.permissions import unsafe_confirm_off
from torquewatch.system.errors import JournalError
from torquewatch.system.process import Result
from torquewatch.system.text import clip


class Repairer:
    """Only for use under the repair lock, with a memory that was loaded under it."""

    def __init__(self, ladder: Ladder, rules: Mapping[str, Rule], spread: Spread) -> None:
        self._ladder = ladder
        self._memory = ladder.memory
        self._rules = rules
        self._spread = spread
        self._failed_looks = 0  # in a row

    @property
    def server_lost(self) -> bool:
        """One job that cannot be read must not hold up the repair of others."""
        return self._failed_looks >= 3

    def resume_unfinished(self, snapshot: Snapshot) -> None:
        view = ClusterView(snapshot, self._memory)
        in_force = controls.in_force(self._memory, view.steady)
        findings = cases.with_open_cases(view, self._rules, [])
        for case in [case for case in self._memory.cases.values() if case.phase == "acting"]:
            own = [finding for finding in findings if finding.subject == case.job]
            hands_off = any(
                c.kind == "pause" or any(controls.ignores(c, f) for f in own) for c in in_force
            )
            with self._alone(case.rule, case.job):
                self._ladder.resume(snapshot, case, hands_off)

    def carry_out(self, decision: Decision, vouched: bool = False) -> None:
        with self._alone(decision.finding.rule.name, decision.finding.subject):
            self._carry_out(decision, vouched)

    @contextmanager
    def _alone(self, rule: str, job_id: str) -> Iterator[None]:
        """An error of our own ends one job's repair as a crash would, and the others go on."""
        try:
            yield
        except JournalError:
            raise
        except Exception as error:
            self._skipped(rule, job_id, f"torquewatch failed on it: {clip(repr(error))}")

    def _carry_out(self, decision: Decision, vouched: bool) -> None:
        """Goes on down the ladder for as long as an action is accepted and changes nothing."""
        fresh = self._decide_again(decision, vouched, same_action=True)
        while fresh and fresh.case:
            tried = len(fresh.case.without_effect)
            if ACTIONS[fresh.case.action].needs_proof and not is_parent(fresh.case.job):
                fresh = self._with_proof(fresh, vouched)
            if fresh is None or fresh.case is None:
                return
            finding = fresh.finding
            detail = {"evidence": finding.evidence, "vouched": vouched}
            self._ladder.record(
                [self._event("decided", finding, f"{fresh.case.action}: {finding.summary}", detail)]
            )
            self._ladder.climb(finding.view, fresh.case)
            if seen := self._memory.sightings.get(finding.key):
                self._memory.sightings[finding.key] = replace(seen, skips=0)
            case = self._memory.cases.get(finding.subject)
            if case is None or len(case.without_effect) <= tried:
                return
            fresh = self._decide_again(fresh, vouched, same_action=False)

    def _decide_again(self, earlier: Decision, vouched: bool, same_action: bool) -> Decision | None:
        finding, before = earlier.finding, earlier.finding.job
        assert before and earlier.case
        action = earlier.case.action
        snapshot = self._look(finding, before, action)
        snapshot = observe_clock(snapshot, self._memory, self._ladder.clock)
        self._failed_looks = self._failed_looks + 1 if "jobs" in snapshot.failed else 0
        job = snapshot.jobs.get(before.id)
        if job is None or not _same_run(before, job):
            return self._skip(finding, snapshot.unknown.get("jobs", "the job has changed or left"))
        self._ladder.journal.refresh_controls(self._memory)
        view = ClusterView(snapshot, self._memory)
        if "nodes" not in snapshot.unknown:
            observe_silence(view)
        if "scheduler" not in snapshot.unknown and short_id(job.id) in self._memory.trails:
            observe_holds(view, short_id(job.id))
        if (case := cases.case_of(self._memory, job)) and case.hold and case.phase != "acting":
            self._ladder.record(cases.review_hold(view, case, job))
        found = cases.with_open_cases(
            view, self._rules, diagnose(self._rules, view, only=job), only=job
        )
        current = next((other for other in found if other.key == finding.key), None)
        if current is None:
            return self._skip(
                finding, "the rule no longer matches, or what it needs could not be read"
            )
        fresh = Planner(view, self._ladder.config, self._spread).decide(current, vouched)
        if not fresh.will_act or fresh.case is None:
            return self._skip(finding, fresh.reason)
        if ACTIONS[action].needs_proof:
            if _last_reports(view, job) != _last_reports(finding.view, before):
                return self._skip(finding, "its silent nodes have changed or reported meanwhile")
        elif vouched and job.mtime != before.mtime:
            return self._skip(finding, "the job has changed since it was vouched for")
        if same_action and fresh.case.action != action:
            return self._skip(finding, f"{action} is no longer the repair that it needs")
        return fresh

    def _look(self, finding: Finding, job: Job, action: str) -> Snapshot:
        cluster, rule = self._ladder.cluster, finding.rule
        needs: set[str] = set()
        if action != LIFT:
            rivals = (self._rules[name] for name in rule.file.yields_to)
            needs = needs.union(rule.needs, *(r.needs for r in rivals), ACTIONS[action].needs)
            needs.discard("listing")
            if job.state == "Q":
                needs.add("scheduler")
        removes_from_array = "[" in job.id and action in ("delete", "purge")
        snapshot = cluster.look(
            finding.view.snapshot, job.id, {"listing"} if removes_from_array else needs
        )
        if removes_from_array and not snapshot.unreadable:
            return cluster.with_dependants(snapshot)
        return snapshot

    def _with_proof(self, decision: Decision, vouched: bool) -> Decision | None:
        config, finding = self._ladder.config, decision.finding
        if vouched or not config.confirm_off:
            return decision
        assert finding.job
        by_host = defaultdict(list)
        for name in silent_nodes(finding.view, finding.job):
            by_host[finding.view.snapshot.nodes[name].host].append(name)
        if not all(self._confirm_off(finding, host, nodes) for host, nodes in by_host.items()):
            return None
        # That took time, in which the job or its nodes may have changed.
        return self._decide_again(decision, vouched, same_action=True)

    def _confirm_off(self, finding: Finding, host: str, nodes: list[str]) -> bool:
        ladder, marks = self._ladder, self._memory.marks
        command = [*ladder.config.confirm_off_command, host]
        ladder.record([self._event("proof", finding, shlex.join(command))])
        if fault := unsafe_confirm_off(ladder.config):
            result = Result(command, 126, stderr=fault.encode(), cut="missing")
        else:
            result = ladder.commands.runner.run(command, ladder.config.confirm_off_timeout)
        for node in nodes:
            marks.pop(f"{'not-off' if result.ok else 'off'} {node}", None)
            marks[f"{'off' if result.ok else 'not-off'} {node}"] = ladder.now()
        text = f"{host} is off" if result.ok else f"{host} is not confirmed off: {result.problem}"
        ladder.record([self._event("proof", finding, text, {"output": result.said})])
        return result.ok

    def _skip(self, finding: Finding, why: str) -> Decision | None:
        self._skipped(finding.rule.name, finding.subject, why)
        return None

    def _skipped(self, rule: str, job_id: str, why: str) -> None:
        if seen := self._memory.sightings.get(key := f"{rule} {job_id}"):
            self._memory.sightings[key] = replace(
                seen, skips=seen.skips + 1, skipped_at=self._ladder.now(), skipped_for=why
            )
        self._ladder.record([Event(self._ladder.clock.wall(), "skipped", rule, job_id, why)])

    def _event(
        self, kind: str, finding: Finding, text: str, detail: Mapping[str, object] = {}
    ) -> Event:
        now = self._ladder.clock.wall()
        return Event(now, kind, finding.rule.name, finding.subject, text, dict(detail))


def _last_reports(view: ClusterView, job: Job) -> dict[str, int | None]:
    """A proof is for these nodes in this silence."""
    return {name: view.snapshot.nodes[name].rectime for name in silent_nodes(view, job)}


def _same_run(before: Job, now: Job) -> bool:
    if before.ctime is None:  # an empty array that was known from the table alone
        return is_parent(before.id) and now.ctime is not None
    return before.run == now.run and (before.state, before.holds) == (now.state, now.holds)
