from contextlib import closing
from pathlib import Path

import click
import msgspec

from torquewatch.cli import common, options
from torquewatch.cli.since import HELP, moment
from torquewatch.cluster.selection import Selection
from torquewatch.journal.search import search
from torquewatch.journal.store import Journal
from torquewatch.outputs.history import shortened, story
from torquewatch.settings.config import load_config
from torquewatch.system.clock import Clock
from torquewatch.system.text import iso_time

_OF_A_PART = 10_000
_OF_ALL = 50
_MOST_EVENTS_A_LINE = 16


@click.command()
@click.argument("subject", required=False, metavar="[JOB|NODE]")
@options.config_option
@options.format_option
@options.selection_options
@click.option("--since", type=moment, metavar="WHEN", help=HELP)
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, 10**7),
    help="The newest so many entries.  [default: 50; 10,000 with JOB, NODE or --since]",
)
@click.option(
    "--all", "everything", is_flag=True, help="Show each step of a repair on its own line."
)
def history(
    subject: str | None, config: Path | None, output: str, selection: Selection,
    since: float | None, limit: int | None, everything: bool,
) -> None:  # fmt: skip
    """Show what was seen and done, or the whole story of one job."""
    if subject is not None and not ((subject := subject.strip()) and subject.isprintable()):
        raise click.BadParameter("give a job id or a node's name", param_hint="JOB|NODE")
    folder = load_config(options.config_path(config)).state_dir
    most = limit or (_OF_A_PART if subject or since is not None else _OF_ALL)
    short = not (subject or everything or output == "json")
    wanted = (most + 1) * (_MOST_EVENTS_A_LINE if short else 1)
    with closing(Journal(folder, Clock(), writable=False)) as journal:
        exists = journal.was_created
        events = search(journal, subject, selection, since or 0, wanted) if exists else []
        if selection.rules:
            _refuse_unknown_rules(config, journal, selection, {event.rule for event in events})
    events = shortened(events) if short else events
    is_part = bool(subject or selection or since is not None)
    if len(events) > most and is_part and not limit:
        click.echo(f"Only the newest {most:,} entries are shown; --limit shows more.", err=True)
    events = events[-most:]
    if output == "json":
        common.print_json(
            [msgspec.to_builtins(event) | {"at": iso_time(event.at)} for event in events]
        )
    else:
        lines = [line for event in events for line in story(event, in_full=bool(subject))]
        nothing = "Nothing that matches" if is_part else "Nothing"
        common.print_lines(lines or [f"{nothing} is recorded in {journal.path}."])


def _refuse_unknown_rules(
    config: Path | None, journal: Journal, selection: Selection, seen: set[str]
) -> None:
    """A rule that the site has since removed is still known, if the journal has its entries."""
    if not (unseen := {name.lower() for name in selection.rules} - seen):
        return
    rules = common.open_site(config).rules
    others = (Selection(rules=[name]) for name in sorted(unseen - rules.keys()))
    for other in others:
        if not (journal.was_created and search(journal, None, other, 0, 1)):
            other.refuse_unknown_rules(rules)
