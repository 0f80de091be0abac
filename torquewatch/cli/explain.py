import contextlib
import sys
from dataclasses import replace
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.journal.state import Memory
from torquewatch.journal.store import Event, Journal
from torquewatch.outputs import explanation
from torquewatch.plan.assess import assess
from torquewatch.reading.saved import read_saved
from torquewatch.system.errors import ConfigError, JournalError, ReadError
from torquewatch.watchdog import Watchdog


@click.command()
@click.argument("job", type=options.job_id)
@options.config_option
@options.from_option
@options.format_option
def explain(job: str, config: Path | None, saved: Path | None, output: str) -> None:
    """Say why a job is not running, and what happens next."""
    site = common.open_site(config, for_any_user=True)
    history: list[Event] = []
    memory, fault = Memory(), ""
    with common.progress("Reading the job"):
        if saved:
            snapshot = read_saved(saved)
        else:
            watchdog = Watchdog(site)
            memory, fault = watchdog.borrow_memory()
            with contextlib.suppress(JournalError):
                history = Journal(site.config.state_dir, watchdog.clock, writable=False).events(
                    job, 200
                )
            snapshot = watchdog.cluster.look(None, job, ("nodes", "queues", "scheduler"))
    if "jobs" in snapshot.unknown:
        raise ReadError(snapshot.unknown["jobs"])
    record = snapshot.find(job)
    if record is None:
        doubt = snapshot.unknown.get("untrustworthy")
        raise ConfigError(
            f"no job {job} was found"
            + (f"; {doubt}" if doubt else f"; try `torquewatch history {job}`")
        )
    assessment = replace(assess(site, snapshot, memory), journal_fault=fault)
    told = explanation.explain(assessment, record, history)
    if output == "json":
        common.print_json(told)
    else:
        common.print_lines(explanation.as_text(told))
    sys.exit(int(bool(told["findings"])))
