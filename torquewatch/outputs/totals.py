"""The figures of `summary`. A job counts once in each figure, however often it was treated."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from statistics import median

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.journal.troubles import Troubles

# These jobs have no cores, and would never have got any.
_NEVER_RUN = ("dependency-never-met", "never-fits", "orphaned-array")
_MOST_RANKED = 5


@dataclass(frozen=True)
class Figures:
    stuck: int
    repaired: int
    removed: int  # of the repaired
    handed_over: int
    median_seconds_to_repair: int | None
    longest_seconds_to_repair: int | None
    core_hours_freed: float
    would_repair: int
    core_hours_would_free: float
    cores_unknown: int  # jobs that the core-hours leave out


@dataclass(frozen=True)
class Fault:
    """A rule about nodes or the cluster."""

    subjects: Sequence[str]
    repaired: Sequence[str]
    would_repair: Sequence[str]


@dataclass(frozen=True)
class Totals:
    total: Figures
    causes: Mapping[str, Figures]  # the most jobs first
    faults: Mapping[str, Fault]
    most_trouble: Mapping[str, Sequence[tuple[str, int]]]  # nodes, queues and users
    owner_unknown: int


def add_up(by_rule: Mapping[str, Troubles]) -> Totals:
    findings = {rule: t for rule, t in sorted(by_rule.items()) if not t.is_note}
    of_jobs = {rule: t for rule, t in findings.items() if is_job_id(t.subjects[0])}
    causes, together = {}, Troubles()
    for rule, troubles in of_jobs.items():
        counted = _as_counted(rule, troubles)
        causes[rule] = _figures(counted, len(set(counted.subjects)))
        together.add(counted)
    rows = dict(zip(together.subjects, count())).values()  # each job's last
    users, queues, node_lists = (
        Counter(map(column.__getitem__, rows))
        for column in (together.owners, together.queues, together.nodes)
    )
    nodes: Counter[str] = Counter()
    for names, jobs in node_lists.items():
        nodes.update(dict.fromkeys(names.split(), jobs))
    return Totals(
        total=_figures(together, len(rows)),
        causes=dict(sorted(causes.items(), key=lambda item: -item[1].stuck)),
        faults={rule: _fault(t) for rule, t in findings.items() if rule not in of_jobs},
        most_trouble={"nodes": _top(nodes), "queues": _top(queues), "users": _top(users)},
        owner_unknown=users[""],
    )


def _as_counted(rule: str, troubles: Troubles) -> Troubles:
    """A job that was repaired in the end is not also one that would have been."""
    would_free = dict(troubles.would_free)
    for job in would_free.keys() & troubles.repaired if would_free else ():
        del would_free[job]
    if rule in _NEVER_RUN:
        return replace(troubles, would_free=dict.fromkeys(would_free, 0), freed=0, cores_unknown=[])
    return replace(troubles, would_free=would_free)


def _figures(troubles: Troubles, stuck: int) -> Figures:
    seconds = troubles.seconds
    return Figures(
        stuck=stuck,
        repaired=len(set(troubles.repaired)),
        removed=len(set(troubles.removed)),
        handed_over=len(set(troubles.handed_over)),
        median_seconds_to_repair=round(median(seconds)) if seconds else None,
        longest_seconds_to_repair=round(max(seconds)) if seconds else None,
        core_hours_freed=round(troubles.freed / 3600, 2),
        would_repair=len(troubles.would_free),
        core_hours_would_free=round(sum(troubles.would_free.values()) / 3600, 2),
        cores_unknown=len(set(troubles.cores_unknown)),
    )


def _fault(troubles: Troubles) -> Fault:
    repaired = set(troubles.repaired)
    would_repair = troubles.would_free.keys() - repaired
    return Fault(sorted(set(troubles.subjects)), sorted(repaired), sorted(would_repair))


def _top(counts: Counter[str]) -> list[tuple[str, int]]:
    named: Iterable[tuple[str, int]] = (item for item in counts.items() if item[0])
    return sorted(named, key=lambda item: (-item[1], item[0]))[:_MOST_RANKED]
