"""Every job's record, with indexes that pass from one poll to the next.

A poll of 100,000 jobs changes about a thousand. `updated` corrects each index for just those, so
judging the whole queue costs little more than judging what has changed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from torquewatch.cluster.ids import is_of_an_array
from torquewatch.cluster.job import Job

Key = TypeVar("Key", bound=Hashable)
Jobs = Mapping[str, Job]  # by id


class JobTable(dict[str, Job]):
    """By id. It is never changed once it is made.

    A function given to `where` or `by` must depend on the job's record alone, and be defined at
    the top of a module, since its index is kept under it.
    """

    def __init__(self, jobs: Jobs | tuple[()] = ()) -> None:
        super().__init__(jobs)
        self._subsets: dict[Callable[[Job], object], dict[str, Job]] = {}
        self._groups: dict[Callable[[Job], Iterable[Any]], dict[Any, dict[str, Job]]] = {}

    def where(self, test: Callable[[Job], object]) -> Jobs:
        if (subset := self._subsets.get(test)) is None:
            subset = self._subsets[test] = {job.id: job for job in filter(test, self.values())}
        return subset

    def by(self, keys_of: Callable[[Job], Iterable[Key]]) -> Mapping[Key, Jobs]:
        """Groups the jobs. A job is in one group for each of its keys, and no group is empty."""
        if (groups := self._groups.get(keys_of)) is None:
            found: dict[Key, dict[str, Job]] = defaultdict(dict)
            for job_id, job in self.items():
                for key in keys_of(job):
                    found[key][job_id] = job
            groups = self._groups[keys_of] = dict(found)
        return groups

    def in_states(self, states: Iterable[str]) -> list[Job]:
        groups = self.by(_state)
        return [job for state in states for job in groups.get(state, {}).values()]

    def count_in(self, state: str) -> int:
        return len(self.by(_state).get(state, ()))

    def count_plain(self) -> int:
        """How many are outside arrays."""
        return len(self) - len(self.where(_is_of_an_array))

    @property
    def states(self) -> Collection[str]:
        """Those that some job is in."""
        return self.by(_state).keys()

    @property
    def suffixes(self) -> Collection[str]:
        """What follows the short id in the jobs' ids, such as `.head`. Most sites have one."""
        return self.by(_suffix).keys()

    def with_short_id(self, short: str) -> Job | None:
        for suffix in self.by(_suffix):
            if job := self.get(short + suffix):
                return job
        return None

    def updated(self, jobs: Jobs, gone: Iterable[str] = ()) -> "JobTable":
        """A table with these records and without the `gone`, or this one if that is the same."""
        new = [job for job_id, job in jobs.items() if self.get(job_id) != job]
        left = [job_id for job_id in gone if job_id in self and job_id not in jobs]
        if not new and not left:
            return self
        old = [self[job_id] for job_id in {*left, *(job.id for job in new if job.id in self)}]
        table = JobTable(self)
        _replace_in(table, left, new)
        if len(new) + len(left) <= len(self) // 2:  # else making them again is cheaper
            for test, subset in self._subsets.items():
                table._subsets[test] = dict(subset)
                _replace_in(table._subsets[test], (job.id for job in old), filter(test, new))
            for keys_of, groups in self._groups.items():
                table._groups[keys_of] = _regrouped(groups, keys_of, old, new)
        return table


def _replace_in(jobs: dict[str, Job], old: Iterable[str], new: Iterable[Job]) -> None:
    for job_id in old:
        jobs.pop(job_id, None)
    jobs.update((job.id, job) for job in new)


def _regrouped(
    groups: dict[Key, dict[str, Job]],
    keys_of: Callable[[Job], Iterable[Key]],
    old: list[Job],
    new: list[Job],
) -> dict[Key, dict[str, Job]]:
    """Copies only the groups that change."""
    changes: dict[Key, tuple[list[str], list[Job]]] = defaultdict(lambda: ([], []))
    for job in old:
        for key in keys_of(job):
            changes[key][0].append(job.id)
    for job in new:
        for key in keys_of(job):
            changes[key][1].append(job)
    groups = groups.copy()
    for key, (leaving, coming) in changes.items():
        group = groups[key] = groups.get(key, {}).copy()
        _replace_in(group, leaving, coming)
        if not group:
            del groups[key]
    return groups


def _is_of_an_array(job: Job) -> bool:
    return is_of_an_array(job.id)


def _state(job: Job) -> tuple[str]:
    return (job.state,)


def _suffix(job: Job) -> tuple[str]:
    _, dot, server = job.id.partition(".")
    return (dot + server,)
