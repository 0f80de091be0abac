import sys
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cluster.ids import covers
from torquewatch.outputs.history import short_lines
from torquewatch.outputs.report import decision_lines
from torquewatch.system.errors import ReadError
from torquewatch.system.text import counted, printable
from torquewatch.watchdog import Watchdog


@click.command()
@click.argument("jobs", nargs=-1, type=options.job_id, metavar="[JOB]...")
@options.config_option
@click.option(
    "--yes", "-y", is_flag=True, help="Carry out due repairs without asking. Vouches for nothing."
)
def repair(jobs: tuple[str, ...], config: Path | None, yes: bool) -> None:
    """Show the plan, ask, and carry it out.

    It does only what the config allows. Where a repair lacks proof, you can vouch for it.
    """
    site = common.open_site(config)
    site.refuse_unsafe_files()
    watchdog = Watchdog(site)
    with common.progress("Reading the queue"):
        shown = watchdog.prepare(jobs)
    if shown.snapshot.unreadable:
        raise ReadError("; ".join(shown.unknown))
    decisions = [d for d in shown.stuck if d.finding.job or d.finding.rule.file.repair]
    if jobs:
        decisions = [d for d in decisions if any(covers(j, d.finding.subject) for j in jobs)]
    for job in jobs:
        if not any(covers(job, decision.finding.subject) for decision in decisions):
            click.echo(f"{job}: no rule finds it stuck")
    chosen = []
    for decision in decisions:
        common.print_lines(decision_lines(decision))
        if decision.will_act:
            chosen.append((decision, False))
        elif decision.question:
            vouched = watchdog.if_vouched(shown, decision)
            if not vouched.will_act:
                click.echo(printable(f"    even if you vouched for it: {vouched.reason}"))
            elif not yes:
                common.print_lines(
                    f"    if so: {printable(' '.join(command))}" for command in vouched.commands
                )
                if click.confirm(printable(decision.question)):
                    chosen.append((vouched, True))
    if chosen and not yes and not click.confirm(f"Carry out {counted(len(chosen), 'repair')}?"):
        chosen = []
    events = watchdog.repair(shown, chosen)
    common.print_lines(short_lines(events) or ["Nothing was changed."])
    mended = {e.subject for e in events if e.kind == "result" and e.detail["outcome"] == "worked"}
    sys.exit(int(any(decision.finding.subject not in mended for decision in decisions)))
