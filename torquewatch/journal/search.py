"""Finding entries for `history`. The queries need nothing newer than SQLite 3.16."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import msgspec

from torquewatch.cluster.ids import is_job_id, short_id
from torquewatch.cluster.node import is_same_node
from torquewatch.cluster.selection import Selection
from torquewatch.journal.about import Detail, pieced_together
from torquewatch.journal.state import Event
from torquewatch.journal.store import Journal, array_keys, as_events

T = TypeVar("T")

_DETAIL = msgspec.json.Decoder(Detail)
_MOST_VALUES = 500  # in one query; SQLite before 3.32 takes 999


def search(
    journal: Journal, subject: str | None, selection: Selection, since: float, most: int
) -> list[Event]:
    """The newest `most` entries that match, oldest first."""
    rules = [name.lower() for name in selection.rules]
    query = "SELECT at, kind, rule, subject, text, detail FROM events WHERE at >= ?"
    query += f" AND rule IN ({marks(rules)})" if rules else ""
    with journal.reading() as database:
        keys = _named(database, subject) if subject else None
        if whose := replace(selection, rules=()):
            selected = _selected(database, whose)
            keys = selected if keys is None else keys & selected
        rows: Iterable[tuple[float, str, str, str, str, str]]
        if keys is None:
            rows = database.execute(f"{query} ORDER BY id DESC", [since, *rules])
        else:
            rows = (
                row
                for ids in batches(_entries_of(database, keys))
                for row in database.execute(
                    f"{query} AND id IN ({marks(ids)}) ORDER BY id DESC", [since, *rules, *ids]
                )
            )
        return [*as_events(islice(rows, most))][::-1]


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + _MOST_VALUES] for start in range(0, len(values), _MOST_VALUES))


def _entries_of(database: sqlite3.Connection, keys: set[str]) -> list[int]:
    """Their ids, the newest first."""
    query = "SELECT id FROM events WHERE lookup IN ({})"
    found = (database.execute(query.format(marks(batch)), batch) for batch in batches([*keys]))
    return sorted((number for rows in found for (number,) in rows), reverse=True)


def _named(database: sqlite3.Connection, subject: str) -> set[str]:
    """The `lookup` keys of a job, of an array and its members, or of a node in each spelling."""
    if "[]" in subject:
        query = "SELECT DISTINCT lookup FROM events WHERE lookup >= ? AND lookup < ?"
        return {key for (key,) in database.execute(query, array_keys(subject))}
    if is_job_id(subject):
        return {short_id(subject)}
    return {key for key in _alike(database, subject) if is_same_node(subject, key)}


def _alike(database: sqlite3.Connection, name: str) -> list[str]:
    """The keys with the same first letter, in either case. The index finds them at once."""
    query = "SELECT DISTINCT lookup FROM events WHERE lookup >= ? AND lookup < ?"
    firsts = {name[0].lower(), name[0].upper()}
    return [key for c in firsts for (key,) in database.execute(query, [c, f"{c}\U0010ffff"])]


def _selected(database: sqlite3.Connection, selection: Selection) -> set[str]:
    """The keys of the jobs and nodes that are known to be in the selection."""
    names = [*selection.users, *selection.queues, *(n.partition(".")[0] for n in selection.nodes)]
    # LIKE only saves decoding the other entries, so it may match too much.
    query = "SELECT lookup, detail FROM events WHERE kind IN ('found', 'intent') AND ({})"
    query = query.format(" OR ".join(["detail LIKE ?"] * len(names)))
    keys = set()
    for key, text in database.execute(query, [f"%{name}%" for name in names]):
        detail = _DETAIL.decode(text)
        about = pieced_together(detail.evidence, detail.before) if detail.cores is None else detail
        if selection.covers("", about.owner, about.queue, (*about.nodes, about.cause)):
            keys.add(key)
    if not (selection.users or selection.queues):
        keys.update(key for node in selection.nodes for key in _named(database, node))
    return keys
