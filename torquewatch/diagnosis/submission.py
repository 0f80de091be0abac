"""Whether a request that is not submitted yet would be accepted, and could then run."""

import dataclasses
from collections.abc import Iterable

from torquewatch.cluster.admission import admit
from torquewatch.cluster.fit import Capacity, Fit
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.scheduler import known
from torquewatch.system.text import unknown_name

_CHOOSE_AMONG_NODES = ("partition", "advres", "qsub -W")  # and so cannot make more of them


def judge_readings(snapshot: Snapshot, readings: Iterable[tuple[Resources, str]]) -> Fit:
    """Judges the first way to read qsub's options. Says "never" only if every way gives that."""
    first, *others = (judge_submission(snapshot, *reading) for reading in readings)
    if first.verdict == "never" and any(fit.verdict != "never" for fit in others):
        return Fit("unknown", reason=f"{first.reason}, but qsub may read the options another way")
    return first


def judge_submission(snapshot: Snapshot, resources: Resources, queue_name: str) -> Fit:
    fit = _under_any_scheduler(snapshot, resources, queue_name)
    plain = tuple(pair for pair in resources if pair[0] not in _CHOOSE_AMONG_NODES)
    if fit.verdict == "unknown" and plain != resources:
        wider = _under_any_scheduler(snapshot, plain, queue_name)
        if wider.verdict == "never" and wider.limit in ("nodes", "ppn", "cores"):
            return wider
    return fit


def _under_any_scheduler(snapshot: Snapshot, resources: Resources, queue_name: str) -> Fit:
    fit = _under_policy(snapshot, resources, queue_name)
    if fit.verdict == "never" and snapshot.policy.kind == "none":
        # A host that jobs are submitted from need not have the scheduler's commands.
        for scheduler in known():
            assumed = dataclasses.replace(snapshot, policy=scheduler.policy())
            if _under_policy(assumed, resources, queue_name).verdict != "never":
                return Fit("unknown", reason=f"{fit.reason}, but the scheduler is not known")
    return fit


def _under_policy(snapshot: Snapshot, resources: Resources, queue_name: str) -> Fit:
    if "@" in queue_name:
        return Fit("unknown", reason="the queue may be on another server")
    capacity = Capacity(snapshot.nodes, snapshot.policy)
    name = queue_name or snapshot.server.default_queue
    queue = snapshot.queues.get(name)
    if queue is None:
        if queue_name and "queues" not in snapshot.unknown:
            return Fit("never", "queue", unknown_name("queue", name, snapshot.queues))
        fit = capacity.fit(resources)
        if fit.verdict == "never" and "queues" in snapshot.failed:
            return Fit("unknown", reason=f"{fit.reason}, but the queues could not be read")
        return fit
    if parse_request(resources).not_understood:
        return capacity.fit(resources)
    return admit(snapshot, capacity, [resources], queue, at_qsub=True)
