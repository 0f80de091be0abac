from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.journal.state import State
from torquewatch.journal.store import Journal
from torquewatch.outputs import status as outputs
from torquewatch.settings.config import load_config
from torquewatch.system.clock import Clock


@click.command()
@options.config_option
@options.format_option
def status(config: Path | None, output: str) -> None:
    """Show what the daemon may do, has left to spend, and is waiting for."""
    settings = load_config(options.config_path(config))
    journal = Journal(settings.state_dir, Clock(), writable=False)
    state = journal.load() if journal.was_created else State()
    if output == "json":
        common.print_json(outputs.as_json(settings, state))
    else:
        common.print_lines(outputs.as_text(settings, state))
