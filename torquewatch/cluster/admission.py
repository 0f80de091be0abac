"""Whether a queue's limits let a request in."""

from collections.abc import Callable, Mapping

from torquewatch.cluster.fit import Fit
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.server import Queue, Server
from torquewatch.cluster.units import parse_clock, parse_int, parse_size

_READERS: dict[str, Callable[[str | None], int | None]] = {
    **dict.fromkeys(("walltime", "cput", "pcput"), parse_clock),
    **dict.fromkeys(("mem", "pmem", "vmem", "pvmem", "file"), parse_size),
    **dict.fromkeys(("nodect", "procs", "ncpus", "procct"), parse_int),
}


def with_defaults(resources: Resources, queue: Queue, server: Server) -> Resources:
    defaults = {**server.limits.default, **queue.limits.default}
    defaults.pop("neednodes", None)
    if {"procs", "ncpus"} & dict(resources).keys():
        defaults.pop("nodes", None)
    return tuple(sorted((defaults | dict(resources)).items()))


def destinations(queue: Queue, queues: Mapping[str, Queue]) -> list[Queue] | None:
    """The execution queues that it leads to, or None if one is on another server."""
    found, pending = {queue.name: queue}, [queue]
    while pending:
        current = pending.pop()
        for name in current.destinations if current.routing else ():
            if name not in queues:
                return None
            if name not in found:
                found[name] = queues[name]
                pending.append(queues[name])
    return [queue for queue in found.values() if not queue.routing]


def broken_limit(resources: Resources, queue: Queue, server: Server) -> Fit | None:
    """The first limit of this one queue that the request breaks."""
    request, asked = parse_request(resources), dict(resources)
    if request.chunks:
        asked["nodect"] = str(sum(chunk.count for chunk in request.chunks))
        asked["procct"] = str(request.tasks + request.procs)
    for name, read in _READERS.items():
        amount = read(asked.get(name))
        if amount is None:
            continue
        most = queue.limits.most.get(name) or server.limits.most.get(name)
        least = queue.limits.least.get(name)
        said = f"it asks for {name} {asked[name]}, and queue {queue.name} takes"
        if (bound := read(most)) is not None and amount > bound:
            spec = {"nodect": "nodes", "procct": "procs"}.get(name, name)
            return Fit("never", name, f"{said} at most {most}", f"{name} {most}", f"{spec}={most}")
        if (bound := read(least)) is not None and amount < bound:
            return Fit("never", name, f"{said} at least {least}")
    return None


def refusal_by_queues(
    resources: Resources, queue: Queue, queues: Mapping[str, Queue], server: Server
) -> Fit | None:
    """Why neither this queue nor any that it routes to takes the request."""
    ends = destinations(queue, queues)
    if (own := broken_limit(resources, queue, server)) or not ends:
        return own
    refusals = [broken_limit(resources, end, server) for end in ends]
    return refusals[0] if all(refusals) else None
