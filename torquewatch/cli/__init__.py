"""The command line. Commands import what they need when they run, which keeps --help quick."""

import os
from pathlib import Path
from typing import Any

import click

from torquewatch import __version__
from torquewatch.cli import (
    capture,
    check,
    controls,
    demo,
    explain,
    export,
    fits,
    history,
    repair,
    report,
    rules,
    run,
    status,
)
from torquewatch.cli.common import config_option
from torquewatch.system.errors import TorquewatchError
from torquewatch.system.text import printable


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if os.environ.get("NO_COLOR"):
            ctx.color = False
        try:
            return super().invoke(ctx)
        except TorquewatchError as error:
            click.echo(f"torquewatch: {printable(str(error))}", err=True)
            ctx.exit(error.exit_status)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="torquewatch")
@config_option
@click.pass_context
def torquewatch(ctx: click.Context, config: Path | None) -> None:
    """Finds jobs that are stuck on a TORQUE cluster, says why, and repairs them.

    Exit status: 0 nothing stuck, 1 something stuck, 2 wrong usage or config, 3 cluster unreadable.
    """
    ctx.obj = config


for _command in (
    capture.capture, check.check, controls.ignore, controls.pause, controls.resume, demo.demo,
    explain.explain, export.export, fits.fits, history.history, repair.repair, report.report,
    rules.rules, run.run, status.status,
):  # fmt: skip
    torquewatch.add_command(_command)


def main() -> None:
    torquewatch(prog_name="torquewatch")
