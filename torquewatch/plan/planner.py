"""From findings to decisions."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.server import Rights
from torquewatch.cluster.snapshot import UnreadError
from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.open_findings import lasted, stuck_since
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import BUDGET_PERIOD, Repair
from torquewatch.plan import black_holes, controls
from torquewatch.plan.action import Action, Candidate, Objection, escalating, tell, wait
from torquewatch.plan.actions import (
    ACTIONS,
    correct_comment,
    lift,
    release,
    remove,
    step_named,
    warn,
)
from torquewatch.plan.budget import Allowance
from torquewatch.plan.decision import Decision
from torquewatch.plan.extent import Extent
from torquewatch.settings.config import Config
from torquewatch.system.text import listed, span

_NO_REPAIR = "torquewatch has no repair for this, so a person must decide"
_A_NOTE = "nothing has to be done; this is only worth knowing"
_SKIPS_TO_TELL = 3
_TRY_AGAIN_AFTER = 3600
_OVERDUE_BY = 3600


class Planner:
    def __init__(
        self, view: ClusterView, config: Config, extent: Extent, foreseen: bool = False
    ) -> None:
        self._foreseen = foreseen
        self._view = view
        self._config = config
        self._extent = extent
        self._allowance = Allowance(config, view.state.spent)
        self._controls = controls.in_force(view.state, view.steady)
        self._pause = controls.pause_in_force(view.state, view.steady)

    def plan(self, findings: Iterable[Finding], vouched: bool = False) -> list[Decision]:
        """Decides on each finding, in the order to act in.

        Users take turns, so that one user's flood starves nobody.
        """
        decisions = [self._alone(finding, vouched) for finding in findings]
        decisions.sort(key=lambda d: (d.repair.rounds if d.repair else 0, -(d.stuck_for or 0)))
        turns: Counter[str] = Counter()

        def turn(decision: Decision) -> int:
            if not decision.will_act or decision.repair is None:
                return len(decisions)
            turns[decision.repair.owner] += 1
            return turns[decision.repair.owner]

        in_order = _in_order(sorted(decisions, key=turn))
        return [*_told_in_chains(self._overdue(self._budgeted(d)) for d in in_order)]

    def _alone(self, finding: Finding, vouched: bool) -> Decision:
        with self._view.alone(finding.rule.name, finding.subject):
            try:
                return self._decide(finding, vouched)
            except UnreadError as unread:
                return _objecting(Decision(finding, "wait", ""), self._unread(unread))
        return Decision(finding, "tell", "torquewatch failed to work out what to do about it")

    def _budgeted(self, decision: Decision) -> Decision:
        if not decision.will_act or decision.repair is None:
            return decision
        if shortage := self._allowance.take(decision.spends, decision.repair.owner):
            return replace(
                decision, verdict="wait", reason=shortage, takes=BUDGET_PERIOD, over_budget=True
            )
        return decision

    def _overdue(self, decision: Decision) -> Decision:
        """Sends a wait far past its time to a person. The repair still follows if the wait ends."""
        seen = self._view.state.findings.get(decision.finding.key)
        if decision.takes is None or not seen or not seen.waiting_since:
            return decision
        waited = self._view.steady - seen.waiting_since
        in_time = waited <= decision.finding.rule.file.after + decision.takes + _OVERDUE_BY
        if in_time or seen.cause_remains != decision.cause_remains:
            return decision
        reason = f"it has waited {span(waited)}: {decision.reason}"
        return replace(decision, verdict="tell", reason=reason)

    def _decide(self, finding: Finding, vouched: bool) -> Decision:
        view, record, rule = self._view, finding.record, finding.rule
        repair = view.repair_of(record) if record else None
        under_way = (
            repair and repair.rule == rule.name and (repair.hold or repair.phase == "acting")
        )
        since = repair.stuck_since if repair and under_way else stuck_since(view, finding)
        stuck_for = None if since is None else max(0, view.steady - since)
        base = Decision(finding, "tell", _why_a_person(rule), stuck_for)
        for control in self._controls:
            if controls.ignores(control, finding):
                return replace(base, verdict="wait", reason=controls.describe(control, view.steady))
        if record is None or not (_actions(rule, vouched) or under_way or finding.outdated):
            return self._when_due(base, since)
        candidate: Candidate[Any] = Candidate(
            finding,
            record,
            repair or _new_repair(finding),
            view,
            self._config,
            self._extent,
            vouched,
            self._foreseen,
        )
        if finding.outdated:
            by_hand = shlex.join(["qalter", "-W", "comment=", finding.subject])
            decision = replace(base, reason=f"to remove that comment: {by_hand}")
        elif under_way:
            decision = self._go_on(base, candidate)
        else:
            decision = self._start(base, candidate, since)
        if self._pause and decision.verdict == "repair":
            reason = controls.describe(self._pause, view.steady)
            return replace(decision, verdict="wait", reason=reason)
        return self._correcting_the_comment(decision, candidate) or decision

    def _correcting_the_comment(self, told: Decision, candidate: Candidate[Any]) -> Decision | None:
        """Where that cannot be done right now, the finding goes straight to a person."""
        action = correct_comment.ACTION
        if told.verdict != "tell" or self._pause or not told.finding.job:
            return None
        if action.objection(candidate) or self._not_ours(candidate) or self._called_off(candidate):
            return None
        first = f"its comment is corrected first; {told.reason}"
        reason = "due now" if told.finding.outdated else first
        decision = self._propose(told, candidate, action.begin(candidate), reason)
        short = any(self._allowance.shortage(w, candidate.repair.owner) for w in decision.spends)
        return decision if decision.will_act and not short else None

    def _go_on(self, base: Decision, candidate: Candidate[Any]) -> Decision:
        """For a subject whose action is unfinished, or that is under our hold."""
        repair = candidate.repair
        if repair.phase == "acting" and repair.intent:
            reason = f"the outcome of {shlex.join(repair.intent.argv[:3])} is not known yet"
            return _objecting(base, wait(reason))
        if repair.phase == "acting" and not _is_ready_to_finish(repair):
            return _objecting(base, wait(f"the outcome of its {repair.action} is not known yet"))
        if repair.phase == "acting":
            reason = f"its {repair.action} was interrupted, and is due to be finished"
            decision = replace(self._propose(base, candidate, repair, reason), spends=())
            return _objecting(base, off) if (off := self._called_off(candidate)) else decision
        if objection := lift.ACTION.objection(candidate) or self._black_hole(lift.ACTION):
            return replace(_objecting(base, objection), with_owner=repair.phase == "handed-over")
        if off := self._called_off(candidate):
            by_hand = lift.ACTION.by_hand(candidate)
            return replace(base, reason=f"{off.reason}; to lift its hold: {by_hand}")
        reason = "torquewatch's own hold is due to be lifted"
        return self._propose(base, candidate, lift.ACTION.begin(candidate), reason)

    def _start(self, base: Decision, candidate: Candidate[Any], since: float | None) -> Decision:
        action, objection = self._choose(candidate)
        objection = (
            self._out_of_bounds(candidate, action) or objection or self._called_off(candidate)
        )
        if objection or action is None:
            assert objection
            caveat = _actions(candidate.finding.rule, candidate.vouched)[0].caveat(candidate)
            reason = "; ".join(filter(None, (objection.reason, caveat)))
            decision = _objecting(base, replace(objection, reason=reason))
            decision = replace(decision, goes_after=action.goes_after(candidate) if action else ())
            at_once = objection.kind == "wait" or (objection.question and since is None)
            return decision if at_once else self._when_due(decision, since)
        to_prove = {
            name: self._view.snapshot.nodes[name] for name in action.nodes_to_prove(candidate)
        }
        confirms = to_prove and self._config.confirm_off and not candidate.vouched
        notes = (
            "due now",
            candidate.is_site_wide and "the fault is taken to be the site's, so no attempt is used",
            action.caveat(candidate),
            confirms and "it runs only if confirm_off says that the node is off",
        )
        reason = "; ".join(note for note in notes if isinstance(note, str) and note)
        decision = replace(
            self._propose(base, candidate, action.begin(candidate), reason),
            to_prove=to_prove,
            goes_after=action.goes_after(candidate),
            question=action.question if candidate.vouched else "",
        )
        # A person who vouches has no clock to go by, or has chosen not to wait a defer out.
        seen = self._view.state.findings.get(candidate.finding.key)
        at_once = candidate.vouched and (since is None or bool(seen and seen.cause_remains))
        return decision if at_once else self._when_due(decision, since)

    def _choose(self, candidate: Candidate[Any]) -> tuple[Action[Any] | None, Objection | None]:
        """The first of the rule's actions that has something to do."""
        file, repair = candidate.finding.rule.file, candidate.repair
        actions = _actions(candidate.finding.rule, candidate.vouched)
        last = repair.attempts + 1 >= file.attempts and not candidate.is_site_wide
        if last and file.last_attempt != "same" and candidate.finding.job:
            action = ACTIONS[file.last_attempt]
            refused = action.instead and self._objection(action, candidate)
            actions = [ACTIONS[action.instead] if refused else action]
        reason = _why_a_person(candidate.finding.rule)
        for action in actions:
            if action.name in repair.without_effect:
                reason = f"could not remove it: {action.name} was accepted and had no effect"
                continue
            objection = self._objection(action, candidate)
            if objection is None or objection.kind != "skip":
                return action, objection
            reason = objection.reason or reason
        return None, tell(reason)

    def _objection(self, action: Action[Any], candidate: Candidate[Any]) -> Objection | None:
        try:
            return action.objection(candidate) or self._black_hole(action)
        except UnreadError as unread:
            return self._unread(unread)

    def _black_hole(self, action: Action[Any]) -> Objection | None:
        if action.frees_the_job and (nodes := self._view.once(black_holes.still_eating, "")):
            return wait(
                f"it could start on {listed(nodes)}, where jobs fail at once. The repair goes on "
                "once you have taken each such node offline with pbsnodes -o"
            )
        return None

    def _unread(self, unread: UnreadError) -> Objection:
        self._view.missed.add(unread.source)
        return wait(f"the {unread.source} could not be read")

    def _not_ours(self, candidate: Candidate[Any]) -> Objection | None:
        if self._is_exempt(candidate.finding):
            return tell("the config exempts its user or queue")
        if "torque" in self._view.read.unknown:
            return tell("what to do cannot be decided from the scheduler's view alone")
        if self._view.snapshot.rights < Rights.OPERATOR:
            return tell("what to do cannot be decided without an operator's rights")
        return None

    def _out_of_bounds(
        self, candidate: Candidate[Any], action: Action[Any] | None
    ) -> Objection | None:
        """What stops every action alike, whatever its own preconditions say."""
        repair, rule = candidate.repair, candidate.finding.rule
        if objection := self._not_ours(candidate):
            return objection
        if repair.hold or repair.phase == "acting":
            return wait(f"it is under repair for {repair.rule}")
        if repair.phase == "left":
            return tell(f"{repair.note}, so it is left alone")
        if action is None:
            return None
        if (health := self._view.state.rules.get(rule.name)) and health.stopped:
            return tell(
                f"this rule stopped because its repairs kept failing. Fix the cause, then run "
                f"torquewatch resume --rule {rule.name}"
            )
        if not action.is_attempt or escalating(repair):
            return None
        if repair.attempts >= rule.file.attempts:
            last = f"; {repair.note}" if repair.note else ""
            return tell(f"all {repair.attempts} attempts are used up{last}")
        # After a lift, the hold has been the back-off. Another action need not wait either.
        last_action = ACTIONS.get(repair.action)
        only_commented = (
            last_action and not last_action.is_attempt and last_action is not lift.ACTION
        )
        if repair.rounds and (last_action is action or only_commented):
            delay = candidate.back_off(repair.rounds)
            if (left := repair.acted_at + delay - self._view.steady) > 0:
                tried = repair.note or f"{action.name} was tried"
                return Objection(
                    "wait", f"{tried}; the next attempt is in {span(left)}", takes=delay
                )
        return None

    def _called_off(self, candidate: Candidate[Any]) -> Objection | None:
        """A poll reads less than the last look does, and may never see what that objects to."""
        seen = self._view.state.findings.get(candidate.finding.key)
        if not seen or seen.skips < _SKIPS_TO_TELL or candidate.vouched:
            return None
        if self._view.steady - seen.skipped_at > _TRY_AGAIN_AFTER:
            return None
        return tell(
            f"the last look called its repair off {seen.skips} times in a row: {seen.skipped_for}"
        )

    def _is_exempt(self, finding: Finding) -> bool:
        job, exempt = finding.job, self._config.exempt
        pairs = ((job.owner, exempt.users), (job.queue, exempt.queues)) if job else ()
        return any(
            name.lower() == entry.strip().lower() for name, names in pairs for entry in names
        )

    def _propose(
        self, base: Decision, candidate: Candidate[Any], repair: Repair, reason: str
    ) -> Decision:
        needed = [s for name in repair.todo if not (s := step_named(repair.action, name)).optional]
        words = [*(step.word for step in needed), *(w for step in needed for w in step.also_needs)]
        if lacking := [word for word in words if word not in self._config.allow]:
            reason += f"; not run, since allow in the config lacks {', '.join(lacking)}"
        spends = [step.word for step in needed] if ACTIONS[repair.action].uses_budget else []
        commands = preview(self._view, self._config, candidate.record, repair)
        return Decision(
            base.finding, "repair", reason, base.stuck_for, repair, commands, lacking, spends
        )

    def _when_due(self, decision: Decision, since: float | None) -> Decision:
        after, held_for = (
            decision.finding.rule.file.after,
            lasted(self._view, decision.finding, since),
        )
        # Once a person has been told, a new timestamp or an outage does not take that back.
        seen = self._view.state.findings.get(decision.finding.key)
        if decision.verdict == "tell" and seen and seen.verdict == "tell":
            return decision
        if not after or (held_for is not None and held_for >= after):
            return decision
        if held_for is None:
            reason = (
                f"the fault must last {span(after)} first; how long it has been stuck is unknown, "
                "since no daemon was watching"
            )
        else:
            reason = f"the fault must last {span(after)} first; due in {span(after - held_for)}"
        return replace(decision, verdict="wait", reason=reason, question="", takes=0)


