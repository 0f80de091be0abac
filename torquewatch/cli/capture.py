import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.reading.capture import RecordingRunner
from torquewatch.reading.tracker import ReadLimits
from torquewatch.system.errors import ConfigError, ReadError
from torquewatch.system.process import SystemRunner
from torquewatch.system.text import counted, printable
from torquewatch.torque import story
from torquewatch.watchdog import Watchdog


@click.command()
@click.argument(
    "folder", type=click.Path(path_type=Path, file_okay=False, readable=False), metavar="DIR"
)
@options.config_option
@click.option(
    "--thorough", is_flag=True, help="Ask the scheduler about every blocked job, however many."
)
@click.option(
    "--job",
    "jobs",
    multiple=True,
    type=options.job_id,
    metavar="JOB",
    help="Also save all that `explain` needs for this job. May be repeated.",
)
def capture(folder: Path, config: Path | None, thorough: bool, jobs: tuple[str, ...]) -> None:
    """Save what a poll reads, without jobs' environments, for --from."""
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; name a new folder")
    site = common.open_site(config)
    recorder = RecordingRunner(SystemRunner(site.config.command_path))
    watchdog = Watchdog(site, recorder, limits=ReadLimits(every_blocked_job=thorough))
    with common.progress("Reading the queue", watchdog.cluster.progress):
        assessment = watchdog.report(jobs)
    snapshot = assessment.snapshot
    if "jobs" in snapshot.failed:
        raise ReadError(snapshot.unknown["jobs"])
    try:
        logs = site.config.torque_home / "server_logs"
        lines = [line for job in jobs for line in story.lines_about(job, logs)]
        files = recorder.save(folder, snapshot, lines)
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    click.echo(f"Saved {counted(snapshot.size, 'job')} in {counted(files, 'file')}.")
    for line in assessment.unknown:
        click.echo(printable(f"Not known: {line}"))
    sys.exit(3 if snapshot.unreadable else 0)
