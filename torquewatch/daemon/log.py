"""The daemon's log: one line an entry, as plain text or as JSON."""

import json
import logging
import os
import stat
import sys

from torquewatch.outputs.history import event_line, shortened
from torquewatch.system.text import iso_time, local_time, printable
from torquewatch.watchdog import Poll

log = logging.getLogger("torquewatch")

_MOST_OBSERVATIONS = 100  # a poll; every change is logged, however many there are
_OBSERVATIONS = ("found", "cleared", "wait", "tell", "would-repair")
_WARNINGS = ("tell", "left", "failed", "rule-stopped")
_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, to_journald: bool) -> None:
        super().__init__()
        self._as_json, self._to_journald = as_json, to_journald

    def format(self, record: logging.LogRecord) -> str:
        """journald takes a leading `<3>` for the line's priority, and removes it."""
        priority = f"<{_PRIORITIES.get(record.levelno, 7)}>" if self._to_journald else ""
        return priority + self._line(record)

    def _line(self, record: logging.LogRecord) -> str:
        message, level = super().format(record), record.levelname.lower()
        if self._as_json:
            fields = getattr(record, "fields", {})
            return json.dumps(
                {"time": iso_time(record.created), "level": level, "message": message, **fields}
            )
        stamp = "" if self._to_journald else f"{local_time(record.created)} "  # it adds its own
        return f"{stamp}{level}: {printable(message)}"


def _stderr_is_journald() -> bool:
    """JOURNAL_STREAM may be inherited, so it must name stderr. systemd 219 does not set it."""
    try:
        status = os.fstat(2)
    except OSError:
        return False
    if stream := os.environ.get("JOURNAL_STREAM"):
        return stream == f"{status.st_dev}:{status.st_ino}"
    return "NOTIFY_SOCKET" in os.environ and stat.S_ISSOCK(status.st_mode)


def start_logging(as_json: bool) -> None:
    """Sends the log to stderr. Libraries get to log only their errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json, _stderr_is_journald()))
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
