"""The daemon's state as text and as JSON, for `status`."""

from typing import Any

from torquewatch.journal.state import State
from torquewatch.plan.budget import Allowance
from torquewatch.plan.controls import describe, in_force, pause_in_force
from torquewatch.settings.config import WORDS, Config
from torquewatch.system.text import counted, iso_time, printable, span

NOT_POLLING = "no daemon is polling, or it cannot write its journal"


def as_json(settings: Config, state: State, polling: bool) -> dict[str, Any]:
    now, last = state.timeline.steady, state.last_poll
    allowance = Allowance(settings, state.spent)
    return {
        "polling": polling,
        "last_poll": iso_time(state.wall(last.at)) if last.at else None,
        "summary": last.summary,
        "unknown": last.unknown,
        "allow": _allowed(settings, state, polling),
        "budgets_left": {word: allowance.left(word) for word in WORDS},
        "paused": pause_in_force(state, now) is not None,
        "controls": _controls(state),
        "stopped_rules": stopped_rules(state),
        "holding": held_jobs(state),
        "critical": last.critical,
        "waiting": last.waiting,
        "for_a_person": last.for_a_person,
    }


def as_text(settings: Config, state: State, polling: bool) -> list[str]:
    now, last = state.timeline.steady, state.last_poll
    allowance = Allowance(settings, state.spent)
    allowed, holding = _allowed(settings, state, polling), held_jobs(state)
    overdue = "" if polling else f"; {NOT_POLLING}"
    unloaded = (
        ["allow has changed in the config file; reload the daemon to apply it"]
        if set(allowed) != set(settings.allow)
        else []
    )
    sees_all = polling and not last.unknown
    sections = {
        "last poll": [
            f"{span(now - last.at)} ago: {last.summary}{overdue}" if last.at else "none yet"
        ],
        "critical": last.critical,
        "not known": last.unknown,
        "allowed": [", ".join(allowed) or "nothing: a dry run", *unloaded],
        "budgets": [
            ", ".join(f"{w} {allowance.left(w)}/{settings.budget(w)}" for w in WORDS)
            + " left this hour"
        ],
        "controls": _controls(state) or ["not paused, nothing ignored"],
        "stopped": [f"{name}: torquewatch resume --rule {name}" for name in stopped_rules(state)],
        "holding": [f"{counted(len(holding), 'job')}, to be released later"] if holding else [],
        "waiting": last.waiting,
        "for a person": last.for_a_person or ["nothing" if sees_all else "nothing that is known"],
    }
    return [
        f"{'' if number else label:<13} {printable(line)}"
        for label, lines in sections.items()
        for number, line in enumerate(lines)
    ]


def _allowed(settings: Config, state: State, polling: bool) -> list[str]:
    """Returns what the running daemon may do. The config file may have changed since it started."""
    return list(state.last_poll.allow if polling else settings.allow)


def _controls(state: State) -> list[str]:
    now = state.timeline.steady
    return [describe(control, now) for control in in_force(state, now)]


def stopped_rules(state: State) -> list[str]:
    return sorted(name for name, state in state.rules.items() if state.stopped)


def held_jobs(state: State) -> list[str]:
    return sorted(subject for subject, repair in state.repairs.items() if repair.phase == "held")
