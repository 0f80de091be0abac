from functools import partial
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.daemon.log import log_poll, start_logging
from torquewatch.daemon.loop import Daemon


@click.command()
@options.config_option
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="One line of text, or of JSON, for each entry.",
)
@click.option(
    "--verbose", "-v", is_flag=True, help="Log each step of a repair on its own line, as JSON does."
)
def run(config: Path | None, log_format: str, verbose: bool) -> None:
    """Watch the cluster, and repair what the config allows.

    SIGTERM stops it cleanly. SIGHUP reloads the config and rules.
    """
    site = common.open_site(config)
    site.refuse_unsafe_files()
    as_json = log_format == "json"
    start_logging(as_json)
    Daemon(site, on_poll=partial(log_poll, every_event=verbose or as_json)).run()
