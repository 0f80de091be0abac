import sys
from contextlib import closing
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.journal.daemon_lock import is_polling
from torquewatch.journal.state import State
from torquewatch.journal.store import Journal
from torquewatch.outputs import nagios
from torquewatch.outputs import status as outputs
from torquewatch.settings.config import Config, load_config
from torquewatch.system.clock import Clock
from torquewatch.system.errors import TorquewatchError, cannot_open


class _Plugin(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The usual status for a mistyped option is 2, which Nagios takes for CRITICAL."""
        as_plugin = any(word.lower() in ("nagios", "--format=nagios") for word in args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if not as_plugin:
                raise
            click.echo(nagios.line(nagios.Level.UNKNOWN, error.format_message()))
            sys.exit(int(nagios.Level.UNKNOWN))


@click.command(cls=_Plugin)
@options.config_option
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json", "nagios"], case_sensitive=False),
    default="text",
    help="Text for people, JSON, or the line and exit status of a monitoring plugin.",
)
def status(config: Path | None, output: str) -> None:
    """Show what the daemon may do, has left to spend, and is waiting for."""
    if output == "nagios":
        level, line = _as_plugin(config)
        click.echo(line)
        sys.exit(int(level))
    elif output == "json":
        common.print_json(outputs.as_json(*_read(config)))
    else:
        common.print_lines(outputs.as_text(*_read(config)))


def _read(config: Path | None) -> tuple[Config, State, bool]:
    settings = load_config(options.config_path(config))
    with closing(Journal(settings.state_dir, Clock(), writable=False)) as journal:
        state = journal.load() if journal.was_created else State()
    return settings, state, is_polling(state, settings.state_dir)


def _as_plugin(config: Path | None) -> tuple[nagios.Level, str]:
    """A plugin gives its own failure on stdout, as UNKNOWN. Our usual 2 would mean CRITICAL."""
    try:
        _, state, polling = _read(config)
    except (TorquewatchError, OSError) as error:
        why = cannot_open(error) if isinstance(error, OSError) else str(error)
        return nagios.Level.UNKNOWN, nagios.line(nagios.Level.UNKNOWN, why)
    return nagios.check(state, polling)
