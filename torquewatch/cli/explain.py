import contextlib
import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.journal.state import Event
from torquewatch.journal.store import Journal
from torquewatch.outputs import explanation
from torquewatch.system.errors import ConfigError, JournalError, ReadError
from torquewatch.watchdog import Watchdog, assess_saved


@click.command()
@click.argument("job", type=options.job_id)
@options.config_option
@options.from_option
@options.format_option
def explain(job: str, config: Path | None, saved: Path | None, output: str) -> None:
    """Say why a job is not running, and what happens next."""
    site = common.open_site(config, for_any_user=True)
    history: list[Event] = []
    with common.progress("Reading the job"):
        if saved:
            assessment = assess_saved(site, saved)
        else:
            watchdog = Watchdog(site)
            with contextlib.suppress(JournalError):
                journal = Journal(site.config.state_dir, watchdog.clock, writable=False)
                history = journal.events(job, 200)
            assessment = watchdog.explain(job)
    snapshot = assessment.snapshot
    if "jobs" in snapshot.unknown:
        raise ReadError(snapshot.unknown["jobs"])
    record = snapshot.find(job)
    if record is None:
        doubt = snapshot.unknown.get("untrustworthy")
        raise ConfigError(
            f"no job {job} was found"
            + (f"; {doubt}" if doubt else f"; try `torquewatch history {job}`")
        )
    told = explanation.explain(assessment, record, history)
    if output == "json":
        common.print_json(told)
    else:
        common.print_lines(explanation.as_text(told))
    sys.exit(int(bool(told["findings"])))
