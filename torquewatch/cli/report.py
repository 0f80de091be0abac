import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cli.failures import NO_ANSWER
from torquewatch.cluster.selection import Selection
from torquewatch.outputs import report as outputs
from torquewatch.outputs.selecting import narrow
from torquewatch.reading.tracker import ReadLimits
from torquewatch.watchdog import Watchdog, assess_saved


@click.command()
@options.config_option
@options.from_option
@options.format_option
@options.selection_options
@click.option(
    "--all", "everything", is_flag=True, help="List every finding, not ten of each cause."
)
@click.option(
    "--thorough", is_flag=True, help="Ask the scheduler about every blocked job, however many."
)
@click.option(
    "--quiet", "-q", is_flag=True, help="Print nothing if nothing is stuck or unknown. For cron."
)
def report(
    config: Path | None, saved: Path | None, output: str, selection: Selection,
    everything: bool, thorough: bool, quiet: bool,
) -> None:  # fmt: skip
    """Say what is stuck and why. Changes nothing."""
    site = common.open_site(config)
    selection.refuse_unknown_rules(site.rules)
    if saved:
        with common.progress("Reading the files"):
            assessment = assess_saved(site, saved)
    else:
        watchdog = Watchdog(site, limits=ReadLimits(every_blocked_job=thorough))
        with common.progress("Reading the queue", watchdog.cluster.progress):
            assessment = watchdog.report()
    assessment, scope = narrow(assessment, selection, site.rules)
    status = NO_ANSWER if scope.unchecked else assessment.exit_status
    if quiet and not (status or assessment.unknown):
        return
    if output == "json":
        common.print_json(outputs.as_json(assessment, scope))
    else:
        common.print_lines(outputs.as_text(assessment, everything, scope))
    sys.exit(status)
