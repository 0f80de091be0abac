"""What became of the findings in one block of the journal's entries, for `summary`.

One query joins each column of the block into one text, so that no row is fetched on its own. The
queries need nothing newer than SQLite 3.16.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from torquewatch.journal.about import About, Detail, Evidence, Record, pieced_together
from torquewatch.journal.search import batches, marks
from torquewatch.journal.store import lookup_key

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
FROM events WHERE id >= :start AND id < :stop AND CASE kind
    WHEN 'found' THEN 1
    WHEN 'wait' THEN text NOT GLOB '*must last*'
    WHEN 'intent' THEN :old
    ELSE kind IN ('tell', 'would-repair', 'decided', 'repaired', 'handed-over')
END AND at >= :since
"""
_NO_RECORD = Record()
_REMOVING = ("delete", "purge", "remove")


class Troubles(Struct):
    """One rule's findings that became due. A subject is listed again for each further block."""

    subjects: list[str] = []
    owners: list[str] = []  # of each subject, as are the next two
    queues: list[str] = []
    nodes: list[str] = []  # the node at fault, or else those that it was on, with spaces between
    repaired: list[str] = []
    seconds: list[float] = []  # of each repair
    removed: list[str] = []
    handed_over: list[str] = []
    cores_unknown: list[str] = []
    would_free: dict[str, float] = {}  # core-seconds, by each subject whose repair was not allowed
    freed: float = 0  # core-seconds
    is_note: bool = False

    def add(self, later: "Troubles") -> None:
        for name in self.__struct_fields__:
            if isinstance(column := getattr(self, name), list):
                column += getattr(later, name)
        self.would_free |= later.would_free
        self.freed += later.freed
        self.is_note = later.is_note


class _Repaired(Struct, frozen=True, gc=False):
    seconds: float = 0
    action: str = ""


@dataclass
class _Entries:
    """What one rule's entries say, by subject."""

    due: set[str] = field(default_factory=set)
    about: dict[str, About] = field(default_factory=dict)
    repaired: list[tuple[str, _Repaired]] = field(default_factory=list)
    would_repair_at: dict[str, int] = field(default_factory=dict)
    handed_over: list[str] = field(default_factory=list)
    bare: dict[str, tuple[Evidence, int]] = field(default_factory=dict)  # 0.1.1's, with the time


def read_troubles(database: sqlite3.Connection, ids: range, since: float) -> dict[str, Troubles]:
    """By rule."""
    values = {"start": ids.start, "stop": ids.stop, "since": since}
    values["old"] = _starts_without_owners(database, values)
    by_rule: dict[str, _Entries] = defaultdict(_Entries)
    records: dict[str, Record] = {}
    if (columns := database.execute(_JOINED, values).fetchone())[0]:
        _sort_into(by_rule, records, columns)
    for rule, entries in by_rule.items():
        for subject, (evidence, at) in entries.bare.items():
            if entries.about[subject].cores is None:
                record = records.get(subject, _NO_RECORD)
                entries.about[subject] = pieced_together(evidence, record, at)
        entries.about |= _found_earlier(database, rule, entries.due.difference(entries.about))
    return {rule: _added_up(entries) for rule, entries in by_rule.items() if entries.due}


def _sort_into(
    by_rule: Mapping[str, _Entries], records: dict[str, Record], columns: Sequence[str]
) -> None:
    kinds, rules, subjects, details, old_times, intents, repairs, due_times = columns
    found, found_at = _decoded(details, Detail if old_times else About), _decoded(old_times, int)
    before, repaired = _decoded(intents, Detail), _decoded(repairs, _Repaired)
    would_repair_at = _decoded(due_times, int)
    rows = zip(kinds.split(","), rules.split(","), subjects.split("\x1f"), strict=True)
    for kind, rule, subject in rows:
        entries = by_rule[rule]
        if kind == "found":
            detail = entries.about[subject] = next(found)
            if old_times:
                entries.bare[subject] = detail.evidence, next(found_at)
        elif kind == "intent":
            records.setdefault(subject, next(before).before)
        else:
            entries.due.add(subject)
            if kind == "would-repair":
                if at := next(would_repair_at):
                    entries.would_repair_at[subject] = at
            elif kind == "repaired":
                entries.repaired.append((subject, next(repaired)))
            elif kind == "handed-over":
                entries.handed_over.append(subject)


def _added_up(entries: _Entries) -> Troubles:
    subjects = [*entries.due]
    known = [entries.about[subject] for subject in subjects]
    troubles = Troubles(
        subjects,
        owners=[about.owner for about in known],
        queues=[about.queue for about in known],
        nodes=[about.cause or " ".join(about.nodes) for about in known],
        repaired=[subject for subject, _ in entries.repaired],
        seconds=[max(0, repair.seconds) for _, repair in entries.repaired],
        removed=[subject for subject, repair in entries.repaired if repair.action in _REMOVING],
        handed_over=entries.handed_over,
        is_note=known[0].note,
    )
    for subject, repair in entries.repaired:
        if (cores := entries.about[subject].cores) is None:
            troubles.cores_unknown.append(subject)
        elif repair.action != "remove":  # a site's own rule for jobs that can never run
            troubles.freed += cores * max(0, repair.seconds)
    for subject, at in entries.would_repair_at.items():
        about = entries.about[subject]
        troubles.would_free[subject] = (about.cores or 0) * max(0, at - (about.since or at))
        if about.cores is None:
            troubles.cores_unknown.append(subject)
    return troubles


def _decoded(joined: str | None, kind: Any) -> Iterator[Any]:
    values: list[Any] = _decoder(kind).decode(f"[{joined or ''}]")
    return iter(values)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind])


def _starts_without_owners(database: sqlite3.Connection, values: Mapping[str, float]) -> bool:
    """Whether version 0.1.1 wrote the block's first finding. Owners are then in the intents."""
    query = (
        "SELECT detail FROM events WHERE id >= :start AND id < :stop AND at >= :since"
        " AND kind = 'found' ORDER BY id LIMIT 1"
    )
    row = database.execute(query, values).fetchone()
    return bool(row) and msgspec.json.decode(row[0], type=About).cores is None


def _found_earlier(database: sqlite3.Connection, rule: str, subjects: set[str]) -> dict[str, About]:
    """For findings from before the block, and those that `repair` made with no daemon."""
    query = (
        "SELECT kind, subject, at, detail FROM events WHERE lookup IN ({})"
        " AND (kind = 'intent' OR kind = 'found' AND rule = ?) ORDER BY id"
    )
    found: dict[str, tuple[Detail, float]] = {}
    records: dict[str, Record] = {}
    for batch in batches([*map(lookup_key, subjects)]):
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
