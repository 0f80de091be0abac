"""What the daemon has told people, and what it has still to tell them.

Like the records of state.py, these are stored as JSON, and their times are steady times.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

Channel = Literal["notify", "administrator", "owner"]


class Notice(Struct, frozen=True):
    """Text for an owner's digest. It is kept while the job is, so that it is never repeated."""

    job: str
    owner: str
    text: str
    sent: bool = False
    name: str = ""  # the job's
    rule: str = ""  # set only if it tells of the start of a trouble
    ended: bool = False  # the end of that trouble has a notice too
    warns: bool = False  # that the job will be deleted


class JobUnderRepair(Struct, frozen=True):
    """What the mail about a repair needs to say, once the job may have left the queue."""

    owner: str = ""
    name: str = ""
    cause: str = ""


class Fault(Struct, frozen=True):
    """Something critical that has not ended yet."""

    rule: str
    subject: str
    summary: str
    since: float
    advice: str = ""
    findings: tuple[str, ...] = ()  # by "rule subject"; it lasts while any of them is open
    drained: bool = False  # by torquewatch; it also lasts while the node is offline
    told: bool = False


class Message(Struct, frozen=True):
    """A mail, or the input of the notify command, that has not been accepted yet."""

    channel: Channel
    to: str  # an address; empty for the notify command
    about: str  # messages to one receiver about one thing keep their order
    content: str
    made_at: float
    warns_of: tuple[str, ...] = ()  # the jobs whose deletion it announces


class Outbox(Struct, frozen=True):
    """No decision rests on these records, except that a deletion waits for `warned_by_mail`."""

    warned_by_mail: Mapping[str, float] = {}  # by job: when sendmail took its warning
    notices: Mapping[str, Notice] = {}
    jobs: Mapping[str, JobUnderRepair] = {}
    faults: Mapping[str, Fault] = {}
    messages: Mapping[str, Message] = {}  # by a key that sorts the oldest first
    next_mail_at: Mapping[str, float] = {}  # by owner
    next_digest_at: float = 0
    last_event: int | None = None  # the number of the last event that was handled
    cluster: str = ""  # the server's name, for when the server cannot be asked
