"""Digests for jobs' owners and for the administrator, through the local sendmail."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from email.message import EmailMessage

import click
from msgspec.structs import replace

from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.outbox import Notice, Outbox
from torquewatch.outputs import report
from torquewatch.outputs.advice import owner_advice
from torquewatch.system.process import Result
from torquewatch.system.text import counted, printable
from torquewatch.watchdog import Poll, Watchdog

log = logging.getLogger("torquewatch")

_ADDRESS = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*(?:@[A-Za-z0-9][A-Za-z0-9.-]*)?")
_DAY = 86400
_RETRY_AFTER = 900
_MOST_IN_A_DIGEST = 50
_MOST_DIGESTS_A_POLL = 50
_COUNTED = {
    "found": "found", "would-repair": "would have been repaired", "repaired": "repaired",
    "handed-over": "handed over", "tell": "left to a person",
}  # fmt: skip


def send_mail(watchdog: Watchdog, poll: Poll) -> None:
    settings, now = watchdog.site.config.mail, poll.assessment.view.steady
    if not (settings.owners or settings.administrator):
        return
    outbox = watchdog.journal.load_outbox()
    if settings.owners:
        outbox = _mail_owners(watchdog, replace(outbox, notices=_notices(poll, outbox)), now)
    if settings.administrator and now >= outbox.next_digest_at:
        subject = f"torquewatch: {poll.state.last_poll.summary}"
        sent = _send(watchdog, settings.administrator, subject, _daily_digest(watchdog, poll)).ok
        outbox = replace(outbox, next_digest_at=now + (_DAY if sent else _RETRY_AFTER))
    watchdog.journal.save_outbox(outbox)


def _notices(poll: Poll, outbox: Outbox) -> dict[str, Notice]:
    """An owner hears once of each finding: when it is settled, not while it is being retried."""
    view = ClusterView(poll.assessment.snapshot, poll.state, guarded=False)
    notices = {k: n for k, n in outbox.notices.items() if not (n.sent and view.read.is_gone(n.job))}
    outcomes = {e.subject: e.text for e in poll.events if e.kind in ("repaired", "handed-over")}
    # A member, or a job that is held to clean up, counts as repaired only when it runs again.
    outcomes |= {
        event.subject: "it was requeued"
        for event in poll.events
        if (event.detail.get("step"), event.detail.get("outcome")) == ("requeue", "worked")
    }
    for decision in poll.assessment.decisions:
        finding, job = decision.finding, decision.finding.job
        key = f"{finding.key} {job and job.ctime}"
        if job is None or not finding.owner_advice or finding.outdated or key in notices:
            continue
        done = outcomes.get(job.id) if decision.will_act else None
        if done or decision.needs_a_person or decision.with_owner:
            lines = [f"{job.id}: {finding.summary}", f"  What was done: {done}" if done else ""]
            lines.append(f"  What you can do: {owner_advice(view, finding)}")
            notices[key] = Notice(job.id, job.owner, "\n".join(map(printable, filter(None, lines))))
    return notices


def _mail_owners(watchdog: Watchdog, outbox: Outbox, now: float) -> Outbox:
    settings = watchdog.site.config.mail
    not_yet = {owner: at for owner, at in outbox.next_mail_at.items() if at > now}
    outbox = replace(outbox, next_mail_at=not_yet)
    unsent: dict[str, dict[str, Notice]] = defaultdict(dict)
    for key, notice in outbox.notices.items():
        if not notice.sent and notice.owner not in not_yet:
            unsent[notice.owner][key] = notice
    for owner, notices in list(unsent.items())[:_MOST_DIGESTS_A_POLL]:
        # Recorded first: after a crash, a lost mail is better than a repeated one.
        sent = {key: replace(notice, sent=True, text="") for key, notice in notices.items()}
        outbox = replace(
            outbox,
            notices={**outbox.notices, **sent},
            next_mail_at={**outbox.next_mail_at, owner: now + settings.owner_digest_every},
        )
        watchdog.journal.save_outbox(outbox)
        body = [f"{notice.text}\n" for notice in list(notices.values())[:_MOST_IN_A_DIGEST]]
        if len(notices) > _MOST_IN_A_DIGEST:
            body.append(f"... and {len(notices) - _MOST_IN_A_DIGEST:,} more.\n")
        body.append("`torquewatch explain JOB` says more about any job.")
        address = f"{owner}@{settings.domain}" if settings.domain else owner
        result = _send(watchdog, address, f"About {len(notices):,} of your cluster jobs", body)
        if not result.ok and result.cut != "timeout":
            return replace(outbox, notices={**outbox.notices, **notices})
    return outbox


def _daily_digest(watchdog: Watchdog, poll: Poll) -> Iterable[str]:
    allow = watchdog.site.config.allow
    yield f"Allowed: {', '.join(allow)}" if allow else "This is a dry run: nothing is allowed."
    yield "\nIn the last 24 hours:"
    counts = watchdog.journal.count_events(poll.assessment.view.now - _DAY)
    lines = [
        f"  {rule}: {n:,} {_COUNTED[kind]}"
        for (kind, rule), n in counts.items()
        if kind in _COUNTED
    ]
    yield from sorted(lines) or [f"  {counted(0, 'finding')}"]
    yield ""
    yield from map(click.unstyle, report.as_text(poll.assessment))


def _send(watchdog: Watchdog, address: str, subject: str, body: Iterable[str]) -> Result:
    """The recipient is an argument, so nothing in the message can add one."""
    settings = watchdog.site.config.mail
    if not _ADDRESS.fullmatch(address):
        log.warning("no mail was sent to %r, which is no plain address", address)
        return Result([])
    message = EmailMessage()
    message["From"], message["To"] = printable(settings.sender), address
    message["Subject"], message["Auto-Submitted"] = printable(subject), "auto-generated"
    message.set_content("\n".join(body))
    result = watchdog.commands.run(settings.sendmail, "-i", "--", address, stdin=bytes(message))
    if not result.ok:
        log.warning("mail to %s failed: %s", address, result.problem)
    return result
