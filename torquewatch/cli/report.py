import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.outputs import report as outputs
from torquewatch.reading.cache import ReadLimits
from torquewatch.watchdog import Watchdog, assess_saved


@click.command()
@options.config_option
@options.from_option
@options.format_option
@click.option(
    "--all", "everything", is_flag=True, help="List every finding, not ten of each cause."
)
@click.option(
    "--thorough", is_flag=True, help="Read every job of a large queue, however long it takes."
)
def report(
    config: Path | None, saved: Path | None, output: str, everything: bool, thorough: bool
) -> None:
    """Say what is stuck and why. Changes nothing."""
    site = common.open_site(config)
    with common.progress("Reading the queue"):
        if saved:
            assessment = assess_saved(site, saved)
        else:
            limits = ReadLimits(routine=sys.maxsize) if thorough else None
            assessment = Watchdog(site, limits=limits).report()
    if output == "json":
        common.print_json(outputs.as_json(assessment))
    else:
        common.print_lines(outputs.as_text(assessment, everything))
    sys.exit(assessment.exit_status)
