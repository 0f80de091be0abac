"""What the daemon has told people, and what it has still to tell them."""

from collections.abc import Mapping

from msgspec import Struct


class Notice(Struct, frozen=True):
    """Mail for a job's owner. It is kept after sending, so that it is never repeated."""

    job: str
    owner: str
    text: str
    sent: bool = False


class Outbox(Struct, frozen=True):
    """The mail's own records. No decision rests on them."""

    notices: Mapping[str, Notice] = {}
    next_mail_at: Mapping[str, float] = {}  # by owner
    next_digest_at: float = 0
