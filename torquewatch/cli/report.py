import sys
from dataclasses import replace
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cluster.node import marking_may_be_off
from torquewatch.journal.state import Memory
from torquewatch.outputs import report as outputs
from torquewatch.plan.assess import assess
from torquewatch.reading.cache import ReadLimits
from torquewatch.reading.saved import read_saved
from torquewatch.watchdog import Watchdog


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
            snapshot = read_saved(saved)
            nodes = marking_may_be_off(snapshot.nodes, site.config.may_be_off)
            assessment = assess(site, replace(snapshot, nodes=nodes), Memory())
        else:
            watchdog = Watchdog(site, limits=ReadLimits(routine=sys.maxsize) if thorough else None)
            memory, fault = watchdog.borrow_memory()
            assessment = replace(watchdog.assess(memory), journal_fault=fault)
    if output == "json":
        common.print_json(outputs.as_json(assessment))
    else:
        common.print_lines(outputs.as_text(assessment, everything))
    sys.exit(assessment.exit_status)
