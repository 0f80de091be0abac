"""The troubles of each full block of entries, kept so that `summary` need not read the entries.

The table holds nothing that the entries do not. A block that it lacks is read from them.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from torquewatch.journal.store import Journal
from torquewatch.journal.troubles import Troubles, read_troubles

_BLOCK = 4000  # entries; texts of this size stay in the processor's cache
_TABLE = """CREATE TABLE IF NOT EXISTS tallies (
    start INTEGER PRIMARY KEY, earliest REAL NOT NULL, latest REAL NOT NULL, troubles BLOB NOT NULL)
"""


@dataclass(frozen=True)
class Period:
    by_rule: Mapping[str, Troubles]
    first_entry_at: float | None  # of the whole journal


def read_period(journal: Journal, since: float) -> Period:
    by_rule: dict[str, Troubles] = defaultdict(Troubles)
    with journal.reading() as database:
        for block in _troubles_by_block(database, since):
            for rule, troubles in block.items():
                by_rule[rule].add(troubles)
        first = database.execute("SELECT at FROM events ORDER BY id LIMIT 1").fetchone()
    return Period(by_rule, first and first[0])


def keep_tallies(journal: Journal) -> None:
    """Adds the blocks that have filled up, and drops those that have lost entries."""
    with journal.reading() as database:
        full = {ids.start: ids for ids in _blocks(database) if len(ids) == _BLOCK}
        kept = _times_kept(database).keys()
    if kept == full.keys():
        return
    with journal.writing() as database:
        database.execute(_TABLE)
        database.executemany("DELETE FROM tallies WHERE start = ?", zip(kept - full.keys()))
        for ids in (full[start] for start in full.keys() - kept):
            tally = msgspec.msgpack.encode(read_troubles(database, ids, 0))
            database.execute(
                "INSERT OR REPLACE INTO tallies"
                " SELECT ?, min(at), max(at), ? FROM events WHERE id >= ? AND id < ?",
                [ids.start, tally, ids.start, ids.stop],
            )


def _troubles_by_block(database: sqlite3.Connection, since: float) -> Iterator[dict[str, Troubles]]:
    kept, decoder = _times_kept(database), msgspec.msgpack.Decoder(dict[str, Troubles])
    for ids in _blocks(database):
        earliest, latest = kept.get(ids.start, (-1, since))
        if earliest >= since:
            query = "SELECT troubles FROM tallies WHERE start = ?"
            yield decoder.decode(database.execute(query, [ids.start]).fetchone()[0])
        elif latest >= since:
            yield read_troubles(database, ids, since)


def _blocks(database: sqlite3.Connection) -> Iterator[range]:
    """The ids of the entries, cut at each multiple of the block's size."""
    query = "SELECT (SELECT min(id) FROM events), (SELECT max(id) FROM events)"
    oldest, newest = database.execute(query).fetchone()
    for start in range(oldest - oldest % _BLOCK, newest + 1, _BLOCK) if newest else ():
        yield range(max(start, oldest), min(start + _BLOCK, newest + 1))


def _times_kept(database: sqlite3.Connection) -> dict[int, tuple[float, float]]:
    """By each kept block's first id: the earliest and the latest time of its entries."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tallies'").fetchone():
        return {}
    rows = database.execute("SELECT start, earliest, latest FROM tallies")
    return {start: (earliest, latest) for start, earliest, latest in rows}
