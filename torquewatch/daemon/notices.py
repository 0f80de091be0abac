"""Keeps the outbox: after each poll, writes into it what people are to be told.

The outbox is held in memory and copied to the journal. So a full disk, which may well have stopped
pbs_server too, does not keep the administrator from hearing of that.
"""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args
from uuid import uuid4

from msgspec.structs import replace

from torquewatch.daemon import daily, fault_texts, faults, owners
from torquewatch.daemon.digests import digests
from torquewatch.daemon.due import due_findings
from torquewatch.daemon.log import log
from torquewatch.daemon.mail import compose
from torquewatch.journal.outbox import Channel, Message, Outbox
from torquewatch.journal.state import Event, Timeline
from torquewatch.journal.store import Journal
from torquewatch.plan.decision import Decision
from torquewatch.settings.config import Config
from torquewatch.site import Site
from torquewatch.system.clock import Clock
from torquewatch.system.errors import JournalError
from torquewatch.system.text import counted, span
from torquewatch.watchdog import Poll

CHANNELS: tuple[Channel, ...] = get_args(Channel)
MOST_WAITING = 1000  # on each channel
LONGEST_WAIT = 3 * daily.DAY
_EVENTS_AT_ONCE = 5000


class Notices:
    """The poll's thread writes, and the courier's threads take out what they have delivered."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.outbox = Outbox()
        self._folder, self._clock = folder, clock
        self._lock, self._timeline = threading.Lock(), Timeline()
        self._journal: Journal | None = None  # None while it cannot be used
        self._saved, self._was_loaded = Outbox(), False

    def write(self, site: Site, poll: Poll) -> None:
        config = site.config
        with self._lock:
            self._timeline = poll.state.timeline
            self._open(poll)
            outbox, messages = self.outbox, list[Message]()
            tells_faults = bool(config.notify or config.mail.administrators)
            if tells_faults or config.mail.owners:
                name = poll.assessment.snapshot.server.name or outbox.cluster
                due, (events, last) = _due(site, poll), self._events(poll)
                outbox = replace(outbox, cluster=name or socket.gethostname(), last_event=last)
            else:  # what happens while nobody is told is not told later
                due, events, outbox = [], [], replace(outbox, last_event=None)
            if tells_faults:
                lasting, news = faults.follow(site, poll, due, events, outbox.faults)
                outbox = replace(outbox, faults=lasting)
                messages += _about_faults(config, poll, news, outbox.cluster)
            else:
                outbox = replace(outbox, faults={})
            if config.mail.owners:
                outbox = owners.with_notices(outbox, poll, due, events)
                outbox, mails = digests(outbox, config.mail, poll.state)
                messages += mails
            if mails := self._daily(config, poll, outbox):
                outbox = replace(outbox, next_digest_at=mails[0].made_at + daily.DAY)
                messages += mails
            self.outbox = _with_messages(outbox, messages, config, poll.state.timeline.steady)
            self._save()

    def remove(self, key: str, warned_of: Sequence[str] = ()) -> None:
        """`warned_of` are the jobs whose deletion the message has now announced."""
        with self._lock:
            messages = {k: message for k, message in self.outbox.messages.items() if k != key}
            now = self._timeline.advanced(self._clock).steady
            warned = {**self.outbox.warned_by_mail, **dict.fromkeys(warned_of, now)}
            self.outbox = replace(self.outbox, messages=messages, warned_by_mail=warned)
            self._save()

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal = None

    def _open(self, poll: Poll) -> None:
        """Opens the journal afresh, since its file may have been replaced."""
        self.close()
        if poll.journal_fault:
            return
        self._journal = Journal(self._folder, self._clock)
        with self._using_the_journal():
            self._saved = stored = self._journal.load_outbox()
            if not self._was_loaded:
                self.outbox = replace(
                    stored,
                    notices={**self.outbox.notices, **stored.notices},
                    faults={**self.outbox.faults, **stored.faults},
                    messages={**self.outbox.messages, **stored.messages},
                )
            self._was_loaded = True

    def _events(self, poll: Poll) -> tuple[list[Event], int | None]:
        """The events since the last one that was handled, with those of `torquewatch repair`."""
        events, last = list[Event](), self.outbox.last_event
        if self._journal:
            with self._using_the_journal():
                newest = self._journal.last_event_number()
                if last is None or last > newest:  # the first poll, or another journal
                    return poll.events, newest
                while more := self._journal.events_after(last, _EVENTS_AT_ONCE):
                    events += more.values()
                    last = max(more)
        return events, last

    def _daily(self, config: Config, poll: Poll, outbox: Outbox) -> list[Message]:
        view, settings = poll.assessment.view, config.mail
        if self._journal and settings.administrators and view.steady >= outbox.next_digest_at:
            with self._using_the_journal():
                counts = self._journal.count_events(view.now - daily.DAY)
                subject = f"[{outbox.cluster}] torquewatch: {poll.state.last_poll.summary}"
                lines = list(daily.summary(config, poll, counts))
                return list(_to_administrators(config, poll, "daily", subject, lines))
        return []

    def _save(self) -> None:
        if self._journal and self.outbox != self._saved:
            with self._using_the_journal():
                self._journal.save_outbox(self.outbox)
                self._saved = self.outbox

    @contextmanager
    def _using_the_journal(self) -> Iterator[None]:
        try:
            yield
        except JournalError as error:
            self.close()
            log.error("notices are kept in memory only, so a restart may repeat some: %s", error)


def _due(site: Site, poll: Poll) -> list[Decision]:
    """By the same test as the alerts, so that mail and Prometheus agree."""
    keys, decisions = due_findings(site.rules, poll.assessment, {}), poll.assessment.decisions
    return [d for d in decisions if d.finding.key in keys and not d.finding.outdated]


def _about_faults(
    config: Config, poll: Poll, all_news: Sequence[faults.News], cluster: str
) -> Iterator[Message]:
    state = poll.state
    for news in all_news:
        subject, lines = fault_texts.title(news, cluster), fault_texts.lines(news, cluster, state)
        (log.info if news.status == "ended" else log.warning)("to tell: %s", subject)
        yield from _to_administrators(config, poll, news.key, subject, lines)
        if config.notify:
            content = fault_texts.as_json(news, cluster, state)
            yield Message("notify", "", news.key, content, state.timeline.steady)


def _to_administrators(
    config: Config, poll: Poll, about: str, subject: str, lines: Sequence[str]
) -> Iterator[Message]:
    """One mail for each, so that an address which is refused costs the others nothing."""
    view = poll.assessment.view
    for address in config.mail.administrators:
        mail = compose(config.mail, address, subject, lines, view.now)
        yield Message("administrator", address, about, mail, view.steady)


def _with_messages(outbox: Outbox, new: Sequence[Message], config: Config, now: float) -> Outbox:
    """Adds the new messages. Drops those that nobody is to get now, the stale and the excess."""
    first = 1 + max((int(key.partition(" ")[0]) for key in outbox.messages), default=0)
    added = {f"{number:012} {uuid4().hex}": message for number, message in enumerate(new, first)}
    messages, kept = sorted({**outbox.messages, **added}.items()), dict[str, Message]()
    for channel in CHANNELS:
        wanted = [(k, m) for k, m in messages if m.channel == channel and is_wanted(m, config)]
        fresh = [(k, m) for k, m in wanted if now - m.made_at <= LONGEST_WAIT][-MOST_WAITING:]
        kept |= dict(fresh)
        if lost := len(wanted) - len(fresh):
            log.error(
                "gave up on %s (%s): a message waits at most %s, and at most %d wait",
                counted(lost, "undelivered message"),
                channel,
                span(LONGEST_WAIT),
                MOST_WAITING,
            )
    return replace(outbox, messages=kept)


def is_wanted(message: Message, config: Config) -> bool:
    """False once a reload has taken its receiver out of the config."""
    if message.channel == "administrator":
        return message.to in config.mail.administrators
    return config.mail.owners if message.channel == "owner" else bool(config.notify)
