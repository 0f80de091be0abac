from pathlib import Path

import click
import msgspec

from torquewatch.cli import common, options
from torquewatch.journal.store import Journal
from torquewatch.outputs.history import shortened, story
from torquewatch.settings.config import load_config
from torquewatch.system.clock import Clock
from torquewatch.system.text import iso_time

_OF_ONE_SUBJECT = 10_000
_OF_ALL = 50
_MOST_EVENTS_A_LINE = 16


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
@click.option(
    "--all", "everything", is_flag=True, help="Show each step of a repair on its own line."
)
def history(
    subject: str | None, config: Path | None, output: str, limit: int | None, everything: bool
) -> None:
    """Show what was seen and done, or the whole story of one job."""
    journal = Journal(load_config(options.config_path(config)).state_dir, Clock(), writable=False)
    most = limit or (_OF_ONE_SUBJECT if subject else _OF_ALL)
    if not journal.was_created:
        events = []
    elif subject or everything or output == "json":
        events = journal.events(subject, most)
    else:
        events = shortened(journal.events(None, most * _MOST_EVENTS_A_LINE))[-most:]
    if output == "json":
        common.print_json(
            [msgspec.to_builtins(event) | {"at": iso_time(event.at)} for event in events]
        )
    else:
        lines = [line for event in events for line in story(event, in_full=bool(subject))]
        common.print_lines(lines or [f"Nothing is recorded in {journal.path}."])
