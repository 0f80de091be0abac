"""Journal events as lines of text, in full or in the short form."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from torquewatch.journal.state import Event
from torquewatch.system.text import local_time, printable

_STATE_FIELDS = ("state", "substate", "holds", "exec_host", "start_count", "neednodes", "comment")

# In the short form, an event of the second kind goes on the line of one of the first kind.
_JOINED = {("found", "wait"), ("proof", "proof"), ("decided", "ran")}
_JOINED_WITHIN = 50  # seconds; the line shows only the time of its first event


def event_line(event: Event) -> str:
    about = " ".join(filter(None, (event.subject, event.rule and f"[{event.rule}]")))
    return printable(f"{about} {event.kind}: {event.text}".lstrip())


def short_lines(events: Sequence[Event]) -> list[str]:
    """Returns the lines of the short form, without times."""
    return [event_line(event) for event in shortened(events)]


def shortened(events: Sequence[Event]) -> list[Event]:
    """Joins the events that tell one thing, such as a decision and the commands that it ran.

    Every command stays, word for word. One that failed, or whose effect was not seen at once,
    keeps all of its events.
    """
    short: list[Event] = []
    latest: dict[tuple[str, str], int] = {}  # by subject and rule, an index into `short`
    for event in _with_commands_joined(events):
        about = event.subject, event.rule
        line = short[latest[about]] if about in latest else None
        if line and (line.kind, event.kind) in _JOINED and 0 <= event.at - line.at < _JOINED_WITHIN:
            short[latest[about]] = replace(line, text=f"{line.text}; {event.kind}: {event.text}")
        else:
            latest[about] = len(short)
            short.append(event)
    return short


def _with_commands_joined(events: Sequence[Event]) -> Iterator[Event]:
    """Yields one `ran` event in place of the three events of a command that worked."""
    position = 0
    while position < len(events):
        worked = _is_command_that_worked(events[position : position + 3])
        yield replace(events[position], kind="ran") if worked else events[position]
        position += 3 if worked else 1


def _is_command_that_worked(events: Sequence[Event]) -> bool:
    return (
        [event.kind for event in events] == ["intent", "command", "result"]
        and len({event.subject for event in events}) == 1
        and events[1].detail.get("status") == 0
        and events[2].detail.get("outcome") == "worked"
    )


def story(event: Event, in_full: bool) -> Iterator[str]:
    """Yields the event's line with its time, and `in_full` the evidence and the job's state."""
    yield f"{local_time(event.at)}  {event_line(event)}"
    for label in ("evidence", "before", "after") if in_full else ():
        if label in event.detail:
            yield printable(f"{'':21}  {label}: {_facts(event.detail[label], label)}")


def _facts(values: Mapping[str, Any] | None, label: str) -> str:
    if values is None:
        return "the job is gone"
    names = values if label == "evidence" else _STATE_FIELDS
    return ", ".join(
        f"{name}={values[name]}" for name in names if values.get(name) not in (None, "", [])
    )
