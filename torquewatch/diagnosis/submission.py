"""Whether a request that is not submitted yet would be accepted, and could then run."""

import dataclasses
from collections.abc import Iterable

from msgspec.structs import replace

from torquewatch.cluster.admission import broken_limit, destinations, with_defaults
from torquewatch.cluster.binding import bindings, fit_within
from torquewatch.cluster.fit import Capacity, Fit, best
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.schedule import Policy
from torquewatch.cluster.server import Queue
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_int
from torquewatch.system.text import unknown_name


def judge_readings(snapshot: Snapshot, readings: Iterable[tuple[Resources, str]]) -> Fit:
    """The first reading's verdict, but "never" only if no reading could run."""
    first, *others = (judge_submission(snapshot, *reading) for reading in readings)
    if first.verdict == "never" and any(fit.verdict != "never" for fit in others):
        return Fit("unknown", reason=f"{first.reason}, but qsub may read the options another way")
    return first


def judge_submission(snapshot: Snapshot, resources: Resources, queue_name: str) -> Fit:
    fit = _under_policy(snapshot, resources, queue_name)
    if fit.verdict == "never" and snapshot.policy.kind == "none":
        # A host that jobs are submitted from need not have the scheduler's commands.
        for policy in (Policy("maui"), Policy("moab")):
            assumed = dataclasses.replace(snapshot, policy=policy)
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
    ends = destinations(queue, snapshot.queues)
    if parse_request(resources).not_understood:
        return capacity.fit(resources)
    if not ends:
        return Fit("unknown", reason=f"queue {name} leads to another server")
    if queue.routing and (refusal := broken_limit(resources, queue, snapshot.server)):
        return refusal
    # A routing queue's defaults are left out, since a job loses them on its way.
    return best(_in_queue(snapshot, capacity, resources, end) for end in ends)


def _in_queue(snapshot: Snapshot, capacity: Capacity, resources: Resources, queue: Queue) -> Fit:
    if refusal := broken_limit(resources, queue, snapshot.server):
        return refusal
    completed = with_defaults(resources, queue, snapshot.server)
    fit = fit_within(capacity, completed, bindings(queue, snapshot.policy))
    if parse_request(completed).not_understood:
        return fit
    fit = _refused_by_qsub(snapshot, resources, queue) or fit
    if fit.verdict == "yes" and not (queue.enabled and queue.started):
        return Fit("not-now", "queue", f"not while queue {queue.name} is disabled or stopped")
    return fit


def _refused_by_qsub(snapshot: Snapshot, resources: Resources, queue: Queue) -> Fit | None:
    """Its "cannot locate feasible nodes": it counts hosts, where a scheduler would pack tasks."""
    limits = queue.limits.available.get("nodect") or snapshot.server.limits.available.get("nodect")
    nodes = tuple(pair for pair in resources if pair[0] == "nodes")
    asked = sum(chunk.count for chunk in parse_request(nodes).chunks)
    if (most := parse_int(limits)) is not None:
        if asked <= max(most, len(snapshot.nodes)):
            return None
        reason = f"it asks for {asked} nodes, and resources_available.nodect is {most}"
        return Fit("never", "nodes", reason, f"{most} nodes", f"nodes={most}")
    if not snapshot.server.name:
        return None  # the server's settings were not read
    by_host = Capacity(snapshot.nodes, replace(snapshot.policy, kind="none", exact_nodes=True))
    fit = by_host.fit(nodes)
    return fit if fit.verdict == "never" else None
