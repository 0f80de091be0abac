"""The command line. Only the command that runs is imported, which keeps every start quick."""

import atexit
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Any

import click

from torquewatch import __version__
from torquewatch.cli import failures
from torquewatch.cli.options import config_option

# For --help and completion, the first line of each command's help. The command is cli/NAME.py.
SUMMARIES = {
    "capture": "Save what a poll reads, without jobs' environments, for --from.",
    "check": "Check the config, rules, rights, commands and scheduler.",
    "demo": "Watch the daemon repair five failures on a simulated cluster.",
    "explain": "Say why a job is not running, or how it ended.",
    "export": "Print a file that comes with the program.",
    "fits": "Say whether a request could ever run here.",
    "history": "Show what was seen and done, or the whole story of one job.",
    "ignore": "Leave jobs, a user, a queue or a node alone for a time.",
    "pause": "Stop all repairs for a time. The daemon keeps watching.",
    "repair": "Show the plan, ask once for each cause, and carry it out.",
    "report": "Say what is stuck and why. Changes nothing.",
    "resume": "End a pause, or restart a stopped rule.",
    "rules": "List, show and test the rules.",
    "run": "Watch the cluster, and repair what the config allows.",
    "status": "Show what the daemon may do, has left to spend, and is waiting for.",
    "summary": "Count the jobs that were stuck and repaired, and the core-hours freed.",
}


def load_command(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
    return command


class _Group(click.Group):
    """Lists a stand-in for each command, and imports the real one when it is called."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with failures.in_one_line():  # --help and --version print from here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if os.environ.get("NO_COLOR"):
            ctx.color = False
        with failures.in_one_line():
            return super().invoke(ctx)


@click.group(
    cls=_Group,
    commands=[click.Command(name, help=summary) for name, summary in SUMMARIES.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="torquewatch")
@config_option
@click.pass_context
def torquewatch(ctx: click.Context, config: Path | None) -> None:
    """Finds jobs that are stuck on a TORQUE cluster, says why, and repairs them.

    Exit status: 0 nothing stuck, 1 something stuck, 2 wrong usage or config, 3 cluster unreadable.
    """
    ctx.obj = config


def main() -> None:
    atexit.register(gc.freeze)  # skips the garbage collection at exit, which takes 30 ms
    try:
        torquewatch(prog_name="torquewatch")
    except Exception:  # a fault in torquewatch: show the traceback, but do not exit 1, "stuck"
        sys.excepthook(*sys.exc_info())
        sys.exit(failures.NO_ANSWER)
