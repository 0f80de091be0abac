"""The journal: a history of events, the current State, and what the budgets have spent."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id, short_id
from torquewatch.journal.layout import CONTROLS, PLACES, WARNED_BY_MAIL, Place, decode
from torquewatch.journal.outbox import Outbox
from torquewatch.journal.ownership import open_private, ownership_advice
from torquewatch.journal.state import BUDGET_PERIOD, Event, Observations, State
from torquewatch.system.clock import Clock
from torquewatch.system.errors import JournalError

FORMAT = 1
FILE_NAME = "journal.sqlite"
MOST_EVENTS = 1_000_000
MOST_BYTES = 512 * 2**20

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL,
    rule TEXT NOT NULL, subject TEXT NOT NULL, text TEXT NOT NULL, detail TEXT NOT NULL,
    lookup TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_subject ON events (lookup, id);
CREATE TABLE IF NOT EXISTS memory (
    kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS spent (at REAL NOT NULL, word TEXT NOT NULL, owner TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    def __init__(self, folder: Path, clock: Clock, writable: bool = True) -> None:
        self.path = folder / FILE_NAME
        self._clock = clock
        self._writable = writable
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._stored: dict[Place, Mapping[str, Any]] = {}
        # What shows that a later write goes to the journal that the state came from.
        self._loaded_inode: int | None = None
        self._newest_event: tuple[int, float] | None = None

    @property
    def was_created(self) -> bool:
        """Also true if the folder is closed to this user, so that using it says so."""
        try:
            return self.path.stat().st_size > 0
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def load(self) -> State:
        with self._transaction() as database:
            observations = Observations(**self._fields(database, Observations))
            state = State(**self._fields(database, State), observations=observations)
            self._loaded_inode, self._newest_event = self._inode, _newest_event(database)
            timeline = state.timeline.advanced(self._clock)
            query = "SELECT word, owner FROM spent WHERE at > ?"
            spent = Counter(database.execute(query, [timeline.steady - BUDGET_PERIOD]))
            mailed = self._read(database, WARNED_BY_MAIL)
        return replace(state, timeline=timeline, spent=spent, warned_by_mail=mailed)

    def load_outbox(self) -> Outbox:
        with self._transaction_since_load() as database:
            return Outbox(**self._fields(database, Outbox))

    def with_current_controls(self, state: State) -> State:
        """Reads pauses and ignores again, since they count even from the middle of a poll."""
        with self._transaction_since_load() as database:
            return replace(state, controls=self._read(database, CONTROLS))

    def save(
        self, state: State, events: Sequence[Event] = (), spend: tuple[str, str] | None = None
    ) -> None:
        """Writes the state, the events and one spent command in one transaction."""
        at = state.timeline.advanced(self._clock).steady if spend else 0
        self._write((state, state.observations), events, [(at, *spend)] if spend else [])

    def save_outbox(self, outbox: Outbox) -> None:
        self._write((outbox,), (), [])

    def _fields(self, database: sqlite3.Connection, record: type) -> dict[str, Any]:
        found = ((p, self._read(database, p)) for p in PLACES if p.record is record)
        return {p.field: entries[""] if p.single else entries for p, entries in found if entries}

    def _read(self, database: sqlite3.Connection, place: Place) -> Mapping[str, Any]:
        query = "SELECT key, value FROM memory WHERE kind = ? AND key GLOB ?"
        self._stored[place] = decode(place, database.execute(query, [place.kind, f"{place.key}*"]))
        return self._stored[place]

    def _write(
        self,
        records: Sequence[object],
        events: Sequence[Event],
        spent: list[tuple[float, str, str]],
    ) -> None:
        """Writes only what differs from the last load or save, so that it cannot undo what
        another process has set meanwhile."""
        now = {p: p.entries(r) for r in records for p in PLACES if type(r) is p.record}
        changed = {
            place: new
            for place, new in now.items()
            if new is not (old := self._stored.get(place, {})) and new != old
        }
        with self._transaction_since_load("IMMEDIATE") as database:
            for place, new in changed.items():
                old = self._stored.get(place, {})
                database.executemany(
                    "DELETE FROM memory WHERE kind = ? AND key = ?",
                    ((place.kind, place.key + key) for key in old.keys() - new.keys()),
                )
                database.executemany(
                    "INSERT OR REPLACE INTO memory VALUES (?, ?, ?)",
                    (
                        (place.kind, place.key + key, _json(value))
                        for key, value in new.items()
                        if old.get(key) is not value and old.get(key) != value
                    ),
                )
            database.executemany(
                "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (
                    (
                        e.at,
                        e.kind,
                        e.rule,
                        e.subject,
                        e.text,
                        _json(e.detail),
                        lookup_key(e.subject),
                    )
                    for e in events
                ),
            )
            database.executemany("INSERT INTO spent VALUES (?, ?, ?)", spent)
            newest = _newest_event(database)
        self._newest_event = newest
        self._stored |= now

    def prune(self, state: State) -> None:
        """Drops the oldest events. SQLite reuses their pages, so the file stops growing."""
        with self._transaction("IMMEDIATE") as database:
            database.execute(
                "DELETE FROM spent WHERE at <= ?", [state.timeline.steady - BUDGET_PERIOD]
            )
            oldest, newest, size = database.execute(
                "SELECT (SELECT min(id) FROM events), (SELECT max(id) FROM events),"
                " (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            if newest:
                keep = MOST_EVENTS if size <= MOST_BYTES else (newest - oldest) * 9 // 10
                database.execute("DELETE FROM events WHERE id <= ?", [newest - keep])

    def events(self, subject: str | None, most: int) -> list[Event]:
        """The newest `most`, oldest first. An array's parent stands for its members too."""
        where, values = "", []
        if subject is not None and "[]" in subject:
            where, values = "WHERE lookup >= ? AND lookup < ?", array_keys(subject)
        elif subject is not None:
            where, values = "WHERE lookup = ?", [lookup_key(subject)]
        query = f"SELECT at, kind, rule, subject, text, detail FROM events {where} ORDER BY id DESC"
        with self._transaction() as database:
            rows = database.execute(f"{query} LIMIT ?", [*values, most]).fetchall()
            return list(as_events(reversed(rows)))

    def events_after(self, number: int, most: int) -> dict[int, Event]:
        """The first `most` events that follow the event with this number, by their numbers."""
        query = "SELECT id, at, kind, rule, subject, text, detail FROM events WHERE id > ?"
        with self._transaction() as database:
            rows = database.execute(f"{query} ORDER BY id LIMIT ?", [number, most]).fetchall()
            return dict(zip((r[0] for r in rows), as_events(r[1:] for r in rows), strict=True))

    def last_event_number(self) -> int:
        with self._transaction() as database:
            return (_newest_event(database) or (0, 0))[0]

    def count_events(self, since: float) -> Counter[tuple[str, str]]:
        """By kind and rule."""
        with self._transaction() as database:
            query = "SELECT kind, rule, count(*) FROM events WHERE at > ? GROUP BY kind, rule"
            return Counter({(kind, rule): n for kind, rule, n in database.execute(query, [since])})

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """One unchanging view, for queries that are kept in files of their own."""
        return self._transaction()

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction("IMMEDIATE")

    @contextmanager
    def _transaction_since_load(self, mode: str = "") -> Iterator[sqlite3.Connection]:
        """Another journal has none of the attempts, budgets and pauses that a repair went by."""
        replaced = JournalError(
            f"the journal {self.path} was removed or replaced while in use, so the work in "
            "progress has stopped. Set any pause or ignore again"
        )
        if not self._is_same_file():
            raise replaced
        with self._transaction(mode) as database:
            # A backup that is copied over the file keeps its inode.
            known = "SELECT 1 FROM events WHERE id = ? AND at = ?"
            if self._newest_event and not database.execute(known, self._newest_event).fetchone():
                raise replaced
            yield database
        if not self._is_same_file():
            raise replaced

    def _is_same_file(self) -> bool:
        try:
            return self._loaded_inode in (None, self.path.stat().st_ino)
        except OSError:
            return self._loaded_inode is None

    @contextmanager
    def _transaction(self, mode: str = "") -> Iterator[sqlite3.Connection]:
        try:
            database = self._connect()
            database.execute(f"BEGIN {mode}")
            with database:
                yield database
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            self.close()
            why = error.strerror if isinstance(error, OSError) else error
            advice = ownership_advice(self.path) if self._writable else ""
            raise JournalError(f"the journal {self.path} cannot be used: {why}{advice}") from None

    def _connect(self) -> sqlite3.Connection:
        if self._connection and self.path.exists() and self.path.stat().st_ino == self._inode:
            return self._connection
        self.close()
        if self._writable and not self.path.exists():
            os.close(open_private(self.path))
        self._inode = self.path.stat().st_ino
        # With mode=ro, a reader could not roll back what a killed daemon left half written.
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        database = self._connection = sqlite3.connect(
            address, timeout=20, isolation_level=None, check_same_thread=False, uri=True
        )
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute(f"PRAGMA query_only = {not self._writable}")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise sqlite3.DatabaseError(f"it has format {version}, from a later torquewatch")
        if version == 0 and self._writable:
            database.executescript(_SCHEMA)
        return database


def _newest_event(database: sqlite3.Connection) -> tuple[int, float] | None:
    row = database.execute("SELECT id, at FROM events ORDER BY id DESC LIMIT 1").fetchone()
    return (row[0], row[1]) if row else None


def as_events(rows: Iterable[tuple[float, str, str, str, str, str]]) -> Iterator[Event]:
    for at, kind, rule, subject, text, detail in rows:
        yield Event(at, kind, rule, subject, text, msgspec.json.decode(detail))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def lookup_key(subject: str) -> str:
    return short_id(subject) if is_job_id(subject) else subject


def array_keys(parent: str) -> list[str]:
    """The bounds of the keys of an array and its members; the upper one is excluded."""
    number = parent.partition("[")[0]
    return [f"{number}[", f"{number}\\"]
