"""The site's torquewatch.toml."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from msgspec import Meta, Struct

from torquewatch.scheduler import kinds
from torquewatch.settings.toml_file import Duration, convert, read_toml
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import clip

DEFAULT_PATH = Path("/etc/torquewatch/torquewatch.toml")

Word = Literal["comment", "hold", "release", "alter", "requeue", "delete", "purge", "drain"]
WORDS: tuple[Word, ...] = get_args(Word)
Count = Annotated[int, Meta(ge=0)]
if TYPE_CHECKING:
    SchedulerSetting = str
else:
    SchedulerSetting = Literal["auto", *kinds()]

ADDRESS = re.compile(r"\w[\w.+=-]*(?:@[A-Za-z0-9]+(?:(?:\.|-+)[A-Za-z0-9]+)*)?", re.ASCII)

_NEEDS_PROOF = """'requeue' is allowed, but nothing can prove that a silent node is really off. \
A node that is only cut off still runs its jobs, and a requeue would start a second copy. Set \
confirm_off to a command that checks the node's power, or trust_down_after to a time after which \
you accept that risk"""


class Budgets(Struct, frozen=True):
    comment: Count = 2000
    hold: Count = 2000
    release: Count = 200
    alter: Count = 200
    requeue: Count = 100
    delete: Count = 20
    purge: Count = 5
    drain: Count = 2


class Exempt(Struct, frozen=True):
    users: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()


class Metrics(Struct, frozen=True):
    listen: str = "127.0.0.1:9737"
    textfile: Path | None = None

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"listen: '{self.listen}' is no address like '127.0.0.1:9737'")
        return host.strip("[]") or "127.0.0.1", int(port)

    def __post_init__(self) -> None:
        if self.listen:
            _ = self.address


class Mail(Struct, frozen=True):
    owners: bool = False
    administrator: tuple[str, ...] = ()
    contact: str = ""
    domain: str = ""
    sender: str = "torquewatch"
    sendmail: str = "/usr/sbin/sendmail"
    owner_digest_every: Duration = Duration(900)

    @property
    def administrators(self) -> list[str]:
        """One string may hold several addresses."""
        words = re.findall(r"[^\s,;]+", " ".join(self.administrator))
        return [*dict.fromkeys(words)]

    def address_of(self, owner: str) -> str:
        return f"{owner}@{self.domain}" if self.domain else owner

    def __post_init__(self) -> None:
        for address in self.administrators:
            if not ADDRESS.fullmatch(address):
                raise ValueError(
                    f"administrator: '{clip(address, 60)}' is no plain address like 'root' or "
                    "'hpc@example.org'"
                )
        if not ADDRESS.fullmatch(self.address_of("owner")):
            raise ValueError(f"domain: '{clip(self.domain, 60)}' is no domain like 'example.org'")
        named = re.fullmatch(r"[^<>]*<(.*)>", self.sender)
        if not (
            self.sender.isprintable() and ADDRESS.fullmatch(named[1] if named else self.sender)
        ):
            raise ValueError(
                f"sender: '{clip(self.sender, 60)}' is no address like 'hpc@example.org' or "
                "'Cluster <hpc@example.org>'"
            )


class Config(Struct, frozen=True):
    allow: tuple[Word, ...] = ()
    confirm_off: str = ""
    confirm_off_timeout: Duration = Duration(60)
    notify: str = ""
    trust_down_after: Duration | None = None
    may_be_off: tuple[str, ...] = ()
    poll_interval: Duration = Duration(60)
    command_timeout: Duration = Duration(30)
    command_path: tuple[str, ...] = ()
    scheduler: SchedulerSetting = "auto"
    reader: Literal["auto", "libtorque", "commands", "pbs_python"] = "auto"
    state_dir: Path = Path("/var/lib/torquewatch")
    torque_home: Path = Path("/var/spool/torque")
    budgets: Budgets = Budgets()
    exempt: Exempt = Exempt()
    metrics: Metrics = Metrics()
    mail: Mail = Mail()

    def __post_init__(self) -> None:
        for name in ("confirm_off", "notify"):
            if (line := getattr(self, name)) and not "".join(shlex.split(line)[:1]).startswith("/"):
                raise ValueError(f"{name} must start with the full path of a program")
        for name in ("poll_interval", "command_timeout", "confirm_off_timeout"):
            if not 1 <= getattr(self, name) <= 86400:
                raise ValueError(f"{name} must be between 1 s and 1 day")
        for path in (self.state_dir, self.torque_home, *map(Path, self.command_path)):
            if not path.is_absolute():
                raise ValueError(f"'{path}' must be a full path")

    @property
    def confirm_off_command(self) -> list[str]:
        return shlex.split(self.confirm_off)

    @property
    def notify_command(self) -> list[str]:
        return shlex.split(self.notify)

    @property
    def programs(self) -> list[str]:
        """The site's own programs that the daemon runs."""
        mails = self.mail.owners or self.mail.administrators
        sendmail = [self.mail.sendmail] if mails else []
        return [*self.confirm_off_command[:1], *self.notify_command[:1], *sendmail]

    def budget(self, word: Word) -> int:
        limit: int = getattr(self.budgets, word)
        return limit


def load_config(path: Path | None) -> Config:
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return Config()
    path = path or DEFAULT_PATH
    config = convert(read_toml(path), Config, path)
    if "requeue" in config.allow and not config.confirm_off and config.trust_down_after is None:
        raise ConfigError(f"{path}: {_NEEDS_PROOF}")
    return config


def site_rules_folder(path: Path | None) -> Path:
    return (path or DEFAULT_PATH).parent / "rules.d"
