import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cli.failures import NO_ANSWER
from torquewatch.cluster.ids import covers
from torquewatch.cluster.selection import Selection
from torquewatch.journal.state import Event
from torquewatch.outputs.history import short_lines
from torquewatch.outputs.offers import left_lines, offer_lines
from torquewatch.outputs.selecting import narrow
from torquewatch.plan.decision import Decision
from torquewatch.plan.offers import Offer, make_offers
from torquewatch.reading.tracker import ReadLimits
from torquewatch.settings.config import WORDS, Word
from torquewatch.system.account import who
from torquewatch.system.errors import ReadError
from torquewatch.system.text import counted, printable, unknown_name
from torquewatch.watchdog import Watchdog

_TOLD_IN_FULL = 10  # repairs


def _words(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[Word]:
    names = [name.lower() for text in given for name in text.replace(",", " ").split()]
    if wrong := [name for name in names if name not in WORDS]:
        raise click.BadParameter(unknown_name("word", wrong[0], WORDS))
    return [word for word in WORDS if word in names]


@click.command()
@click.argument("jobs", nargs=-1, type=options.job_id, metavar="[JOB]...")
@options.config_option
@options.selection_options
@click.option(
    "--allow", multiple=True, metavar="WORD", callback=_words, help="Allow this too, for this run."
)
@click.option(
    "--budget",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Make up to N repairs, whatever is left of the hourly budgets.",
)
@click.option("--all", "everything", is_flag=True, help="List every job and every command.")
@click.option(
    "--yes", "-y", is_flag=True, help="Carry out due repairs without asking. Vouches for nothing."
)
def repair(
    jobs: tuple[str, ...], config: Path | None, selection: Selection, allow: list[Word],
    budget: int | None, everything: bool, yes: bool,
) -> None:  # fmt: skip
    """Show the plan, ask once for each cause, and carry it out.

    It does only what the config or --allow allows. Where a repair lacks proof, you can vouch.
    """
    usual = common.open_site(config)
    selection.refuse_unknown_rules(usual.rules)
    site = usual.for_one_run(allow, past_budgets=budget is not None)
    site.refuse_unsafe_files()
    watchdog = Watchdog(site, limits=ReadLimits(every_blocked_job=not jobs))
    with common.progress("Reading the queue", watchdog.cluster.progress):
        shown = watchdog.prepare(jobs)
    if shown.snapshot.unreadable:
        raise ReadError("; ".join(shown.unknown))
    decisions = _selected(shown.stuck, jobs, selection)
    offers, left = make_offers(site.config, shown, decisions, may_ask=not yes)
    if left:
        common.print_lines(left_lines(left, everything))
    accepted = []
    for offer in _within(budget, offers):
        common.print_lines(offer_lines(offer, everything))
        if "release" not in usual.config.allow and any(d.sets_a_hold for d in offer.decisions):
            click.echo(
                "  note: the config does not allow the daemon to lift these holds. When they are "
                "due, run: torquewatch repair --allow release"
            )
        if yes or click.confirm(printable(offer.question)):
            accepted.append(offer)
    with common.progress("Repairing"):
        events = watchdog.repair(shown, accepted, who())
    in_full = everything or sum(len(offer.decisions) for offer in accepted) <= _TOLD_IN_FULL
    common.print_lines(
        [*(short_lines if in_full else _in_brief)(events)] or ["Nothing was changed."]
    )
    scope = narrow(shown, selection, site.rules)[1]
    partly_blind = shown.missed_jobs or shown.snapshot.failed or scope.unchecked
    for line in (*shown.unknown, *scope.doubts) if partly_blind else ():
        click.echo(f"Not known: {printable(line)}")
    mended = {event.subject for event in events if _worked(event)}
    unmended = any(decision.finding.subject not in mended for decision in decisions)
    sys.exit(NO_ANSWER if partly_blind else int(unmended))


def _selected(
    stuck: Sequence[Decision], jobs: Sequence[str], selection: Selection
) -> list[Decision]:
    wanted = [
        d
        for d in stuck
        if (d.finding.job or d.finding.rule.file.repair)
        and d.finding.is_in(selection)
        and (not jobs or any(covers(job, d.finding.subject) for job in jobs))
    ]
    for job in jobs:
        if not any(covers(job, decision.finding.subject) for decision in stuck):
            click.echo(f"{job}: no rule finds it stuck")
        elif not any(covers(job, decision.finding.subject) for decision in wanted):
            click.echo(f"{job}: it is stuck, but --rule, --user, --queue or --node leaves it out")
    return wanted


def _within(budget: int | None, offers: Sequence[Offer]) -> Iterator[Offer]:
    """The first `budget` repairs."""
    total = sum(len(offer.decisions) for offer in offers)
    left = total if budget is None else budget
    if left < total:
        click.echo(f"\n--budget {left:,} leaves out {counted(total - left, 'repair')}.")
    for offer in offers:
        if decisions := offer.decisions[:left]:
            left -= len(decisions)
            yield Offer(decisions, offer.to_vouch_for)


def _worked(event: Event) -> bool:
    return event.kind == "result" and event.detail["outcome"] == "worked"


def _in_brief(events: Sequence[Event]) -> Iterator[str]:
    """Counts what worked, and tells the rest in full."""
    worked = {(event.rule, event.subject) for event in events if _worked(event)}
    failed = {(e.rule, e.subject) for e in events if e.kind == "result" and not _worked(e)}
    fine = worked - failed
    yield from short_lines([event for event in events if (event.rule, event.subject) not in fine])
    for rule, count in Counter(rule for rule, _ in fine).items():
        yield f"{rule}: {counted(count, 'repair')} took effect. `torquewatch history` has each step"
