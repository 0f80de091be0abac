"""The daemon's log: one line an entry, as plain text or as JSON."""

import json
import logging
import os
import sys

from torquewatch.outputs.history import event_line, shortened
from torquewatch.system.text import iso_time, local_time, printable
from torquewatch.watchdog import Poll

log = logging.getLogger("torquewatch")

_MOST_OBSERVATIONS = 100  # a poll; every change is logged, however many there are
_OBSERVATIONS = ("found", "cleared", "wait", "tell", "would-repair")
_WARNINGS = ("tell", "left", "failed", "rule-stopped")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message, level = super().format(record), record.levelname.lower()
        if self._as_json:
            fields = getattr(record, "fields", {})
            return json.dumps(
                {"time": iso_time(record.created), "level": level, "message": message, **fields}
            )
        # systemd's journal adds the time itself.
        stamp = (
            ""
            if "JOURNAL_STREAM" in os.environ or "NOTIFY_SOCKET" in os.environ
            else f"{local_time(record.created)} "
        )
        return f"{stamp}{level}: {printable(message)}"


def start_logging(as_json: bool) -> None:
    """Sends the log to stderr. Libraries get to log only their errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    log.setLevel(logging.INFO)


def log_poll(poll: Poll, every_event: bool = False) -> None:
    """Logs what a poll found and did, what it could not read, and its summary."""
    observations = 0
    for event in poll.events if every_event else shortened(poll.events):
        observations += event.kind in _OBSERVATIONS
        if event.kind not in _OBSERVATIONS or observations <= _MOST_OBSERVATIONS:
            level = logging.WARNING if event.kind in _WARNINGS else logging.INFO
            fields = {"event": event.kind, "rule": event.rule, "subject": event.subject}
            log.log(level, "%s", event_line(event), extra={"fields": fields})
    if observations > _MOST_OBSERVATIONS:
        log.info(
            "%d more observations are in `torquewatch history`", observations - _MOST_OBSERVATIONS
        )
    snapshot = poll.assessment.snapshot
    for source in sorted(snapshot.failed):
        log.warning("cannot see %s: %s", source, snapshot.unknown[source])
    if snapshot.schedule.incomplete:
        log.warning("cannot see all of the scheduler's jobs: %s", snapshot.schedule.incomplete)
    for rule, error in poll.assessment.errors.items():
        log.error("%s: %s; please report it", rule, error)
    if poll.journal_fault:
        log.error("repairing nothing: %s", poll.journal_fault)
    log.info("poll: %s", poll.state.last_poll.summary)
