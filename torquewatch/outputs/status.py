"""The daemon's state as text and as JSON, for `status`."""

from typing import Any

from torquewatch.journal.state import Memory
from torquewatch.plan.budget import Allowance
from torquewatch.plan.controls import describe, in_force, pause_in_force
from torquewatch.settings.config import WORDS, Config
from torquewatch.system.text import counted, iso_time, printable, span


def as_json(settings: Config, memory: Memory) -> dict[str, Any]:
    now, last, polling = memory.timeline.steady, memory.last_poll, memory.is_watched
    allowance = Allowance(settings, memory.spent)
    return {
        "polling": polling,
        "last_poll": iso_time(last.at - memory.timeline.offset) if last.at else None,
        "summary": last.summary,
        "unknown": last.unknown,
        "allow": _allowed(settings, memory),
        "budgets_left": {word: allowance.left(word) for word in WORDS},
        "paused": pause_in_force(memory, now) is not None,
        "controls": _controls(memory),
        "stopped_rules": _stopped_rules(memory),
        "holding": _held_jobs(memory),
        "for_a_person": last.for_a_person,
    }


def as_text(settings: Config, memory: Memory) -> list[str]:
    now, last, polling = memory.timeline.steady, memory.last_poll, memory.is_watched
    allowance = Allowance(settings, memory.spent)
    allowed, holding = _allowed(settings, memory), _held_jobs(memory)
    overdue = "" if polling else "; no daemon is polling, or it cannot write its journal"
    unloaded = (
        ["the config file now says otherwise: reload the daemon"]
        if set(allowed) != set(settings.allow)
        else []
    )
    sees_all = polling and not last.unknown
    sections = {
        "last poll": [
            f"{span(now - last.at)} ago: {last.summary}{overdue}" if last.at else "none yet"
        ],
        "not known": last.unknown,
        "allowed": [", ".join(allowed) or "nothing: a dry run", *unloaded],
        "budgets": [
            ", ".join(f"{w} {allowance.left(w)}/{settings.budget(w)}" for w in WORDS)
            + " left this hour"
        ],
        "controls": _controls(memory) or ["not paused, nothing ignored"],
        "stopped": [f"{name}: torquewatch resume --rule {name}" for name in _stopped_rules(memory)],
        "holding": [f"{counted(len(holding), 'job')}, to be released later"] if holding else [],
        "for a person": last.for_a_person or ["nothing" if sees_all else "nothing that is known"],
    }
    return [
        f"{'' if number else label:<13} {printable(line)}"
        for label, lines in sections.items()
        for number, line in enumerate(lines)
    ]


def _allowed(settings: Config, memory: Memory) -> list[str]:
    """Returns what the running daemon may do. The config file may have changed since it started."""
    return list(memory.last_poll.allow if memory.is_watched else settings.allow)


def _controls(memory: Memory) -> list[str]:
    now = memory.timeline.steady
    return [describe(control, now) for control in in_force(memory, now)]


def _stopped_rules(memory: Memory) -> list[str]:
    return sorted(name for name, state in memory.rules.items() if state.stopped)


def _held_jobs(memory: Memory) -> list[str]:
    return sorted(case.job for case in memory.cases.values() if case.phase == "held")
