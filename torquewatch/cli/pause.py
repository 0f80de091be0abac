from pathlib import Path

import click

from torquewatch.cli import controls, options


@click.command()
@options.config_option
@controls.why_option
@controls.for_option
@controls.until_option
def pause(config: Path | None, why: str | None, length: str | None, until: str | None) -> None:
    """Stop all repairs for a time. The daemon keeps watching."""
    controls.set_controls(config, "pause", [""], why, controls.seconds_until_end(length, until))
