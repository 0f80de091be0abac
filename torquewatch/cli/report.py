import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.outputs import report as outputs
from torquewatch.reading.tracker import ReadLimits
from torquewatch.watchdog import Watchdog, assess_saved


@click.command()
@options.config_option
@options.from_option
@options.format_option
@click.option(
    "--all", "everything", is_flag=True, help="List every finding, not ten of each cause."
)
@click.option(
    "--thorough", is_flag=True, help="Ask the scheduler about every blocked job, however many."
)
def report(
    config: Path | None, saved: Path | None, output: str, everything: bool, thorough: bool
) -> None:
    """Say what is stuck and why. Changes nothing."""
    site = common.open_site(config)
    if saved:
        with common.progress("Reading the files"):
            assessment = assess_saved(site, saved)
    else:
        watchdog = Watchdog(site, limits=ReadLimits(every_blocked_job=thorough))
        with common.progress("Reading the queue", watchdog.cluster.progress):
            assessment = watchdog.report()
    if output == "json":
        common.print_json(outputs.as_json(assessment))
    else:
        common.print_lines(outputs.as_text(assessment, everything))
    sys.exit(assessment.exit_status)
