"""Journal events as lines of text."""

from collections.abc import Iterator, Mapping
from typing import Any

from torquewatch.journal.store import Event
from torquewatch.system.text import local_time, printable

_STATE_FIELDS = ("state", "substate", "holds", "exec_host", "start_count", "neednodes", "comment")


def event_line(event: Event) -> str:
    about = " ".join(filter(None, (event.subject, event.rule and f"[{event.rule}]")))
    return printable(f"{about} {event.kind}: {event.text}".lstrip())


def story(event: Event, in_full: bool) -> Iterator[str]:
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
