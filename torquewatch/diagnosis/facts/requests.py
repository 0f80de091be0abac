"""Facts about what a job asks for."""

from weakref import WeakKeyDictionary

from torquewatch.cluster.admission import (
    broken_limit,
    destinations,
    possible_requests,
    with_defaults,
)
from torquewatch.cluster.binding import bindings, fit_within, names_in
from torquewatch.cluster.fit import Fit, best
from torquewatch.cluster.job import Job, Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.server import Limits, Queue, Server
from torquewatch.diagnosis.facts.registry import fact
from torquewatch.diagnosis.view import ClusterView

_MAUI_READS = ("nodect", "ncpus")  # of a queue's resources_max
# A routing queue can hold thousands of jobs with one request.
_ROUTED: WeakKeyDictionary[ClusterView, dict[tuple[str, Resources], Fit]] = WeakKeyDictionary()


def _on_nodes(view: ClusterView, job: Job) -> Fit:
    snapshot = view.snapshot
    own = job.neednodes if job.neednodes != job.resource("nodes") else None
    # Only a manager sees neednodes. Maui tells an operator which features it comes to.
    if job.neednodes is None and (scheduled := snapshot.scheduled(job)):
        asked = parse_request(job.resources).names
        own = ":".join(["1", *(name for name in scheduled.features if name not in asked)])
    bound_by = bindings(snapshot.queues.get(job.queue), snapshot.policy, own)
    return fit_within(view.capacity, job.resources, bound_by)


def _when_routed(view: ClusterView, job: Job, queue: Queue) -> Fit:
    snapshot, server = view.snapshot, view.snapshot.server
    ends = destinations(queue, snapshot.queues)
    if ends is None:
        return Fit("unknown", reason="its queue routes to another server")
    if not ends:
        return Fit("unknown", reason="its queue routes to no execution queue")

    def in_queue(asked: Resources, end: Queue) -> Fit:
        completed = with_defaults(asked, end, server)
        on_nodes = fit_within(view.capacity, completed, bindings(end, snapshot.policy))
        if parse_request(completed).not_understood:
            return on_nodes
        return broken_limit(asked, end, server) or on_nodes

    requests = possible_requests(job.resources, queue, server)
    return best(in_queue(asked, end) for asked in requests for end in ends)


def _held_for_a_limit(view: ClusterView, job: Job, queue: Queue) -> Fit | None:
    """TORQUE checks limits only as a job enters a queue. Later, only a scheduler enforces them."""
    snapshot = view.snapshot
    scheduled = snapshot.scheduled(job)
    if scheduled is None or not scheduled.scheduler_holds:
        return None
    if scheduled.cause(view.now) in ("", "rm-failure", "walltime-race"):
        return None  # a person's hold, or the scheduler was willing to start it
    if snapshot.policy.kind != "maui":
        return broken_limit(job.resources, queue, snapshot.server)
    most = {name: value for name, value in queue.limits.most.items() if name in _MAUI_READS}
    return broken_limit(job.resources, Queue(queue.name, limits=Limits(most)), Server())


def judge(view: ClusterView, job: Job) -> Fit:
    queue = view.snapshot.queues.get(job.queue)
    if queue and queue.routing:
        known, key = _ROUTED.setdefault(view, {}), (queue.name, job.resources)
        return known.get(key) or known.setdefault(key, _when_routed(view, job, queue))
    on_nodes = _on_nodes(view, job)
    if queue is None or parse_request(job.resources).not_understood:
        return on_nodes
    return _held_for_a_limit(view, job, queue) or on_nodes


@fact("job", "text")
def request(view: ClusterView, job: Job) -> str:
    """Its resource list, as qsub -l takes it."""
    return ",".join(f"{name}={value}" for name, value in job.resources if name != "nodect")


@fact("job", "number")
def cores(view: ClusterView, job: Job) -> int:
    """How many cores it asks for."""
    return parse_request(job.resources).cores


@fact("job", "text", needs="nodes", values="yes not-now never unknown")
def fits(view: ClusterView, job: Job) -> str:
    """Whether idle nodes could satisfy it; `not-now` means only with nodes that are down."""
    return judge(view, job).verdict


@fact("job", "text", needs="nodes")
def fit_limit(view: ClusterView, job: Job) -> str:
    """The resource that is short."""
    return judge(view, job).limit


@fact("job", "text", needs="nodes")
def fit_reason(view: ClusterView, job: Job) -> str:
    """Why it does not fit, and the largest request that would."""
    fit = judge(view, job)
    return f"{fit.reason}; the largest that fits is {fit.largest}" if fit.largest else fit.reason


@fact("job", "text", needs="nodes")
def largest_request(view: ClusterView, job: Job) -> str:
    """The largest request that would fit, as qsub -l takes it."""
    return judge(view, job).largest_request


@fact("job", "list", needs="nodes")
def awaited_nodes(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The down or drained nodes that its owner asked for, or without which it cannot run."""
    names = parse_request(job.resources).names.union(names_in(job.neednodes))
    named = dict.fromkeys(map(view.capacity.host_named, sorted(names)))
    away = tuple(name for name in named if name and not view.snapshot.nodes[name].usable)
    return away or _on_nodes(view, job).down_nodes


@fact("job", "list", needs="nodes")
def tied_to(view: ClusterView, job: Job) -> tuple[str, ...]:
    """Down nodes that `neednodes` names and the owner did not ask for. Managers see these."""
    snapshot, host_named = view.snapshot, view.capacity.host_named
    if (queue := snapshot.queues.get(job.queue)) is None:
        return ()  # the value may be its queue's
    defaults = (
        limits.default.get("neednodes") for limits in (queue.limits, snapshot.server.limits)
    )
    meant = parse_request(job.resources).names.union(*map(names_in, defaults))
    asked = set(map(host_named, meant))
    needed = dict.fromkeys(map(host_named, names_in(job.neednodes)))
    return tuple(n for n in needed if n and n not in asked and snapshot.nodes[n].down)
