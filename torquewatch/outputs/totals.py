"""The figures of `summary`. A job counts once in each figure, however often it was treated."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from statistics import median

from torquewatch.journal.about import About
from torquewatch.journal.troubles import Troubles

# These jobs have no cores, and would never have got any.
_NEVER_RUN = ("dependency-never-met", "never-fits", "orphaned-array")
_REMOVING = ("delete", "purge", "remove")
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


@dataclass(frozen=True)
class _Jobs:
    stuck: set[str]
    repaired: set[str]
    removed: set[str]
    handed_over: set[str]
    would_repair: set[str]
    cores_unknown: set[str]
    seconds: list[float]  # of each repair
    freed: float  # core-seconds, as is the next
    would_free: float


def add_up(by_rule: Mapping[str, Troubles]) -> Totals:
    ranked = sorted(by_rule.items(), key=lambda item: (-len(item[1].due), item[0]))
    ranked = [(rule, t) for rule, t in ranked if not next(iter(t.about.values())).note]
    of_jobs = {rule: troubles for rule, troubles in ranked if troubles.of_jobs}
    jobs = {rule: _jobs(rule, troubles) for rule, troubles in of_jobs.items()}
    about: dict[str, About] = {}
    for troubles in of_jobs.values():
        about |= troubles.about
    stuck = _in_any([part.stuck for part in jobs.values()])
    known = [a for job, a in about.items() if job in stuck]
    users = Counter(map(attrgetter("owner"), known))
    nodes = Counter(map(attrgetter("cause"), known))
    nodes.update(chain.from_iterable([a.nodes for a in known if not a.cause]))
    return Totals(
        total=_figures([*jobs.values()], len(stuck)),
        causes={rule: _figures([part], len(part.stuck)) for rule, part in jobs.items()},
        faults={rule: _fault(troubles) for rule, troubles in ranked if not troubles.of_jobs},
        most_trouble={
            "nodes": _top(nodes),
            "queues": _top(Counter(map(attrgetter("queue"), known))),
            "users": _top(users),
        },
        owner_unknown=users[""],
    )


def _jobs(rule: str, troubles: Troubles) -> _Jobs:
    about, repairs = troubles.about, troubles.repaired
    repaired = {job for job, _ in repairs}
    would_repair = set(troubles.would_repair_at) - repaired
    freed, would_free, unknown = 0.0, 0.0, set()
    if rule not in _NEVER_RUN:
        for job, repair in repairs:
            if (cores := about[job].cores) is None:
                unknown.add(job)
            elif repair.action != "remove":  # a site's own rule for jobs that can never run
                freed += cores * max(0, repair.seconds)
        for job, at in troubles.would_repair_at.items():
            found = about[job]
            if found.cores is None:
                unknown.add(job)
            elif found.since and found.since < at and job not in repaired:
                would_free += found.cores * (at - found.since)
    return _Jobs(
        stuck=troubles.due,
        repaired=repaired,
        removed={job for job, repair in repairs if repair.action in _REMOVING},
        handed_over=troubles.handed_over,
        would_repair=would_repair,
        cores_unknown=unknown,
        seconds=[max(0, repair.seconds) for _, repair in repairs],
        freed=freed,
        would_free=would_free,
    )


def _figures(parts: Sequence[_Jobs], stuck: int) -> Figures:
    def count(name: str) -> int:
        return len(_in_any([getattr(part, name) for part in parts]))

    seconds = [*chain.from_iterable(part.seconds for part in parts)]
    return Figures(
        stuck=stuck,
        repaired=count("repaired"),
        removed=count("removed"),
        handed_over=count("handed_over"),
        median_seconds_to_repair=round(median(seconds)) if seconds else None,
        longest_seconds_to_repair=round(max(seconds)) if seconds else None,
        core_hours_freed=round(sum(part.freed for part in parts) / 3600, 2),
        would_repair=count("would_repair"),
        core_hours_would_free=round(sum(part.would_free for part in parts) / 3600, 2),
        cores_unknown=count("cores_unknown"),
    )


def _in_any(sets: Sequence[set[str]]) -> set[str]:
    return sets[0] if len(sets) == 1 else set[str]().union(*sets)


def _fault(troubles: Troubles) -> Fault:
    repaired = {subject for subject, _ in troubles.repaired}
    would_repair = troubles.would_repair_at.keys() - repaired
    return Fault(sorted(troubles.due), sorted(repaired), sorted(would_repair))


def _top(counts: Counter[str]) -> list[tuple[str, int]]:
    named: Iterable[tuple[str, int]] = (item for item in counts.items() if item[0])
    return sorted(named, key=lambda item: (-item[1], item[0]))[:_MOST_RANKED]
