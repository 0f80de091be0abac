"""The plan that `repair` shows, as tables."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from torquewatch.plan.decision import Decision
from torquewatch.plan.offers import Offer
from torquewatch.system.text import counted, listed, printable, span

_SHOWN = 15


def offer_lines(offer: Offer, everything: bool) -> Iterator[str]:
    decisions = offer.decisions
    rules = ", ".join(dict.fromkeys(d.finding.rule.name for d in decisions))
    yield click.style(f"\n{rules}  ({counted(len(decisions), 'repair')})", bold=True)
    commands = ["; ".join(map(shlex.join, d.commands)) for d in decisions]
    yield from _table(decisions, "WOULD RUN", commands, everything)
    for finding in {d.finding.rule.name: d.finding for d in decisions}.values():
        yield printable(f"  for example {finding.subject}: {finding.summary}")
    notes = Counter(d.reason.removeprefix("due now").lstrip("; ") for d in decisions)
    for note, count in notes.items():
        share = f" on {count:,} of them" if count < len(decisions) else ""
        if note:
            yield printable(f"  note{share}: {note}")


def left_lines(decisions: Sequence[Decision], everything: bool) -> Iterator[str]:
    yield click.style(f"\nNot repaired by this run  ({len(decisions):,})", bold=True)
    reasons = [f"[{d.finding.rule.name}] {d.reason}" for d in decisions]
    yield from _table(decisions, "WHY NOT", reasons, everything)
    if lacking := dict.fromkeys(word for d in decisions for word in d.not_allowed):
        yield f"  To allow that for one run, add: --allow {','.join(lacking)}"
    if over := sum(d.over_budget for d in decisions):
        yield f"  {counted(over, 'repair')} would exceed the hourly budget; see --budget"


def _table(
    decisions: Sequence[Decision], title: str, texts: Sequence[str], everything: bool
) -> Iterator[str]:
    shown = decisions if everything else decisions[:_SHOWN]
    rows = [("JOB OR NODE", "USER", "QUEUE", "STUCK", title)]
    for decision, text in zip(shown, texts, strict=False):
        job, stuck = decision.finding.job, decision.stuck_for
        whose = (job.owner, job.queue) if job else ("", "")
        rows.append((decision.finding.subject, *whose, "?" if stuck is None else span(stuck), text))
    cells = [[*map(printable, row)] for row in rows]
    widths = [max(len(row[column]) for row in cells) for column in range(4)]
    for row in cells:
        yield "  " + "  ".join([*map(str.ljust, row, widths), row[-1]])
    if rest := decisions[len(shown) :]:
        owners = Counter(d.finding.job.owner for d in rest if d.finding.job).most_common()
        whose_else = listed([f"{owner} {count:,}" for owner, count in owners])
        yield printable(f"  ... and {len(rest):,} more ({whose_else}); --all shows them")
