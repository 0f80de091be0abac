import sys
from pathlib import Path

import click

from torquewatch.checkup import check_everything
from torquewatch.cli import common, options
from torquewatch.system.text import printable
from torquewatch.watchdog import Watchdog

_COLOURS = {"ok": "green", "note": "yellow", "fault": "red"}


@click.command()
@options.config_option
def check(config: Path | None) -> None:
    """Check the config, rules, rights, commands and scheduler."""
    statuses = []
    for item in check_everything(Watchdog(common.open_site(config))):
        level = click.style(f"{item.level:<5}", fg=_COLOURS[item.level])
        click.echo(f"{level}  {item.topic:<10}  {printable(item.text)}")
        if item.fix:
            click.echo(f"{'':19}fix: {printable(item.fix)}")
        if item.level == "fault":
            statuses.append(item.exit_status)
    sys.exit(min(statuses, default=0))
