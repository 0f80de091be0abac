"""The daemon's state as the one line and exit status of a monitoring plugin."""

from collections.abc import Sequence
from enum import IntEnum

from torquewatch.journal.state import State
from torquewatch.outputs.status import NOT_POLLING, held_jobs, stopped_rules
from torquewatch.plan.controls import describe, pause_in_force
from torquewatch.system.text import clip, printable, span

_LONGEST_TEXT = 700  # NRPE 2 cuts its answer at 1,024 bytes, and the performance data come last
_COUNTS = ("jobs", "findings", "critical", "for_a_person", "waiting")


class Level(IntEnum):
    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def check(state: State, polling: bool) -> tuple[Level, str]:
    level, text = _judge(state, polling)
    return level, f"{line(level, text)} | {_performance_data(state, polling)}"


def line(level: Level, text: str) -> str:
    """A `|` in users' text would start the performance data."""
    safe = printable(text).replace("|", "\\x7c").encode("ascii", "backslashreplace").decode()
    return f"TORQUEWATCH {level.name}: {clip(safe, _LONGEST_TEXT)}"


def _judge(state: State, polling: bool) -> tuple[Level, str]:
    last, now = state.last_poll, state.timeline.steady
    if not polling:
        when = f"the last poll was {span(now - last.at)} ago" if last.at else "none has polled yet"
        return Level.CRITICAL, f"{NOT_POLLING}; {when}"
    stopped = [f"the rule {name} has stopped repairing" for name in stopped_rules(state)]
    unknown = [f"not known: {text}" for text in last.unknown]
    pause = pause_in_force(state, now)
    context = [*([describe(pause, now)] if pause else []), last.summary]
    troubles: Sequence[tuple[Level, Sequence[str]]] = (
        (Level.CRITICAL, last.critical),
        (Level.WARNING, [*stopped, *last.for_a_person]),
        (Level.UNKNOWN, unknown),
    )
    level = next((level for level, lines in troubles if lines), Level.OK)
    firsts = dict.fromkeys(clip(lines[0], 250) for _, lines in troubles if lines)
    return level, "; ".join([*firsts, *context])


def _performance_data(state: State, polling: bool) -> str:
    """A count that is not known is left out, so that no graph shows it as zero."""
    last = state.last_poll
    counts = {name: last.counts[name] for name in _COUNTS if polling and name in last.counts}
    values = {name: str(count) for name, count in counts.items()}
    if polling:
        values["unknown"] = str(len(last.unknown))
    values["held"] = str(len(held_jobs(state)))
    if last.at:
        values["poll_age"] = f"{max(0, state.timeline.steady - last.at):.0f}s"
    return " ".join(f"{name}={value};;;0" for name, value in values.items())
