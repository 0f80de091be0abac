"""From findings to decisions. Pure: it reads a view and changes nothing."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torquewatch.cluster.job import Job
from torquewatch.cluster.server import Rights
from torquewatch.diagnosis.arrays import lift_command
from torquewatch.diagnosis.matching import Finding
from torquewatch.diagnosis.open_findings import lasted, stuck_since
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case
from torquewatch.journal.store import BUDGET_PERIOD
from torquewatch.plan import controls
from torquewatch.plan.budget import Allowance
from torquewatch.remedy import actions, comments, guards
from torquewatch.remedy.actions import ACTIONS, CORRECT, LIFT
from torquewatch.remedy.cases import case_of
from torquewatch.remedy.situation import Objection, Situation, tell, wait
from torquewatch.remedy.spread import Spread
from torquewatch.settings.config import Config, Word
from torquewatch.system.text import span

Verdict = Literal["repair", "wait", "tell"]
VERDICTS: tuple[Verdict, ...] = ("repair", "wait", "tell")

_SKIPS_TO_TELL = 3
_TRY_AGAIN_AFTER = 3600
_OVERDUE_BY = 3600


@dataclass(frozen=True)
class Decision:
    finding: Finding
    verdict: Verdict
    reason: str
    stuck_for: float | None = None
    case: Case | None = None  # as the repair would begin it
    commands: Sequence[Sequence[str]] = ()
    not_allowed: Sequence[Word] = ()
    question: str = ""
    cause_remains: bool = False
    takes: float | None = None  # a wait's time beyond the rule's; None if it has a set end
    with_owner: bool = False  # handed over, so no longer the administrator's to decide

    @property
    def will_act(self) -> bool:
        return self.verdict == "repair" and not self.not_allowed

    @property
    def needs_a_person(self) -> bool:
        return not self.with_owner and self.verdict != "wait" and not self.will_act


class Planner:
    def __init__(self, view: ClusterView, config: Config, spread: Spread) -> None:
        self._view = view
        self._config = config
        self._spread = spread
        self._allowance = Allowance(config, view.memory.spent)
        self._controls = controls.in_force(view.memory, view.steady)

    def plan(self, findings: Iterable[Finding]) -> list[Decision]:
        """In the order to act in: users take turns, so that one user's flood starves nobody."""
        decisions = [self._alone(finding) for finding in findings]
        decisions.sort(key=lambda d: (d.case.rounds if d.case else 0, -(d.stuck_for or 0)))
        turns: Counter[str] = Counter()

        def turn(decision: Decision) -> int:
            if not decision.will_act or decision.case is None:
                return len(decisions)
            turns[decision.case.owner] += 1
            return turns[decision.case.owner]

        return [self._overdue(self._budgeted(d)) for d in sorted(decisions, key=turn)]

    def decide(self, finding: Finding, vouched: bool = False) -> Decision:
        return self._budgeted(self._unbudgeted(finding, vouched))

    def _alone(self, finding: Finding) -> Decision:
        with self._view.alone(finding.rule.name, finding.subject):
            return self._unbudgeted(finding, vouched=False)
        return Decision(finding, "tell", "torquewatch failed to work out what to do about it")

    def _overdue(self, decision: Decision) -> Decision:
        """A wait far past its time goes to a person. The repair still follows if it ends."""
        seen = self._view.memory.sightings.get(decision.finding.key)
        if decision.takes is None or not seen or not seen.waiting_since:
            return decision
        waited = self._view.steady - seen.waiting_since
        in_time = waited <= decision.finding.rule.file.after + decision.takes + _OVERDUE_BY
        if in_time or seen.cause_remains != decision.cause_remains:
            return decision
        reason = f"it has waited {span(waited)}: {decision.reason}"
        return replace(decision, verdict="tell", reason=reason)

    def _budgeted(self, decision: Decision) -> Decision:
        case = decision.case
        if not decision.will_act or case is None or case.action == LIFT:
            return decision
        shortage = self._allowance.take(case)
        if not shortage:
            return decision
        return replace(decision, verdict="wait", reason=shortage, takes=BUDGET_PERIOD)

    def _unbudgeted(self, finding: Finding, vouched: bool) -> Decision:
        view, job = self._view, finding.job
        case = case_of(view.memory, job) if job else None
        under_repair = (
            case and case.rule == finding.rule.name and (case.hold or case.phase == "acting")
        )
        since = case.stuck_since if case and under_repair else stuck_since(finding)
        base = Decision(finding, "tell", "", None if since is None else max(0, view.steady - since))
        for control in self._controls:
            if controls.ignores(control, finding):
                return replace(base, verdict="wait", reason=controls.describe(control, view.steady))
        if job is None or not (finding.rule.file.repair or under_repair or finding.outdated):
            return self._when_due(replace(base, reason="a person must decide"), since)
        case = case or Case(job.id, job.ctime, finding.rule.name, job.owner)
        situation = Situation(finding, job, case, self._config, vouched)
        if under_repair:
            decision = self._under_repair(base, situation)
        elif finding.outdated:
            by_hand = shlex.join(["qalter", "-W", "comment=", job.id])
            decision = replace(base, reason=f"to remove that comment: {by_hand}")
        else:
            decision = self._fresh(base, situation, since)
        pause = next((control for control in self._controls if control.kind == "pause"), None)
        if decision.verdict == "tell" and not pause and self._can_correct_comment(situation):
            reason = f"its comment is corrected first; {decision.reason}"
            return self._propose(
                base, CORRECT, situation, "due now" if finding.outdated else reason
            )
        if pause and decision.verdict == "repair":
            return replace(decision, verdict="wait", reason=controls.describe(pause, view.steady))
        return decision

    def _can_correct_comment(self, situation: Situation) -> bool:
        """Where it cannot, the finding goes straight to a person."""
        case, job, finding = situation.case, situation.job, situation.finding
        return (
            (finding.outdated or case.rule == finding.rule.name)
            and comments.correction(case, job, not finding.outdated) is not None
            and self._view.memory.observing
            and self._view.snapshot.rights >= Rights.OPERATOR
            and "comment" in self._config.allow
            and not self._allowance.shortage("comment", case.owner)
            and comments.may_try(case, self._view.steady)
            and not self._is_exempt(job)
            and not self._called_off(situation)
        )

    def _under_repair(self, base: Decision, situation: Situation) -> Decision:
        case, job, now = situation.case, situation.job, self._view.steady
        if case.hold is None or case.phase == "acting":
            command = shlex.join(case.intent.argv[:3]) if case.intent else f"its {case.action}"
            reason = f"the outcome of {command} is not known yet"
            return replace(base, verdict="wait", reason=reason, takes=0)
        by_hand = shlex.join(lift_command(self._view, job, case.hold.kind))
        if case.phase == "handed-over":
            command = shlex.join(actions.owners_release(self._view, job))
            reason = f"handed over to {job.owner}, who can run {command}"
            return replace(base, reason=reason, with_owner=True)
        if case.phase == "left" and not situation.vouched:
            question = f"Are you sure that nobody else wants the hold on {job.id}?"
            return replace(
                base,
                reason=f"{case.note}; if nobody else wants that hold: {by_hand}",
                question=question,
            )
        wanted = (job.state == "H" and situation.finding.rule.file.enabled) or case.failed_lifts
        if case.phase == "held" and wanted and now < case.lift_at:
            return replace(
                base,
                verdict="wait",
                reason=f"held by torquewatch; released in {span(case.lift_at - now)}",
            )
        if called_off := self._called_off(situation):
            return replace(base, reason=f"{called_off.reason}; to lift its hold: {by_hand}")
        return self._propose(base, LIFT, situation, "torquewatch's own hold is due to be lifted")

    def _fresh(self, base: Decision, situation: Situation, since: float | None) -> Decision:
        name, objection = self._choose(situation)
        objection = self._general_objection(situation, name) or objection
        objection = objection or self._called_off(situation)
        if objection is None:
            notes = ["due now"]
            if self._spread.is_site_wide(situation.finding.rule, situation.case):
                notes.append(
                    "several users' jobs fail this way, so the fault is taken to be the site's"
                )
            if name in ("release", "requeue"):
                notes.append(guards.unchecked_tie(situation))
            if ACTIONS[name].needs_proof and self._config.confirm_off and situation.job.nodes:
                notes.append("" if situation.vouched else "only if confirm_off then confirms it")
            decision = self._propose(base, name, situation, "; ".join(filter(None, notes)))
            # A person who vouches has no clock to go by, or has chosen not to wait a defer out.
            seen = self._view.memory.sightings.get(situation.finding.key)
            at_once = situation.vouched and (since is None or (seen and seen.cause_remains))
            return decision if at_once else self._when_due(decision, since)
        reason = objection.reason
        if "untie" in situation.finding.rule.file.repair and (
            unchecked := guards.unchecked_tie(situation)
        ):
            reason = f"{reason}; {unchecked}"
        decision = replace(
            base, reason=reason, question=objection.question, cause_remains=objection.cause_remains
        )
        if objection.kind == "wait":
            return replace(decision, verdict="wait", takes=objection.takes)
        return decision if objection.question and since is None else self._when_due(decision, since)

    def _choose(self, situation: Situation) -> tuple[str, Objection | None]:
        """The first action of the ladder that has something to do."""
        file, case = situation.finding.rule.file, situation.case
        ladder: Sequence[str] = file.repair
        free = self._spread.is_site_wide(situation.finding.rule, case)
        last = case.attempts + 1 >= file.attempts and not free
        if last and file.last_attempt != "same":
            # A job that must not be deleted is still taken out of the scheduler's way.
            refused = file.last_attempt == "delete" and guards.against_delete(situation)
            ladder = ["hand-over" if refused else file.last_attempt]
        reasons = []
        for name in ladder:
            if name in case.without_effect:
                reasons.append(f"could not remove it: {name} was accepted and had no effect")
                continue
            missing = [s for s in ACTIONS[name].needs if s in self._view.snapshot.unknown]
            if missing and (name != "delete" or "[]" in case.job):
                return name, wait(f"{missing[0]} could not be read")
            objection = ACTIONS[name].guard(situation)
            if objection is None or objection.kind != "skip":
                return name, objection
            reasons.append(objection.reason)
        return "", tell(next(filter(None, reversed(reasons)), "a person must decide"))

    def _general_objection(self, situation: Situation, name: str) -> Objection | None:
        view, job, case, rule = self._view, situation.job, situation.case, situation.finding.rule
        if self._is_exempt(job):
            return tell("the config exempts its user or queue")
        if view.snapshot.rights < Rights.OPERATOR:
            return tell("what to do cannot be decided without an operator's rights")
        if case.hold or case.phase == "acting":
            return wait(f"it is under repair for {case.rule}")
        if case.phase == "left":
            return tell(f"{case.note}, so it is left alone")
        if not name:
            return None
        if (state := view.memory.rules.get(rule.name)) and state.stopped:
            return tell(f"the rule stopped after failures: torquewatch resume --rule {rule.name}")
        if not ACTIONS[name].is_attempt or actions.escalating(case):
            return None
        if case.attempts >= rule.file.attempts:
            return tell(
                f"all {case.attempts} attempts are used up"
                + (f"; {case.note}" if case.note else "")
            )
        if case.action in (name, "comment", CORRECT) and case.rounds:
            left = case.acted_at + actions.back_off(situation, case.rounds) - view.steady
            if left > 0:
                tried = case.note or f"{name} was tried"
                reason = f"{tried}; the next attempt is in {span(left)}"
                return Objection("wait", reason, takes=actions.back_off(situation, case.rounds))
        return None

    def _called_off(self, situation: Situation) -> Objection | None:
        """A poll reads less than the last look does, and may never see what that objects to."""
        seen = self._view.memory.sightings.get(situation.finding.key)
        if not seen or seen.skips < _SKIPS_TO_TELL or situation.vouched:
            return None
        if self._view.steady - seen.skipped_at > _TRY_AGAIN_AFTER:
            return None
        return tell(f"its repair was called off {seen.skips} times in a row: {seen.skipped_for}")

    def _is_exempt(self, job: Job) -> bool:
        exempt = self._config.exempt
        pairs = ((job.owner, exempt.users), (job.queue, exempt.queues))
        return any(
            name.lower() == entry.strip().lower() for name, names in pairs for entry in names
        )

    def _propose(self, base: Decision, name: str, situation: Situation, reason: str) -> Decision:
        case = actions.begin(name, situation, self._spread)
        lacking = [word for word in actions.required_words(case) if word not in self._config.allow]
        if lacking:
            reason += f"; not done, since allow lacks {', '.join(lacking)}"
        commands = actions.preview(situation, case)
        return Decision(base.finding, "repair", reason, base.stuck_for, case, commands, lacking)

    def _when_due(self, decision: Decision, since: float | None) -> Decision:
        after, held_for = decision.finding.rule.file.after, lasted(decision.finding, since)
        if not after or (held_for is not None and held_for >= after):
            return decision
        if held_for is None:
            reason = f"it must last {span(after)}, and one look gives nothing to count from"
        else:
            reason = f"it must last {span(after)}; due in {span(after - held_for)}"
        return replace(decision, verdict="wait", reason=reason, question="", takes=0)
