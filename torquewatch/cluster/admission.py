"""Whether a queue's limits let a request in."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress, product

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
_CORES = frozenset({"nodes", "procs", "ncpus"})
_PLACEMENT = _CORES | {"mem", "pmem", "feature"}


def with_defaults(resources: Resources, queue: Queue, server: Server) -> Resources:
    defaults = {**server.limits.default, **queue.limits.default}
    defaults.pop("neednodes", None)
    if _CORES & dict(resources).keys():  # a job that asks for cores gets no default for them
        defaults = {name: value for name, value in defaults.items() if name not in _CORES}
    return tuple(sorted((defaults | dict(resources)).items()))


def possible_requests(resources: Resources, queue: Queue, server: Server) -> Iterator[Resources]:
    """What the owner of a job in this routing queue may have asked for.

    A job loses its defaults as it leaves a queue, and nothing shows which values those are. Some
    builds take resources_max for a default too.
    """
    sources = (queue.limits.default, server.limits.default, queue.limits.most, server.limits.most)

    def may_be_default(name: str, value: str) -> bool:
        read = _READERS.get(name, lambda text: text)
        return any(name in source and read(source[name]) == read(value) for source in sources)

    given = [pair for pair in resources if pair[0] != "nodect"]  # that follows from `nodes`
    own = [pair for pair in given if not may_be_default(*pair)]
    # Any other value can only break a limit, so leaving it out is the kindest reading.
    doubtful = [pair for pair in given if pair[0] in _PLACEMENT and pair not in own]
    for kept in product((False, True), repeat=len(doubtful)):
        yield tuple(sorted([*own, *compress(doubtful, kept)]))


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
