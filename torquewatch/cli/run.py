from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.daemon.log import start_logging
from torquewatch.daemon.loop import Daemon


@click.command()
@options.config_option
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="One line of text, or of JSON, for each entry.",
)
def run(config: Path | None, log_format: str) -> None:
    """Watch the cluster, and repair what the config allows.

    SIGTERM stops it cleanly. SIGHUP reloads the config and rules.
    """
    site = common.open_site(config)
    site.refuse_unsafe_files()
    start_logging(as_json=log_format == "json")
    Daemon(site).run()
