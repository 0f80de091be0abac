"""What several commands do alike: loading the site, printing, and showing progress."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from torquewatch.cli.options import config_path
from torquewatch.settings.config import DEFAULT_PATH, Config
from torquewatch.site import Site, load_rules, load_site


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
    click.echo(json.dumps(value, indent=2 if sys.stdout and sys.stdout.isatty() else None))


@contextmanager
def progress(text: str, jobs: Callable[[], tuple[int, int]] = lambda: (0, 0)) -> Iterator[None]:
    """Shows `text` and the time so far at a terminal, once a read has proved to be long.

    `jobs` gives how many of how many have been read, for a bar.
    """
    if not sys.stderr.isatty():
        yield
        return
    done, started = threading.Event(), time.monotonic()

    def show() -> None:
        line = ""
        while not done.wait(1):
            read, total = jobs()
            bar = f"[{'#' * (20 * read // total):20}] {read:,} of {total:,} jobs, " if total else ""
            line = f"{text}: {bar}{time.monotonic() - started:.0f} s".ljust(len(line))
            click.echo(f"\r{line}", nl=False, err=True)
        click.echo(line and f"\r{' ' * len(line)}\r", nl=False, err=True)

    counter = threading.Thread(target=show)
    counter.start()
    try:
        yield
    finally:
        done.set()
        counter.join()
