from pathlib import Path

import click
import msgspec

from torquewatch.cli import common, options
from torquewatch.journal.store import Journal
from torquewatch.outputs.history import story
from torquewatch.settings.config import load_config
from torquewatch.system.clock import Clock
from torquewatch.system.text import iso_time

_OF_ONE_SUBJECT = 10_000
_OF_ALL = 50


@click.command()
@click.argument("subject", required=False, metavar="[JOB|NODE]")
@options.config_option
@options.format_option
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, 10**7),
    help="The newest so many entries.  [default: 50, or all of one job's]",
)
def history(subject: str | None, config: Path | None, output: str, limit: int | None) -> None:
    """Show what was seen and done, or the whole story of one job."""
    journal = Journal(load_config(options.config_path(config)).state_dir, Clock(), writable=False)
    most = limit or (_OF_ONE_SUBJECT if subject else _OF_ALL)
    events = journal.events(subject, most) if journal.was_created else []
    if output == "json":
        common.print_json(
            [msgspec.to_builtins(event) | {"at": iso_time(event.at)} for event in events]
        )
    else:
        lines = [line for event in events for line in story(event, in_full=bool(subject))]
        common.print_lines(lines or [f"Nothing is recorded in {journal.path}."])
