"""Whose job an entry is about, where it ran and on how many cores."""

from functools import lru_cache

from msgspec import Struct

from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request


class About(Struct, frozen=True, gc=False):
    """What a `found` entry has in its detail, beside the evidence."""

    owner: str = ""
    queue: str = ""
    nodes: tuple[str, ...] = ()
    cores: int | None = None  # None: the entry has only the evidence, as 0.1.1 wrote it
    cause: str = ""  # the node whose fault explains the finding
    since: float | None = None  # when the fault began, by the wall clock
    note: bool = False


class Evidence(Struct, frozen=True, gc=False):
    owner: str | None = None
    queue: str | None = None
    nodes: tuple[str, ...] | None = None
    silent_nodes: tuple[str, ...] | None = None
    awaited_nodes: tuple[str, ...] | None = None


class Record(Struct, frozen=True, gc=False):
    """Part of the job as it was before a command."""

    owner: str = ""
    queue: str = ""
    exec_host: str = ""
    resources: Resources = ()


class Detail(About, frozen=True, gc=False):
    """Of a `found` or an `intent` entry."""

    evidence: Evidence = Evidence()
    before: Record = Record()


def pieced_together(evidence: Evidence, job: Record, since: float | None = None) -> About:
    """For a finding whose `found` entry has only the evidence, or has been dropped."""
    blamed = evidence.silent_nodes or evidence.awaited_nodes or ()
    return About(
        job.owner or evidence.owner or "",
        job.queue or evidence.queue or "",
        evidence.nodes or _hosts(job.exec_host) or blamed,
        _cores(job.resources) if job.resources else None,
        blamed[0] if len(blamed) == 1 else "",
        since,
    )


def _hosts(exec_host: str) -> tuple[str, ...]:
    return tuple({slot.partition("/")[0]: 0 for slot in exec_host.split("+") if slot})


@lru_cache(maxsize=4096)
def _cores(resources: Resources) -> int:
    return parse_request(resources).cores
