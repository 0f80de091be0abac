"""Facts about what a job asks for."""

from collections.abc import Collection, Hashable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from torquewatch.cluster.admission import (
    admit,
    broken_limit,
    possible_requests,
)
from torquewatch.cluster.binding import bindings, fit_within, names_in
from torquewatch.cluster.fit import Fit
from torquewatch.cluster.job import Job, Resources
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.server import Queue
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.facts.registry import Usually, fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named


def _on_nodes(view: ClusterView, job: Job) -> Fit:
    snapshot = view.snapshot
    own = job.neednodes if job.neednodes != job.resource("nodes") else None
    # Only a manager sees neednodes. A scheduler may tell an operator which features it needs.
    if job.neednodes is None and (scheduled := view.scheduled_if_any(job)):
        asked = parse_request(job.resources).names
        own = ":".join(["1", *(name for name in scheduled.features if name not in asked)])
    bound_by = bindings(view.queue_if_saved(job), snapshot.policy, own)
    return fit_within(view.capacity, job.resources, bound_by)


def _held_for_a_limit(view: ClusterView, job: Job, queue: Queue) -> Fit | None:
    """Finds the queue limit for which the scheduler holds the job.

    TORQUE checks limits only as a job enters a queue. Later, only a scheduler enforces them.
    """
    snapshot = view.snapshot
    if "scheduler" in snapshot.unknown and not broken_limit(job.resources, queue, snapshot.server):
        return None  # whatever the scheduler would say
    scheduled = view.scheduled_if_any(job)
    if scheduled is None or not scheduled.scheduler_holds:
        return None
    if scheduled.cause(view.now) in ("", "rm-failure", "walltime-race"):
        return None  # a person's hold, or the scheduler was willing to start it
    enforced = named(snapshot.policy.kind).enforced_limits(queue, snapshot.server)
    return broken_limit(job.resources, *enforced)


def judge(view: ClusterView, job: Job) -> Fit:
    """Decides whether a submitted job could run on this cluster."""
    scheduled = view.read.scheduled(job)
    if scheduled and (scheduled.features or scheduled.scheduler_holds):
        return _judge(view, job)
    # Thousands of jobs can share one request, and nothing else sets them apart.
    key = job.queue, job.resources, job.neednodes
    if (fit := view.fits.get(key)) is None:
        fit = view.fits[key] = _judge(view, job)
    return fit


def _judge(view: ClusterView, job: Job) -> Fit:
    queue = view.queue_if_saved(job)
    if queue and queue.routing:
        requests = possible_requests(job.resources, queue, view.snapshot.server)
        return admit(view.snapshot, view.capacity, requests, queue)
    on_nodes = _on_nodes(view, job)
    if queue is None or parse_request(job.resources).not_understood:
        return on_nodes
    if on_nodes.limit == "neednodes" and _scheduler_may_know_the_feature(view, job):
        on_nodes = Fit("unknown", reason=f"{on_nodes.reason}, but the scheduler may know of one")
    return _held_for_a_limit(view, job, queue) or on_nodes


def _scheduler_may_know_the_feature(view: ClusterView, job: Job) -> bool:
    """Its config can add features to nodes. If it has not, it soon holds such a job."""
    scheduled = view.scheduled_if_any(job)
    lists_jobs = named(view.read.policy.kind).lists_jobs
    return lists_jobs and not (scheduled and scheduled.scheduler_holds)


def _state_and_request(job: Job) -> tuple[tuple[str, str, Resources, str | None]]:
    return ((job.state, job.queue, job.resources, job.neednodes),)


@lru_cache(maxsize=1)
def _known_to_fit(cluster: Hashable) -> set[Hashable]:
    """The requests that were found to fit, for as long as the cluster stays like this."""
    return set()


