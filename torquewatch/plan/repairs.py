"""A repair's states and transitions. Nothing else changes a repair's phase.

Each transition is a function that returns a `Change`, and `apply` puts changes into the state.
docs/architecture.md draws `TRANSITIONS`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from torquewatch.diagnosis.findings import CLUSTER
from torquewatch.journal.state import Event, Intent, OwnHold, Phase, Repair, RuleState, State

PHASES: Mapping[Phase, str] = {
    "idle": "Nothing is under way. The attempts so far are remembered",
    "acting": "An action's commands are running, or their effect is not known yet",
    "held": "The job is under torquewatch's hold, which torquewatch will lift",
    "following": "The job was set free, and counts as repaired once it can run",
    "handed-over": "The job is under a user hold, which its owner can lift",
    "left": "A person has stepped in, or torquewatch is unsure, so a person decides",
}
TRANSITIONS: Mapping[tuple[Phase, Phase], str] = {
    ("idle", "acting"): "an action is due",
    ("idle", "left"): "a hold turns up that may be ours",
    ("acting", "idle"): "done, or had no effect",
    ("acting", "held"): "held and commented",
    ("acting", "following"): "lifted or released",
    ("acting", "handed-over"): "last attempt",
    ("acting", "left"): "changed meanwhile",
    ("held", "acting"): "the hold is due",
    ("held", "left"): "a person held or changed it",
    ("following", "idle"): "it can run, or is held again",
    ("following", "acting"): "it is stuck again",
    ("following", "left"): "a late qhold lands",
    ("handed-over", "idle"): "its owner releases it",
    ("left", "acting"): "a person vouches, or the comment is corrected",
}
FAILURES_TO_STOP = 5


@dataclass(frozen=True)
class Change:
    repair: Repair
    event: str = ""  # the kind of event to record
    text: str = ""
    detail: Mapping[str, Any] = field(default_factory=dict)
    shows_rule: Literal["", "works", "fails"] = ""
    ends: bool = False  # the subject has gone, and the repair is forgotten


def _move(repair: Repair, phase: Phase, **fields: Any) -> Repair:
    if phase != repair.phase and (repair.phase, phase) not in TRANSITIONS:
        raise ValueError(f"a repair cannot go from {repair.phase} to {phase}")
    return replace(repair, phase=phase, **fields)


def start(repair: Repair, action: str, steps: Iterable[str], **fields: Any) -> Repair:
    was_left = repair.phase == "left"
    return _move(repair, "acting", action=action, todo=tuple(steps), was_left=was_left, **fields)


def next_step(repair: Repair, intent: Intent | None = None) -> Repair:
    """Takes the first step off the list. With no intent, the step is left out."""
    return replace(repair, todo=repair.todo[1:], intent=intent)


def with_intent(repair: Repair, intent: Intent | None) -> Repair:
    """Notes how the command ended, or with None that its effect is now known."""
    return replace(repair, intent=intent)


def with_steps(repair: Repair, steps: Iterable[str]) -> Repair:
    return replace(repair, todo=tuple(steps))


def with_hold(repair: Repair, hold: OwnHold | None, **fields: Any) -> Repair:
    return replace(repair, hold=hold, **fields)


def with_warning(repair: Repair, at: float) -> Repair:
    return replace(repair, warned_at=at)


def withdraw_warning(repair: Repair) -> Change:
    return Change(replace(repair, warned_at=0, warned_of=""))


def rest(repair: Repair, **fields: Any) -> Change:
    """Ends the action with nothing to follow up."""
    return Change(_move(repair, "idle", todo=(), **fields))


def back_to_before(repair: Repair, counts: bool = False, **fields: Any) -> Change:
    """Ends an action that only wrote a comment, or failed to."""
    moved = _move(repair, "left" if repair.was_left else "idle", todo=(), **fields)
    return Change(moved, shows_rule="fails" if counts else "")


def keep_held(repair: Repair, lift_at: float) -> Change:
    return Change(_move(repair, "held", todo=(), lift_at=lift_at), shows_rule="works")


def hand_over(repair: Repair) -> Change:
    moved = _move(repair, "handed-over", todo=())
    return Change(moved, "handed-over", repair.comment, shows_rule="works")


def taken_back_by_owner(repair: Repair) -> Change:
    return Change(_move(repair, "idle", hold=None), "closed", "its owner has released it")


def follow(repair: Repair) -> Change:
    return Change(_move(repair, "following", todo=()))


def succeed(repair: Repair, text: str, now: float) -> Change:
    moved = _move(repair, "idle", todo=(), stuck_since=0)
    return Change(moved, "repaired", text, {"seconds": round(now - repair.stuck_since)}, "works")


def fail(repair: Repair, note: str, lift_at: float, counts: bool, **fields: Any) -> Change:
    """Ends an action whose command had no effect. A hold of ours is lifted at `lift_at`."""
    phase: Phase = "held" if repair.hold else "idle"
    moved = _move(repair, phase, todo=(), note=note, lift_at=lift_at, **fields)
    return Change(moved, shows_rule="fails" if counts else "")


def relapse(repair: Repair, note: str) -> Change:
    return Change(_move(repair, "idle", note=note), "failed", note, shows_rule="fails")


def leave(repair: Repair, why: str, **fields: Any) -> Change:
    return Change(_move(repair, "left", todo=(), intent=None, note=why, **fields), "left", why)


def end(repair: Repair, has_run: bool, now: float) -> Change:
    """Forgets the repair of a job that has left the queue."""
    if repair.phase == "following" and has_run:
        done = succeed(repair, "it has run", now)
        return Change(done.repair, done.event, done.text, done.detail, "works", ends=True)
    event = "" if repair.phase == "idle" else "closed"
    return Change(repair, event, "the job has left the queue", ends=True)


def lost(repair: Repair, text: str) -> Change:
    """Forgets the repair of a job that has left the queue when it should not have."""
    owners = [{"job": repair.subject, "owner": repair.owner, "text": text}]
    return Change(repair, "failed", text, {"owners": owners}, ends=True)


def apply(state: State, changes: Iterable[Change], now: float) -> tuple[State, list[Event]]:
    """The state after these changes, and their events. A rule whose repairs keep failing stops."""
    if not (changes := list(changes)):
        return state, []
    repairs, rules, events = dict(state.repairs), dict(state.rules), []
    for change in changes:
        repair = repairs[change.repair.subject] = change.repair
        if change.ends:
            del repairs[repair.subject]
        if change.event:
            detail = {"action": repair.action, **change.detail}
            events.append(
                Event(now, change.event, repair.rule, repair.subject, change.text, detail)
            )
        health = rules.get(repair.rule, RuleState())
        if change.shows_rule == "works" and not health.stopped:
            rules.pop(repair.rule, None)
        elif change.shows_rule == "fails" and not health.stopped:
            failed = tuple(dict.fromkeys((*health.failed_jobs, repair.subject)))
            rules[repair.rule] = RuleState(failed, stopped=len(failed) >= FAILURES_TO_STOP)
            if len(failed) >= FAILURES_TO_STOP:
                text = f"the repairs of {len(failed)} jobs in a row failed: {', '.join(failed)}"
                events.append(Event(now, "rule-stopped", repair.rule, CLUSTER, text))
    return replace(state, repairs=repairs, rules=rules), events
