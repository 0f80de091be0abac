"""Gathers each owner's notices into one mail, and no more often than the config says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torquewatch.cluster.ids import id_order
from torquewatch.daemon.log import log
from torquewatch.daemon.mail import compose
from torquewatch.journal.outbox import Message, Notice, Outbox
from torquewatch.journal.state import State
from torquewatch.settings.config import ADDRESS, Mail
from torquewatch.system.text import clip

_MOST_TROUBLES = 50  # further jobs are only counted, unless something was or will be done to them
_MOST_JOBS = 1000  # further jobs wait for the next digest
_MOST_WAITING = 200  # further owners wait until sendmail has taken these digests


def digests(outbox: Outbox, settings: Mail, state: State) -> tuple[Outbox, list[Message]]:
    """Returns the digests that are due, and the outbox with their notices marked as sent."""
    now, notices, messages = state.timeline.steady, dict(outbox.notices), []
    not_yet = {owner: at for owner, at in outbox.next_mail_at.items() if at > now}
    waiting = {m.about for m in outbox.messages.values() if m.channel == "owner"}
    unsent: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, notice in notices.items():
        if not (notice.sent or notice.owner in not_yet or notice.owner in waiting):
            unsent[notice.owner][notice.job].append(key)
    for owner, keys in list(unsent.items())[: max(0, _MOST_WAITING - len(waiting))]:
        jobs = {job: [notices[key] for key in keys[job]] for job in sorted(keys, key=id_order)}
        changed = [job for job, of in jobs.items() if not all(notice.rule for notice in of)]
        troubled = [job for job, of in jobs.items() if all(notice.rule for notice in of)]
        shown = [jobs[job] for job in (*changed[:_MOST_JOBS], *troubled[:_MOST_TROUBLES])]
        for key in (key for job in (*changed[:_MOST_JOBS], *troubled) for key in keys[job]):
            notices[key] = replace(notices[key], sent=True, text="")
        not_yet[owner] = now + settings.owner_digest_every
        if not ADDRESS.fullmatch(address := settings.address_of(owner)):
            log.warning("no mail was sent to %r, which is no plain address", address)
            continue
        what = f"your job {_named(shown[0])}" if len(jobs) == 1 else f"{len(jobs):,} of your jobs"
        body = _body(shown, len(jobs) - len(shown), outbox.cluster, settings.contact)
        mail = compose(settings, address, f"[{outbox.cluster}] About {what}", body, state.wall(now))
        warns_of = tuple(notice.job for of_a_job in shown for notice in of_a_job if notice.warns)
        messages.append(Message("owner", address, owner, mail, now, warns_of))
    return replace(outbox, notices=notices, next_mail_at=not_yet), messages


def _named(notices: Sequence[Notice]) -> str:
    name = next((notice.name for notice in notices if notice.name), "")
    return f"{notices[0].job} ({clip(name, 60)})" if name else notices[0].job


def _body(jobs: list[list[Notice]], more: int, cluster: str, contact: str) -> Iterator[str]:
    yield f"This is torquewatch, which watches the jobs on the cluster {cluster}."
    for notices in jobs:
        yield from ("", f"Job {_named(notices)}")
        # A job's start of trouble comes before its end, whatever order the journal kept.
        for notice in sorted(notices, key=lambda notice: not notice.rule):
            yield from (f"  {line}" for line in notice.text.split("\n"))
    if more:
        yield from ("", f"... and {more:,} more.")
    yield from ("", "`torquewatch explain JOB` says more about any job.")
    if contact:
        yield f"For help, contact: {contact}"
