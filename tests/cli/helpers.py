"""Running a command with a watcher's config."""

from tests.helpers import cli


def run(watcher, *words, **options):
    return cli(*words, config=watcher.config_path, **options)
