"""What pause, resume and ignore share. A daemon reads their controls before each repair."""

import getpass
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from torquewatch.cli import options
from torquewatch.journal.state import Control, Event, State
from torquewatch.journal.store import Journal
from torquewatch.plan.controls import describe
from torquewatch.settings.config import load_config
from torquewatch.settings.toml_file import parse_duration
from torquewatch.system.clock import Clock
from torquewatch.system.text import clip, printable

Kind = Literal["pause", "job", "user", "queue", "node"]

why_option = click.option("--why", help="The reason, for whoever comes after you.")
for_option = click.option("--for", "length", metavar="DURATION", help="How long, such as 2h or 3d.")
until_option = click.option(
    "--until", metavar="TIME", help="Or until when, such as '2027-01-04 09:00'."
)


Edit = tuple[State, str]  # the new state, and what was done; empty if nothing was


def end_control(state: State, key: str, done: str) -> Edit:
    """Removes the control `key`, in any letter case."""
    kept = {other: c for other, c in state.controls.items() if other.lower() != key.lower()}
    return replace(state, controls=kept), done if len(kept) < len(state.controls) else ""


def restart_rule(state: State, name: str) -> Edit:
    kept = {other: health for other, health in state.rules.items() if other != name}
    return replace(state, rules=kept), f"{name} restarted" if name in state.rules else ""


def seconds_until_end(length: str | None, until: str | None) -> float:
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


def set_control(
    config: Path | None, kind: Kind, target: str, why: str | None, seconds: float
) -> None:
    if not why:
        raise click.UsageError("give a reason with --why")

    def add(state: State) -> Edit:
        now = state.timeline.steady
        control = Control(
            kind, target, _who(), clip(why).encode(errors="replace").decode(), now + seconds
        )
        others = end_control(state, control.key, "")[0].controls
        in_force = {key: other for key, other in others.items() if other.until > now}
        return replace(state, controls=in_force | {control.key: control}), describe(control, now)

    change(config, target, add)


def change(config: Path | None, subject: str, edit: Callable[[State], Edit]) -> None:
    """Applies `edit` to the journal, and prints what it did."""
    clock = Clock()
    journal = Journal(load_config(options.config_path(config)).state_dir, clock)
    is_new = os.geteuid() == 0 and not journal.path.parent.exists()
    state, done = edit(journal.load())
    if done:
        text = done if f"by {_who()}" in done else f"{done}, by {_who()}"
        journal.save(state, [Event(clock.wall(), "control", "", subject, text)])
    click.echo(printable(done or "There was nothing to end."))
    if is_new and (folder := journal.path.parent).stat().st_uid == 0:
        click.echo(
            f"Created {folder} for root. If the daemon runs as another user: "
            f"chown -R USER: {folder}",
            err=True,
        )
    if not state.is_watched:
        click.echo(
            f"No daemon is polling with {journal.path}. If one runs with another config, this has "
            "not reached it: name that config with --config.",
            err=True,
        )
