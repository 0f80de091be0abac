from contextlib import closing
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cli.since import HELP, moment
from torquewatch.journal.store import Journal
from torquewatch.journal.tallies import Period, read_period
from torquewatch.outputs import summary as outputs
from torquewatch.outputs.totals import add_up
from torquewatch.settings.config import load_config
from torquewatch.system.clock import Clock


@click.command()
@options.config_option
@options.format_option
@click.option("--since", type=moment, default="30d", show_default=True, metavar="WHEN", help=HELP)
def summary(config: Path | None, output: str, since: float) -> None:
    """Count the jobs that were stuck and repaired, and the core-hours freed."""
    folder, clock = load_config(options.config_path(config)).state_dir, Clock()
    with closing(Journal(folder, clock, writable=False)) as journal:
        period = read_period(journal, since) if journal.was_created else Period({}, None)
    result = outputs.Summary(since, clock.wall(), period.first_entry_at, add_up(period.by_rule))
    if output == "json":
        common.print_json(outputs.as_json(result))
    else:
        common.print_lines(outputs.as_text(result))
