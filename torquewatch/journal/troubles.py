"""What became of each finding in a period, for `summary`.

A journal can have a million entries. So one pass joins each column into one text, and no row is
fetched on its own. The queries need nothing newer than SQLite 3.16.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from torquewatch.cluster.ids import is_job_id, short_id
from torquewatch.journal.about import About, Detail, Evidence, Record, pieced_together
from torquewatch.journal.search import batches, marks
from torquewatch.journal.store import Journal

# group_concat skips NULL, so each of the last five columns has only the rows of its kind.
# A finding that ended while it "must last" longer was never due. A comment alone is no repair.
_JOINED = """
SELECT group_concat(kind), group_concat(rule), group_concat(subject, char(31)),
    group_concat(CASE kind WHEN 'found' THEN detail END),
    group_concat(CASE WHEN :old AND kind = 'found' THEN CAST(at AS INTEGER) END),
    group_concat(CASE kind WHEN 'intent' THEN detail END),
    group_concat(CASE kind WHEN 'repaired' THEN detail END),
    group_concat(CASE kind WHEN 'would-repair' THEN CASE
        WHEN detail GLOB '*"commands":[[][[]"qalter","-W","comment=*' THEN 0
        ELSE CAST(at AS INTEGER) END END)
FROM events WHERE id >= :first AND id < :first + :count AND CASE kind
    WHEN 'found' THEN 1
    WHEN 'wait' THEN text NOT GLOB '*must last*'
    WHEN 'intent' THEN :old
    ELSE kind IN ('tell', 'would-repair', 'decided', 'repaired', 'handed-over')
END AND at >= :since
"""
_NO_RECORD = Record()
_AT_A_TIME = 4000  # entries; texts of this size stay in the processor's cache


class Repaired(Struct, frozen=True, gc=False):
    seconds: float = 0
    action: str = ""


@dataclass
class Troubles:
    """One rule's findings, by subject."""

    due: set[str] = field(default_factory=set)
    about: dict[str, About] = field(default_factory=dict)  # has every subject that was due
    repaired: list[tuple[str, Repaired]] = field(default_factory=list)
    would_repair_at: dict[str, int] = field(default_factory=dict)
    handed_over: set[str] = field(default_factory=set)
    bare: dict[str, tuple[Evidence, int]] = field(default_factory=dict)  # 0.1.1's, with the time

    @property
    def of_jobs(self) -> bool:
        return is_job_id(next(iter(self.due)))


@dataclass(frozen=True)
class Period:
    by_rule: Mapping[str, Troubles]
    first_entry_at: float | None  # of the whole journal


def read_period(journal: Journal, since: float) -> Period:
    with journal.reading() as database:
        by_rule = {name: t for name, t in _one_pass(database, since).items() if t.due}
        for rule, troubles in by_rule.items():
            troubles.about |= _found_earlier(
                database, rule, troubles.due.difference(troubles.about)
            )
        first = database.execute("SELECT at FROM events ORDER BY id LIMIT 1").fetchone()
    return Period(by_rule, first and first[0])


def _one_pass(database: sqlite3.Connection, since: float) -> dict[str, Troubles]:
    query = "SELECT (SELECT min(id) FROM events), (SELECT max(id) FROM events)"
    oldest, newest = database.execute(query).fetchone()
    by_rule: dict[str, Troubles] = defaultdict(Troubles)
    records: dict[str, Record] = {}
    old = _starts_without_owners(database, since)
    for first in range(oldest, newest + 1, _AT_A_TIME) if newest else ():
        values = {"first": first, "count": _AT_A_TIME, "since": since, "old": old}
        columns = database.execute(_JOINED, values).fetchone()
        if columns[0]:
            _sort_into(by_rule, records, columns)
    for troubles in by_rule.values() if old else ():
        for subject, (evidence, at) in troubles.bare.items():
            if troubles.about[subject].cores is None:
                record = records.get(subject, _NO_RECORD)
                troubles.about[subject] = pieced_together(evidence, record, at)
    return by_rule


def _sort_into(
    by_rule: Mapping[str, Troubles], records: dict[str, Record], columns: Sequence[str]
) -> None:
    kinds, rules, subjects, details, old_times, intents, repairs, due_times = columns
    found, found_at = _decoded(details, Detail if old_times else About), _decoded(old_times, int)
    before, repaired = _decoded(intents, Detail), _decoded(repairs, Repaired)
    would_repair_at = _decoded(due_times, int)
    rows = zip(kinds.split(","), rules.split(","), subjects.split("\x1f"), strict=True)
    for kind, rule, subject in rows:
        troubles = by_rule[rule]
        if kind == "found":
            detail = troubles.about[subject] = next(found)
            if old_times:
                troubles.bare[subject] = detail.evidence, next(found_at)
        elif kind == "intent":
            records.setdefault(subject, next(before).before)
        else:
            troubles.due.add(subject)
            if kind == "would-repair":
                if at := next(would_repair_at):
                    troubles.would_repair_at[subject] = at
            elif kind == "repaired":
                troubles.repaired.append((subject, next(repaired)))
            elif kind == "handed-over":
                troubles.handed_over.add(subject)


def _decoded(joined: str | None, kind: Any) -> Iterator[Any]:
    values: list[Any] = _decoder(kind).decode(f"[{joined or ''}]")
    return iter(values)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind])


def _starts_without_owners(database: sqlite3.Connection, since: float) -> bool:
    """Whether version 0.1.1 wrote the period's first finding. Owners are then in the intents."""
    query = "SELECT detail FROM events WHERE at >= ? AND kind = 'found' ORDER BY id LIMIT 1"
    row = database.execute(query, [since]).fetchone()
    return bool(row) and msgspec.json.decode(row[0], type=About).cores is None


def _found_earlier(database: sqlite3.Connection, rule: str, subjects: set[str]) -> dict[str, About]:
    """For findings from before the period, and those that `repair` made with no daemon."""
    query = (
        "SELECT kind, subject, at, detail FROM events WHERE lookup IN ({})"
        " AND (kind = 'intent' OR kind = 'found' AND rule = ?) ORDER BY id"
    )
    found: dict[str, tuple[Detail, float]] = {}
    records: dict[str, Record] = {}
    for batch in batches([short_id(s) if is_job_id(s) else s for s in subjects]):
        for kind, subject, at, text in database.execute(query.format(marks(batch)), [*batch, rule]):
            detail = msgspec.json.decode(text, type=Detail)
            if kind == "found":
                found[subject] = detail, at
            else:
                records.setdefault(subject, detail.before)

    def about(subject: str) -> About:
        detail, at = found.get(subject, (Detail(), None))
        if detail.cores is not None:
            return detail
        return pieced_together(detail.evidence, records.get(subject, _NO_RECORD), at)

    return {subject: about(subject) for subject in subjects}
