"""Puts a text into the form that sendmail takes."""

import socket
from collections.abc import Iterable
from email.message import EmailMessage
from email.policy import default
from email.utils import formatdate, make_msgid

from torquewatch.settings.config import ADDRESS, Mail
from torquewatch.system.text import clip, printable

_ASCII = default.clone(cte_type="7bit")
_LONGEST_SUBJECT = 160
_LONGEST_LINE = 998  # by RFC 5322


def compose(settings: Mail, address: str, subject: str, lines: Iterable[str], now: float) -> str:
    """The Message-ID is set here, so that a mail which is handed over twice shows as one."""
    message = EmailMessage(_ASCII)
    message["From"], message["To"] = settings.sender, address
    if "@" in settings.contact and ADDRESS.fullmatch(settings.contact):
        message["Reply-To"] = settings.contact
    # The library would decode "=?utf-8?q?...?=" in a user's text, line ends included.
    message["Subject"] = clip(printable(subject).replace("=?", "= ?"), _LONGEST_SUBJECT)
    message["Date"] = formatdate(now, localtime=True)
    message["Message-ID"] = make_msgid(domain=socket.gethostname())
    message["Auto-Submitted"] = "auto-generated"
    shown = [*map(printable, lines)]
    # Left to itself, the library would encode every long line, and break the commands in it.
    plain = all(line.isascii() and len(line) <= _LONGEST_LINE for line in shown)
    message.set_content("\n".join(shown), cte="7bit" if plain else "quoted-printable")
    return message.as_string()
