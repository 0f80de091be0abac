"""What the tests of several commands share."""

import sqlite3
from contextlib import closing

from tests.helpers import CHECKOUT, cli
from tests.lab.watcher import write_site


def run(watcher, *words, **options):
    return cli(*words, config=watcher.config_path, **options)


def old_journal(folder):
    """Returns a config whose journal was written by version 0.1.1."""
    (folder / "state").mkdir()
    with closing(sqlite3.connect(folder / "state/journal.sqlite")) as database:
        database.executescript((CHECKOUT / "tests/data/journal-format-1.sql").read_text())
    return write_site(folder)
