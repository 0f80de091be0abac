"""The closed set of actions that a rule's ladder can name."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.diagnosis.arrays import lift_command
from torquewatch.diagnosis.open_findings import stuck_since
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case, OwnHold
from torquewatch.plan.budget import one_users_share
from torquewatch.remedy import comments, guards
from torquewatch.remedy.comments import comment_text
from torquewatch.remedy.situation import Objection, Situation
from torquewatch.remedy.spread import Spread
from torquewatch.remedy.steps import STEPS
from torquewatch.settings.config import Word
from torquewatch.system.text import span

# No rule names these two. They follow from what torquewatch itself has done.
LIFT, CORRECT = "lift", "correct-comment"


@dataclass(frozen=True)
class Action:
    steps: tuple[str, ...]
    guard: Callable[[Situation], Objection | None]
    needs: tuple[str, ...] = ()  # sources that its guard reads
    needs_proof: bool = False
    is_attempt: bool = True
    escalates: bool = False  # if it is accepted and has no effect, the ladder goes on

    @property
    def main_step(self) -> str:
        return next(step for step in self.steps if not STEPS[step].optional)


ACTIONS: dict[str, Action] = {
    "comment": Action(("comment",), guards.against_comment, is_attempt=False),
    "hold": Action(("hold", "mark"), guards.against_hold),
    "hand-over": Action(("user-hold", "mark"), guards.against_hand_over),
    "untie": Action(("untie",), guards.against_untie, ("nodes", "queues", "scheduler")),
    "release": Action(("release",), guards.against_release, ("nodes", "queues", "scheduler")),
    "requeue": Action(("requeue", "untie-after"), guards.against_requeue, ("nodes",), True),
    "delete": Action(("delete",), guards.against_delete, ("queues",), escalates=True),
    "purge": Action(("purge",), guards.against_purge, ("nodes", "queues"), True, escalates=True),
    LIFT: Action(("unmark", "lift", "retry-now"), lambda situation: None, is_attempt=False),
    CORRECT: Action(("correct",), lambda situation: None, is_attempt=False),
}


def begin(name: str, situation: Situation, spread: Spread) -> Case:
    """The job's case as this action starts. A site-wide fault uses no attempt up."""
    action, case, finding = ACTIONS[name], situation.case, situation.finding
    file, now = finding.rule.file, situation.view.steady
    steps, cause, outlook = action.steps, finding.cause_for_comment, ""
    counted = action.is_attempt and not escalating(case)
    lift_at, earlier = now, case.stuck_since if case.rule == finding.rule.name else 0
    if name == "hold":
        an_hour = min(one_users_share(situation.config, word) for word in ("hold", "comment"))
        shortest = spread.shortest_hold(finding.rule.name, case.owner, an_hour)
        delay = max(back_off(situation, case.rounds + 1), shortest)
        lift_at, outlook = now + delay, f"{comments.HELD}{span(delay)} before it is tried again"
    elif name == "hand-over":
        command = " ".join(
            [*owners_release(situation.view, situation.job)[:-1], short_id(case.job)]
        )
        outlook = f"{comments.HANDED_OVER}mend that and run {command} or delete the job"
    elif name == "requeue" and guards.leaves_processes(situation):
        steps = ("requeue", "hold", "mark", "untie-after")
        lift_at = now + file.hold_after_requeue
        outlook = f"{comments.HELD}{span(file.hold_after_requeue)} while its other nodes clean up"
    elif name == LIFT:
        return replace(
            case,
            phase="acting",
            action=name,
            todo=steps,
            comment=comment_text(case.rule, case.summary, "Released to be tried again"),
            vouched=situation.vouched,
        )
    elif name == CORRECT:
        wanted = comments.correction(case, situation.job, not finding.outdated)
        return replace(
            case,
            phase="acting",
            was_left=case.phase == "left",
            action=name,
            todo=steps,
            comment=wanted or "",
        )
    return replace(
        case,
        rule=finding.rule.name,
        summary=cause,
        stuck_since=earlier or stuck_since(finding) or now,
        phase="acting",
        attempts=case.attempts + (counted and not spread.is_site_wide(finding.rule, case)),
        rounds=case.rounds + counted,
        acted_at=now if action.is_attempt else case.acted_at,
        action=name,
        todo=steps,
        comment=comment_text(finding.rule.name, cause, outlook),
        retries_stage_in=situation.job.substate == STAGE_IN_FAILED,
        lift_at=lift_at,
        failed_lifts=0,
        note="" if action.is_attempt else case.note,
    )


def escalating(case: Case) -> bool:
    """Its last command was accepted and did nothing, so the next is part of the same attempt."""
    return case.action in case.without_effect


def owners_release(view: ClusterView, job: Job) -> list[str]:
    """What an owner types to lift a user hold."""
    command = lift_command(view, job, "u")
    return ["qrls", job.id] if command[0] == "qrls" else command


def back_off(situation: Situation, rounds: int) -> float:
    delays = situation.finding.rule.file.retry_after
    return delays[min(rounds, len(delays)) - 1]


def required_words(case: Case) -> list[Word]:
    """A job is held only if that hold could be lifted again."""
    words = [STEPS[step].word for step in case.todo if not STEPS[step].optional]
    return [*words, "release"] if "hold" in words else words


def preview(situation: Situation, case: Case) -> list[list[str]]:
    """The commands that the case's steps would run, as far as can be told beforehand."""
    view, job, commands = situation.view, situation.job, []
    for name in case.todo:
        step = STEPS[name]
        if step.optional and step.word not in situation.config.allow:
            continue
        if command := step.command(view, job, case):
            commands.append(command)
        if name == "requeue":
            job = replace(job, state="Q")
        elif step.word == "hold":
            case = replace(case, hold=OwnHold("", "", None))
        elif name == "lift":
            job = replace(job, state="W" if (job.execution_time or 0) > view.now else "Q")
    return commands
