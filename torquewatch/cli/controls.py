"""pause, resume and ignore. They write to the journal, which a daemon reads before each repair."""

import getpass
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from torquewatch.cli import common

if TYPE_CHECKING:
    from torquewatch.journal.state import Memory

Kind = Literal["pause", "job", "user", "queue", "node"]

why_option = click.option("--why", help="The reason, for whoever comes after you.")
for_option = click.option("--for", "length", metavar="DURATION", help="How long, such as 2h or 3d.")
until_option = click.option(
    "--until", metavar="TIME", help="Or until when, such as '2027-01-04 09:00'."
)


@click.command()
@common.config_option
@why_option
@for_option
@until_option
def pause(config: Path | None, why: str | None, length: str | None, until: str | None) -> None:
    """Stop all repairs for a time. The daemon keeps watching."""
    _set_control(config, "pause", "", why, _seconds(length, until))


@click.command()
@common.config_option
@click.option("--rule", help="Instead, restart this rule after its repairs kept failing.")
def resume(config: Path | None, rule: str | None) -> None:
    """End a pause, or restart a stopped rule."""
    from torquewatch.system.errors import ConfigError
    from torquewatch.system.text import unknown_name

    if rule is None:
        _change(config, "", lambda memory: "resumed" if memory.controls.pop("pause", None) else "")
        return
    name, known = rule.lower(), common.open_site(config).rules
    if name not in known:
        raise ConfigError(unknown_name("rule", rule, known))
    _change(config, "", lambda memory: f"{name} restarted" if memory.rules.pop(name, None) else "")


@click.command()
@click.argument("job", required=False, type=common.job_id, metavar="[JOB]")
@click.option("--user", help="Every job of this user.")
@click.option("--queue", help="Every job in this queue.")
@click.option("--node", help="This node, and every job on it.")
@common.config_option
@why_option
@for_option
@until_option
@click.option("--end", is_flag=True, help="Stop ignoring it now.")
def ignore(
    job: str | None, user: str | None, queue: str | None, node: str | None, config: Path | None,
    why: str | None, length: str | None, until: str | None, end: bool,
) -> None:  # fmt: skip
    """Leave a job, user, queue or node alone for a time."""
    given: dict[Kind, str | None] = {"job": job, "user": user, "queue": queue, "node": node}
    named = [(kind, target.strip()) for kind, target in given.items() if target]
    if len(named) != 1:
        raise click.UsageError("name one job, or one of --user, --queue and --node")
    kind, target = named[0]
    if kind == "job":
        target = target.partition(".")[0]
    if end:
        key = f"{kind} {target}"
        _change(config, target, lambda memory: _end(memory, key) and f"{key} is no longer ignored")
    else:
        _set_control(config, kind, target, why, _seconds(length, until))


def _end(memory: "Memory", key: str) -> str:
    """Names are matched in any letter case. Empty if there was no such control."""
    same = [other for other in memory.controls if other.lower() == key.lower()]
    for other in same:
        del memory.controls[other]
    return ", ".join(same)


def _seconds(length: str | None, until: str | None) -> float:
    from torquewatch.settings.toml_file import parse_duration

    if (length is None) == (until is None):
        raise click.UsageError("say when it ends, with either --for or --until")
    try:
        seconds = (
            datetime.fromisoformat(until).timestamp() - datetime.now().timestamp()
            if until
            else parse_duration(length)
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if seconds <= 0:
        raise click.UsageError("that end is not in the future")
    return seconds


def _who() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()


def _set_control(
    config: Path | None, kind: Kind, target: str, why: str | None, seconds: float
) -> None:
    from torquewatch.journal.state import Control
    from torquewatch.plan.controls import describe
    from torquewatch.system.text import clip

    if not why:
        raise click.UsageError("give a reason with --why")

    def add(memory: "Memory") -> str:
        now = memory.timeline.steady
        control = Control(
            kind, target, _who(), clip(why).encode(errors="replace").decode(), now + seconds
        )
        memory.controls = {
            key: other for key, other in memory.controls.items() if other.until > now
        }
        _end(memory, control.key)
        memory.controls[control.key] = control
        return describe(control, now)

    _change(config, target, add)


def _change(config: Path | None, subject: str, change: Callable[["Memory"], str]) -> None:
    """`change` says what it did, or nothing if there was nothing to do."""
    from torquewatch.journal.store import Event, Journal
    from torquewatch.settings.config import load_config
    from torquewatch.system.clock import Clock
    from torquewatch.system.text import printable

    clock = Clock()
    journal = Journal(load_config(common.config_path(config)).state_dir, clock)
    is_new = os.geteuid() == 0 and not journal.path.parent.exists()
    memory = journal.load()
    if done := change(memory):
        text = done if f"by {_who()}" in done else f"{done}, by {_who()}"
        journal.save(memory, [Event(clock.wall(), "control", "", subject, text)])
    click.echo(printable(done or "There was nothing to end."))
    if is_new and (folder := journal.path.parent).stat().st_uid == 0:
        click.echo(
            f"Created {folder} for root. If the daemon runs as another user: "
            f"chown -R USER: {folder}",
            err=True,
        )
    if not memory.is_watched:
        click.echo(
            f"No daemon is polling with {journal.path}. If one runs with another config, this has "
            "not reached it: name that config with --config.",
            err=True,
        )
