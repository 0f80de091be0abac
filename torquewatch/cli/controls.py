"""What pause, resume and ignore share. A daemon reads their controls before each repair."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from torquewatch.cli import options
from torquewatch.journal.daemon_lock import is_polling
from torquewatch.journal.state import Control, Event, State
from torquewatch.journal.store import Journal
from torquewatch.plan.controls import describe, is_about
from torquewatch.settings.config import load_config
from torquewatch.settings.toml_file import parse_duration
from torquewatch.system.account import who
from torquewatch.system.clock import Clock
from torquewatch.system.text import clip, printable

Kind = Literal["pause", "job", "user", "queue", "node"]

why_option = click.option("--why", help="The reason, for whoever comes after you.")
for_option = click.option("--for", "length", metavar="DURATION", help="How long, such as 2h or 3d.")
until_option = click.option(
    "--until", metavar="TIME", help="Or until when, such as '2027-01-04 09:00'."
)


Edit = tuple[State, list[tuple[str, str]]]  # the new state, and each subject with what was done


def end_pause(state: State) -> Edit:
    kept = {key: other for key, other in state.controls.items() if other.kind != "pause"}
    return replace(state, controls=kept), [("", "resumed")] if kept != state.controls else []


def restart_rule(state: State, name: str) -> Edit:
    kept = {other: health for other, health in state.rules.items() if other != name}
    return replace(state, rules=kept), [("", f"{name} restarted")] if name in state.rules else []


def end_ignores(config: Path | None, kind: Kind, targets: Sequence[str]) -> None:
    def end(state: State) -> Edit:
        kept, done = dict(state.controls), []
        for target in targets:
            named = [key for key, c in state.controls.items() if is_about(c, kind, target)]
            ended = [kept.pop(key) for key in named if key in kept]
            done += [(c.target, f"{c.key} is no longer ignored") for c in ended]
            if not named and len(targets) > 1:
                click.echo(printable(f"{kind} {target} was not ignored"))
        return replace(state, controls=kept), done

    change(config, end)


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


def set_controls(
    config: Path | None, kind: Kind, targets: Sequence[str], why: str | None, seconds: float
) -> None:
    if not why:
        raise click.UsageError("give a reason with --why")
    reason = clip(why).encode(errors="replace").decode()

    def add(state: State) -> Edit:
        now = state.timeline.steady
        added = [Control(kind, target, who(), reason, now + seconds) for target in targets]
        kept = {
            key: other
            for key, other in state.controls.items()
            if other.until > now and not any(is_about(other, kind, target) for target in targets)
        }
        done = [(control.target, describe(control, now)) for control in added]
        return replace(state, controls=kept | {control.key: control for control in added}), done

    change(config, add)


def change(config: Path | None, edit: Callable[[State], Edit]) -> None:
    """Applies `edit` to the journal, and prints what it did."""
    clock = Clock()
    journal = Journal(load_config(options.config_path(config)).state_dir, clock)
    is_new = os.geteuid() == 0 and not journal.path.parent.exists()
    state, done = edit(journal.load())
    if done:
        by = f"by {who()}"
        signed = ((subject, text if by in text else f"{text}, {by}") for subject, text in done)
        journal.save(state, [Event(clock.wall(), "control", "", *entry) for entry in signed])
    click.echo("\n".join(printable(text) for _, text in done) or "There was nothing to end.")
    if is_new and (folder := journal.path.parent).stat().st_uid == 0:
        click.echo(
            f"Created {folder} for root. If the daemon runs as another user: "
            f"chown -R USER: {folder}",
            err=True,
        )
    if not is_polling(state, journal.path.parent):
        click.echo(
            f"No daemon is polling with {journal.path}. If one runs with another config, this has "
            "not reached it: name that config with --config.",
            err=True,
        )
