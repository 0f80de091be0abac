import contextlib
import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.journal.state import Event
from torquewatch.journal.store import Journal
from torquewatch.outputs import explanation
from torquewatch.system.errors import ConfigError, JournalError, ReadError
from torquewatch.torque import story
from torquewatch.watchdog import Watchdog, assess_saved


@click.command()
@click.argument("job", type=options.any_job_id)
@options.config_option
@options.from_option
@options.format_option
def explain(job: str, config: Path | None, saved: Path | None, output: str) -> None:
    """Say why a job is not running, or how it ended."""
    site = common.open_site(config, for_any_user=True)
    history: list[Event] = []
    with common.progress("Reading the job"):
        watchdog = None if saved else Watchdog(site)
        assessment = watchdog.explain(job) if watchdog else assess_saved(site, saved or Path())
        snapshot = assessment.snapshot
        if "jobs" in snapshot.unknown:
            raise ReadError(snapshot.unknown["jobs"])
        record = snapshot.find(snapshot.schedule.torque_id(job)) or _only_scheduled(snapshot, job)
        job_id = record.id if record else job
        if watchdog:
            with contextlib.suppress(JournalError):
                journal = Journal(site.config.state_dir, watchdog.clock, writable=False)
                history = journal.events(job_id, 200)
            log = story.lines_about(job_id, site.config.torque_home / "server_logs")
        else:
            path = Path(saved or "", "server.log")
            log = story.lines_in(job_id, path) if path.is_file() else []
    if record is None and not log:
        doubt = snapshot.unknown.get("untrustworthy")
        nowhere = f" in the queue or in {story.MOST_DAYS} days of the server's log"
        raise ConfigError(
            f"no job {job} was found"
            + (f"; {doubt}" if doubt else f"{nowhere}; try `torquewatch history {job}`")
        )
    told = explanation.explain(
        assessment, record or Job(log[-1].split(";")[4], "gone"), history, log
    )
    if output == "json":
        common.print_json(told)
    else:
        common.print_lines(explanation.as_text(told))
    sys.exit(int(any(finding["severity"] != "note" for finding in told["findings"])))


def _only_scheduled(snapshot: Snapshot, wanted: str) -> Job | None:
    """A job that the scheduler has, and has not passed on to TORQUE."""
    scheduled = snapshot.schedule.jobs.get(short := snapshot.schedule.torque_id(wanted))
    waits = scheduled and not scheduled.finished and scheduled.section != "active"
    return scheduled.as_torque_would_show_it(short) if scheduled and waits else None