def _why_a_person(rule: Rule) -> str:
    if rule.is_a_note:
        return _A_NOTE
    if rule.offers_more:
        offer = "deleted" if rule.file.dead_wood else "released"
        return f"a person must decide; `torquewatch repair` says whether it can be {offer}"
    return _NO_REPAIR


def _actions(rule: Rule, vouched: bool) -> list[Action[Any]]:
    """A rule's own actions. Dead wood goes on a person's word, or else after a warning."""
    if rule.offers_more and vouched:
        return [remove.ACTION if rule.file.dead_wood else release.ACTION]
    clearing = [warn.ACTION, remove.ACTION] if rule.file.delete_after else []
    return [*(ACTIONS[name] for name in rule.file.repair), *clearing]


def _in_order(decisions: list[Decision]) -> list[Decision]:
    """Moves each decision behind those that it must follow."""
    first = {d.finding.subject: d.goes_after for d in decisions if d.goes_after}
    depth: Counter[str] = Counter()
    with suppress(CycleError):  # the last look calls off a repair that is out of turn
        for subject in TopologicalSorter(first).static_order():
            depth[subject] = max((depth[other] + 1 for other in first.get(subject, ())), default=0)
    return sorted(decisions, key=lambda d: depth[d.finding.subject]) if first else decisions


