"""Options and helpers that several commands share."""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from torquewatch.site import Site

_PROGRESS_AFTER = 0.7

config_option = click.option(
    "--config",
    "-c",
    type=click.Path(path_type=Path),
    help="The config file, with rules.d beside it.  [default: /etc/torquewatch/torquewatch.toml]",
)
from_option = click.option(
    "--from",
    "saved",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read saved output instead of the cluster.",
)
format_option = click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="Text for people, or JSON.",
)


def config_path(given: Path | None) -> Path | None:
    """The option may stand before or after the command's name."""
    from_environment = os.environ.get("TORQUEWATCH_CONFIG")
    before: Path | None = click.get_current_context().find_root().obj
    return given or before or (Path(from_environment) if from_environment else None)


def open_site(given: Path | None, for_any_user: bool = False) -> "Site":
    """An ordinary user who may not read the site's config gets the defaults."""
    from torquewatch.diagnosis.rules import load_rules
    from torquewatch.settings.config import DEFAULT_PATH, Config
    from torquewatch.site import Site, load_site

    path = config_path(given)
    closed = os.path.lexists(DEFAULT_PATH.parent) and not os.access(DEFAULT_PATH, os.R_OK)
    if for_any_user and path is None and closed:
        return Site(Config(), load_rules(None))
    return load_site(path)


def job_id(text: str) -> str:
    from torquewatch.cluster.ids import is_job_id

    if not is_job_id(wanted := text.strip()):
        raise click.BadParameter(f"{text!r} is no job id like 123, 123.server, '123[4]' or '123[]'")
    return wanted


def print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def print_json(value: object) -> None:
    """ASCII only, so that no character of users' text reaches a terminal raw."""
    click.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


@contextmanager
def progress(text: str) -> Iterator[None]:
    """A spinner with the time so far, at a terminal, once a read has proved to be long."""
    done = threading.Event()

    def show() -> None:
        if done.wait(_PROGRESS_AFTER):
            return
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        columns = (SpinnerColumn(), text, TimeElapsedColumn())
        with Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            bar.add_task(text, total=None)
            done.wait()

    spinner = threading.Thread(target=show if sys.stderr.isatty() else None)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
