"""Whether a request that is not submitted yet would be accepted, and could then run."""

from msgspec.structs import replace

from torquewatch.cluster.admission import broken_limit, destinations, with_defaults
from torquewatch.cluster.binding import bindings, fit_within
from torquewatch.cluster.fit import Capacity, Fit
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.server import Queue
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_int
from torquewatch.text import unknown_name

_BEST_FIRST = ("yes", "not-now", "unknown", "never")


def judge_submission(snapshot: Snapshot, resources: Resources, queue_name: str) -> Fit:
    if "@" in queue_name:
        return Fit("unknown", reason="the queue may be on another server")
    capacity = Capacity(snapshot.nodes, snapshot.policy)
    name = queue_name or snapshot.server.default_queue
    queue = snapshot.queues.get(name)
    if queue is None:
        if queue_name and "queues" not in snapshot.unknown:
            return Fit("never", "queue", unknown_name("queue", name, snapshot.queues))
        return capacity.fit(resources)
    ends = destinations(queue, snapshot.queues)
    if parse_request(resources).not_understood:
        return capacity.fit(resources)
    if not ends:
        return Fit("unknown", reason=f"queue {name} leads to another server")
    if queue.routing and (refusal := broken_limit(resources, queue, snapshot.server)):
        return refusal
    if queue.routing:
        resources = with_defaults(resources, queue, replace(snapshot.server, limits=queue.limits))
    fits = [_in_queue(snapshot, capacity, resources, end) for end in ends]
    return min(fits, key=lambda fit: _BEST_FIRST.index(fit.verdict))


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
