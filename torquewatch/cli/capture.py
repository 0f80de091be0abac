import sys
from pathlib import Path

import click
from msgspec.structs import replace

from torquewatch.cli import common, options
from torquewatch.reading.cache import ReadLimits
from torquewatch.reading.capture import RecordingRunner
from torquewatch.site import Site
from torquewatch.system.errors import ConfigError, ReadError
from torquewatch.system.process import SystemRunner
from torquewatch.system.text import counted, printable
from torquewatch.watchdog import Watchdog


@click.command()
@click.argument(
    "folder", type=click.Path(path_type=Path, file_okay=False, readable=False), metavar="DIR"
)
@options.config_option
@click.option(
    "--thorough", is_flag=True, help="Save every job of a large queue, however long it takes."
)
def capture(folder: Path, config: Path | None, thorough: bool) -> None:
    """Save what a poll reads, without jobs' environments, for --from."""
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; name a new folder")
    site = common.open_site(config)
    recorder = RecordingRunner(SystemRunner(site.config.command_path))
    through_commands = Site(replace(site.config, reader="commands"), site.rules)
    watchdog = Watchdog(
        through_commands, recorder, limits=ReadLimits(routine=sys.maxsize) if thorough else None
    )
    with common.progress("Reading the queue"):
        assessment = watchdog.report()
    snapshot = assessment.snapshot
    if "jobs" in snapshot.failed:
        raise ReadError(snapshot.unknown["jobs"])
    try:
        files = recorder.save(folder, snapshot)
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    click.echo(f"Saved {counted(len(snapshot.states), 'job')} in {counted(files, 'file')}.")
    for line in assessment.unknown:
        click.echo(printable(f"Not known: {line}"))
    sys.exit(3 if snapshot.unreadable else 0)
