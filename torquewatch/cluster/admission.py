"""Whether a queue lets a request in, and whether the request could then run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress, product

from torquewatch.cluster.binding import bindings, fit_within
from torquewatch.cluster.fit import Capacity, Fit, best
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.schedule import Placement, Policy
from torquewatch.cluster.server import Queue, Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import parse_clock, parse_int, parse_size
from torquewatch.system.text import counted

_READERS: dict[str, Callable[[str | None], int | None]] = {
    **dict.fromkeys(("walltime", "cput", "pcput"), parse_clock),
    **dict.fromkeys(("mem", "pmem", "vmem", "pvmem", "file"), parse_size),
    **dict.fromkeys(("nodect", "procs", "ncpus", "procct"), parse_int),
}
_CORES = frozenset({"nodes", "procs", "ncpus"})
_PLACEMENT = _CORES | {"mem", "pmem", "feature"}


def admit(
    snapshot: Snapshot,
    capacity: Capacity,
    requests: Iterable[Resources],
    queue: Queue,
    at_qsub: bool = False,
) -> Fit:
    """Gives the best verdict for any of these requests, in any queue that this queue leads to.

    `at_qsub` is for a job that is not submitted yet, and so has more checks to pass.
    """
    ends, server = destinations(queue, snapshot.queues), snapshot.server
    if not ends:
        where = "another server" if ends is None else "no execution queue"
        return Fit("unknown", reason=f"queue {queue.name} routes to {where}")

    def in_queue(asked: Resources, end: Queue) -> Fit:
        refusal = broken_limit(asked, end, server)
        completed = with_defaults(asked, end, server)
        fit = fit_within(capacity, completed, bindings(end, snapshot.policy))
        if parse_request(completed).not_understood:
            return refusal if at_qsub and refusal else fit
        if refusal or not at_qsub:
            return refusal or fit
        if end.is_ghost:
            reason = f"queue {end.name} takes no new job until its ghost_queue is unset"
            return Fit("never", "queue", reason)
        fit = _too_few_hosts(snapshot, asked, end) or fit
        if fit.verdict == "yes" and not (end.enabled and end.started):
            return Fit("not-now", "queue", f"not while queue {end.name} is disabled or stopped")
        return fit

    def on_its_way(asked: Resources) -> Fit:
        refusal = broken_limit(asked, queue, server) if at_qsub and queue.routing else None
        # A routing queue's defaults are left out, since a job loses them on its way.
        return refusal or best(in_queue(asked, end) for end in ends)

    return best(map(on_its_way, requests))


def _too_few_hosts(snapshot: Snapshot, resources: Resources, queue: Queue) -> Fit | None:
    """Predicts qsub's "cannot locate feasible nodes". qsub counts hosts and packs no tasks."""
    limits = queue.limits.available.get("nodect") or snapshot.server.limits.available.get("nodect")
    nodes = tuple(pair for pair in resources if pair[0] == "nodes")
    asked = sum(chunk.count for chunk in parse_request(nodes).chunks)
    if (most := parse_int(limits)) is not None:
        if asked <= max(most, len(snapshot.nodes)):
            return None
        reason = f"it asks for {counted(asked, 'node')}; resources_available.nodect is {most}"
        return Fit("never", "nodes", reason, counted(most, "node"), f"nodes={most}")
    if not snapshot.server.name:
        return None  # the server's settings were not read
    fit = Capacity(snapshot.nodes, Policy(placement=Placement(exact_nodes=True))).fit(nodes)
    return fit if fit.verdict == "never" else None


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
        said = f"it asks for {name} {asked[name]}; queue {queue.name} takes"
        if (bound := read(most)) is not None and amount > bound:
            spec = {"nodect": "nodes", "procct": "procs"}.get(name, name)
            return Fit("never", name, f"{said} at most {most}", f"{name} {most}", f"{spec}={most}")
        if (bound := read(least)) is not None and amount < bound:
            return Fit("never", name, f"{said} at least {least}")
    return None
