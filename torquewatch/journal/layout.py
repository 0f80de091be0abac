"""Where each field of the state lies in the journal's `memory` table, in format 1."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from torquewatch.cluster.schedule import HoldHistory
from torquewatch.journal.outbox import Fault, JobUnderRepair, Message, Notice, Outbox
from torquewatch.journal.state import (
    Control,
    LastPoll,
    Observations,
    OpenFinding,
    Repair,
    RuleState,
    Span,
    Start,
    State,
    TasksSeen,
    Timeline,
)


@dataclass(frozen=True, eq=False)
class Place:
    """The rows of one field. A mapping has a row for each entry, with `key` before its name."""

    record: type
    field: str
    kind: str
    value: Any = float
    key: str = ""
    single: bool = False

    def entries(self, record: object) -> Mapping[str, Any]:
        value = getattr(record, self.field)
        return {"": value} if self.single else value


CONTROLS = Place(State, "controls", "controls", Control)
WARNED_BY_MAIL = Place(Outbox, "warned_by_mail", "warned_by_mail")
PLACES = (
    Place(State, "timeline", "timeline", Timeline, single=True),
    Place(State, "last_poll", "last_poll", LastPoll, single=True),
    Place(State, "findings", "sightings", OpenFinding),
    Place(State, "repairs", "cases", Repair),
    Place(State, "rules", "rules", RuleState),
    CONTROLS,
    Place(State, "blind_until", "marks", key="blind "),
    Place(State, "blind_spans", "blind_spans", tuple[Span, ...]),
    Place(State, "confirmed_off_at", "marks", key="off "),
    Place(State, "not_confirmed_at", "marks", key="not-off "),
    Place(Observations, "hold_histories", "trails", HoldHistory),
    Place(Observations, "failed_starts", "failed_starts", Start),
    Place(Observations, "tasks_seen", "tasks_seen", TasksSeen),
    Place(Observations, "failing_at", "marks", key="failing "),
    Place(Observations, "outage_until", "marks", key="outage "),
    Place(Observations, "silent_since", "marks", key="silent "),
    Place(Observations, "silent_report", "marks", key="rectime "),
    Place(Observations, "back_at", "marks", key="back "),
    Place(Observations, "live_report", "marks", key="report "),
    Place(Observations, "report_gap", "marks", key="rhythm "),
    Place(Observations, "last_start", "marks", key="last start", single=True),
    Place(Observations, "stage_in_worked_at", "marks", key="stage-in worked", single=True),
    Place(Observations, "slot_limit_seen_at", "marks", key="slot limit seen", single=True),
    Place(Observations, "slot_limit_gone_at", "marks", key="slot limit gone", single=True),
    Place(Observations, "scheduler_read_at", "marks", key="scheduler read", single=True),
    WARNED_BY_MAIL,
    Place(Outbox, "notices", "notices", Notice),
    Place(Outbox, "jobs", "jobs_under_repair", JobUnderRepair),
    Place(Outbox, "faults", "faults", Fault),
    Place(Outbox, "messages", "messages", Message),
    Place(Outbox, "last_event", "last_event", int | None, single=True),
    Place(Outbox, "cluster", "cluster", str, single=True),
    Place(Outbox, "next_mail_at", "marks", key="next mail "),
    Place(Outbox, "next_digest_at", "marks", key="next digest", single=True),
)


def decode(place: Place, rows: Iterable[tuple[str, str]]) -> dict[str, Any]:
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(place.value)
    return {key.removeprefix(place.key): decoder.decode(value) for key, value in rows}