def _told_in_chains(in_order: Iterable[Decision]) -> Iterator[Decision]:
    """A repair that waits for one which is left to a person would wait for ever."""
    told: set[str] = set()
    for decision in in_order:
        if decision.verdict == "wait" and (first := told.intersection(decision.goes_after)):
            reason = f"job {short_id(min(first))} has to go first, and that is left to a person"
            decision = replace(decision, verdict="tell", reason=reason, takes=None)
        if decision.verdict == "tell":
            told.add(decision.finding.subject)
        yield decision


def preview(view: ClusterView, config: Config, record: Any, repair: Repair) -> list[list[str]]:
    """The commands that the repair's remaining steps would run, as far as can be told now."""
    commands = []
    for step in [step_named(repair.action, name) for name in repair.todo]:
        if step.optional and step.word not in config.allow:
            continue
        with view.alone(repair.rule, repair.subject) if step.optional else nullcontext():
            if command := step.command(view, record, repair):
                commands.append(command)
        record, repair = step.predict(view, record, repair)
    return commands


def _is_ready_to_finish(repair: Repair) -> bool:
    """Only steps are left that are still worth running after an interruption."""
    steps = [step_named(repair.action, name) for name in repair.todo]
    return bool(steps) and all(step.survives_crash for step in steps)


def _new_repair(finding: Finding) -> Repair:
    if job := finding.job:
        return Repair(job.id, job.ctime, finding.rule.name, job.owner)
    return Repair(finding.subject, None, finding.rule.name, on_node=True)


def _objecting(base: Decision, objection: Objection) -> Decision:
    waits = objection.kind == "wait"
    return replace(
        base,
        verdict="wait" if waits else "tell",
        reason=objection.reason,
        question=objection.question,
        cause_remains=objection.cause_remains,
        takes=objection.takes if waits else None,
    )
