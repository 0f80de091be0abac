"""What several commands do alike: loading the site, printing, and showing progress."""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from torquewatch.cli.options import config_path
from torquewatch.diagnosis.rules import load_rules
from torquewatch.settings.config import DEFAULT_PATH, Config
from torquewatch.site import Site, load_site

_PROGRESS_AFTER = 0.7


def open_site(given: Path | None, for_any_user: bool = False) -> Site:
    """Loads the config and rules.

    With `for_any_user`, a user who may not read the site's config gets the defaults, so that
    everyone can ask about their own jobs.
    """
    path = config_path(given)
    closed = os.path.lexists(DEFAULT_PATH.parent) and not os.access(DEFAULT_PATH, os.R_OK)
    if for_any_user and path is None and closed:
        return Site(Config(), load_rules(None))
    return load_site(path)


def print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def print_json(value: object) -> None:
    """Prints JSON in ASCII, so that no character of users' text reaches a terminal raw."""
    click.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


@contextmanager
def progress(text: str) -> Iterator[None]:
    """Shows a spinner and the time so far at a terminal, once a read has proved to be long."""
    done = threading.Event()

    def show() -> None:
        if done.wait(_PROGRESS_AFTER):
            return
        # Importing rich is slow, and most reads end before it is needed.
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
