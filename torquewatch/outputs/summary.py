"""What was stuck and repaired in a period, as text and as JSON, for `summary`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torquewatch.outputs.totals import Figures, Totals
from torquewatch.system.text import counted, iso_time, listed, local_time, printable, span

_HOW_COUNTED = (
    "Core-hours are a job's cores times the time that it was stuck until its repair was made or\n"
    "was due. Jobs that could never run count for none."
)


@dataclass(frozen=True)
class Summary:
    since: float
    until: float
    first_entry_at: float | None
    totals: Totals

    @property
    def covers_period(self) -> bool:
        return self.first_entry_at is not None and self.first_entry_at <= self.since


def as_json(summary: Summary) -> dict[str, Any]:
    totals, first = summary.totals, summary.first_entry_at
    return {
        "since": iso_time(summary.since),
        "until": iso_time(summary.until),
        "journal_starts": None if first is None else iso_time(first),
        "covers_period": summary.covers_period,
        "total": asdict(totals.total),
        "causes": [{"rule": rule, **asdict(figures)} for rule, figures in totals.causes.items()],
        "faults": [{"rule": rule, **asdict(fault)} for rule, fault in totals.faults.items()],
        **{
            kind: [{"name": name, "stuck": jobs} for name, jobs in ranked]
            for kind, ranked in totals.most_trouble.items()
        },
        "owner_unknown": totals.owner_unknown,
    }


def as_text(summary: Summary) -> Iterator[str]:
    totals, total = summary.totals, summary.totals.total
    yield f"{local_time(summary.since)} to {local_time(summary.until)}"
    if summary.first_entry_at is None:
        yield "The journal has no entries: no daemon has polled with it, or none found anything."
        return
    if not summary.covers_period:
        first = local_time(summary.first_entry_at)
        yield f"The journal does not reach back that far. Its first entry is from {first}."
    yield ""
    yield from _headlines(total)
    if totals.causes:
        yield ""
        yield from _table([*totals.causes.items(), ("all causes", total)], total)
    for block in _faults(totals), _most_trouble(totals), _footnotes(totals):
        if lines := [*block]:
            yield from ("", *lines)


def _headlines(total: Figures) -> Iterator[str]:
    if not total.stuck:
        yield "No stuck job is recorded."
        return
    removed = f" ({total.removed:,} of them deleted or purged)" if total.removed else ""
    handed = f", {total.handed_over:,} handed over to the owner" if total.handed_over else ""
    yield f"{counted(total.stuck, 'job')} stuck, {total.repaired:,} repaired{removed}{handed}."
    if total.repaired:
        times = total.median_seconds_to_repair, total.longest_seconds_to_repair
        yield (
            f"Time to repair: median {_time(times[0])}, longest {_time(times[1])}. "
            f"Core-hours freed: {_hours(total.core_hours_freed, total)}."
        )
    if total.would_repair:
        yield (
            f"{counted(total.would_repair, 'job')} would have been repaired, if the config had "
            f"allowed it. Core-hours that this would have freed: "
            f"{_hours(total.core_hours_would_free, total)}."
        )


def _time(seconds: int | None) -> str:
    return "-" if seconds is None else span(seconds)


def _hours(hours: float, figures: Figures) -> str:
    return "unknown" if figures.cores_unknown and not hours else f"{hours:,.1f}"


def _table(rows: Sequence[tuple[str, Figures]], total: Figures) -> Iterator[str]:
    columns: list[tuple[str, Callable[[Figures], str]]] = [("stuck", lambda f: f"{f.stuck:,}")]
    if total.repaired:
        columns += [
            ("repaired", lambda f: f"{f.repaired:,}"),
            ("median time", lambda f: _time(f.median_seconds_to_repair)),
            ("core-hours", lambda f: _hours(f.core_hours_freed, f)),
        ]
    if total.would_repair:
        columns += [
            ("would repair", lambda f: f"{f.would_repair:,}"),
            ("core-hours", lambda f: _hours(f.core_hours_would_free, f)),
        ]
    table = [["cause", *(title for title, _ in columns)]]
    table += [[name, *(cell(figures) for _, cell in columns)] for name, figures in rows]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])


def _faults(totals: Totals) -> Iterator[str]:
    if totals.faults:
        yield "Faults of nodes and the cluster"
    for rule, fault in totals.faults.items():
        word = "drained" if rule == "black-hole-node" else "repaired"
        done = {word: fault.repaired, f"would have been {word}": fault.would_repair}
        outcomes = "".join(f"; {text}: {listed(nodes)}" for text, nodes in done.items() if nodes)
        yield printable(f"  {rule}: {listed(fault.subjects)}{outcomes}")


def _most_trouble(totals: Totals) -> Iterator[str]:
    if any(totals.most_trouble.values()):
        yield "Most stuck jobs"
    for kind, ranked in totals.most_trouble.items():
        if ranked:
            yield printable(f"  {kind:<7} {', '.join(f'{name} ({n:,})' for name, n in ranked)}")


def _footnotes(totals: Totals) -> Iterator[str]:
    total = totals.total
    if total.repaired or total.would_repair:
        yield _HOW_COUNTED
    if total.cores_unknown:
        yield f"The core-hours leave out {counted(total.cores_unknown, 'job')} of unknown size."
    if totals.owner_unknown:
        yield f"The journal does not name the user of {counted(totals.owner_unknown, 'job')}."