def _all_that_bears_on_fitting(snapshot: Snapshot) -> Hashable:
    nodes = (
        (
            node.name,
            node.cores,
            node.gpus,
            node.memory,
            node.virtual_memory,
            node.features,
            node.down,
            node.drained,
            node.asleep,
        )
        for node in snapshot.nodes.values()
    )
    queues = [
        replace(queue, state_counts={}, limits=replace(queue.limits, assigned={}))
        for queue in snapshot.queues.values()
    ]
    limits = replace(snapshot.server.limits, assigned={})
    return *nodes, repr((queues, limits, snapshot.policy, [*snapshot.unknown], snapshot.failed))


def perhaps_not_fitting(view: ClusterView, states: Collection[str]) -> Iterator[Job]:
    """Judges each distinct request once. Only the scheduler can set one of its jobs apart."""
    listed = view.read.schedule.jobs.items()
    special = (view.read.find(s) for s, job in listed if job.features or job.scheduler_holds)
    apart = {job.id: job for job in special if job}
    yield from apart.values()
    groups = view.snapshot.jobs.by(_state_and_request)
    fitting = _known_to_fit(_all_that_bears_on_fitting(view.read))
    if len(fitting) > 2 * len(groups):
        fitting.intersection_update(groups)
    for key in [key for key in groups if key[0] in states and key not in fitting]:
        usual = next((job for job in groups[key].values() if job.id not in apart), None)
        if usual and judge(view, usual).verdict == "yes":
            fitting.add(key)
        else:
            yield from groups[key].values()


@fact("job", "text")
def request(view: ClusterView, job: Job) -> str:
    """The resources that the job asks for, written as for `qsub -l`."""
    return ",".join(f"{name}={value}" for name, value in job.resources if name != "nodect")


@fact("job", "number")
def cores(view: ClusterView, job: Job) -> int:
    """How many cores the job asks for."""
    return parse_request(job.resources).cores


@fact("job", "text", Usually("yes", perhaps_not_fitting), values="yes not-now never unknown")
def fits(view: ClusterView, job: Job) -> str:
    """Whether the job could run if the cluster were idle. `not-now` means that it needs nodes that
    are down or drained."""
    return judge(view, job).verdict


@fact("job", "text")
def fit_limit(view: ClusterView, job: Job) -> str:
    """The resource of which the job asks for too much, such as `ppn` or `mem`."""
    return judge(view, job).limit


@fact("job", "text")
def fit_reason(view: ClusterView, job: Job) -> str:
    """Why the job does not fit the cluster, and the largest request that would fit."""
    fit = judge(view, job)
    return f"{fit.reason}; the largest that fits is {fit.largest}" if fit.largest else fit.reason


@fact("job", "text")
def largest_request(view: ClusterView, job: Job) -> str:
    """For a job that asks for too much, the largest request that would fit, written as for `qsub
    -l`."""
    return judge(view, job).largest_request


@fact("job", "list")
def awaited_nodes(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The down or drained nodes that the job asks for by name, or cannot run without."""
    names = parse_request(job.resources).names.union(names_in(job.neednodes))
    hosts = dict.fromkeys(map(view.capacity.host_named, sorted(names)))
    away = tuple(name for name in hosts if name and not view.snapshot.nodes[name].usable)
    return away or _on_nodes(view, job).down_nodes


@fact("job", "list")
def tied_to(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The down nodes that the job's `neednodes` names although its owner did not ask for them. Only
    a manager can see these."""
    snapshot, host_named = view.snapshot, view.capacity.host_named
    if (queue := view.queue_if_saved(job)) is None:
        return ()  # the value may be its queue's
    defaults = (
        limits.default.get("neednodes") for limits in (queue.limits, snapshot.server.limits)
    )
    meant = parse_request(job.resources).names.union(*map(names_in, defaults))
    asked = set(map(host_named, meant))
    needed = dict.fromkeys(map(host_named, names_in(job.neednodes)))
    return tuple(n for n in needed if n and n not in asked and snapshot.nodes[n].down)
