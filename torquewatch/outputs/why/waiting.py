"""Why a job that nothing holds has not started: limits, reservations and busy nodes."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from torquewatch.cluster.binding import bindings
from torquewatch.cluster.demand import demand_of
from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.ids import is_member
from torquewatch.cluster.job import Job
from torquewatch.cluster.request import parse_request
from torquewatch.cluster.schedule import ScheduledJob
from torquewatch.cluster.units import clock_text
from torquewatch.diagnosis import stall
from torquewatch.diagnosis.facts import requests
from torquewatch.diagnosis.facts.scheduling import RESERVED
from torquewatch.diagnosis.view import ClusterView
from torquewatch.outputs.why import ASK, Reason, ended
from torquewatch.scheduler import named
from torquewatch.system.text import counted, listed, local_time, span

_SMALLER = "Wait. A smaller or shorter request may start sooner."
_ONE_SCHEDULER_CYCLE = 120
_LIMITED = {
    "MAXJOB": "jobs", "MAXPROC": "cores", "MAXNODE": "nodes", "MAXMEM": "MB of memory",
    "MAXPS": "core-seconds", "MAXWC": "seconds of walltime", "MAXPE": "processor equivalents",
    "MAXGRES": "generic resources",
}  # fmt: skip
# The scheduler's reason for rejecting a node: what it means, and whether waiting can end it.
_REJECTIONS = {
    "CPU": ("too few free cores, or too little memory for each", True),
    "Memory": ("too little free memory", True),
    "Swap": ("too little free virtual memory", True),
    "Disk": ("too little free disk", True),
    "State": ("busy, down or drained", True),
    "EState": ("about to be busy", True),
    "GRes": ("too few free GPUs or other generic resources", True),
    "GPUs": ("too few free GPUs", True),
    "Policy": ("a node policy, such as a limit on its jobs or load", True),
    "Features": ("without a feature that the job or its queue needs", False),
    "Class": ("not open to its queue", False),
    "HostList": ("not among the hosts that it names", False),
    "Partition": ("in another partition", False),
    "Arch": ("of another architecture", False),
    "Opsys": ("with another operating system", False),
    **dict.fromkeys(RESERVED, ("reserved before the job would end", True)),
}


def reasons(view: ClusterView, job: Job) -> Iterator[Reason]:
    scheduled = view.snapshot.scheduled(job)
    if scheduled is None and (unlisted := _unlisted(view, job)):
        yield unlisted
        return
    yield from _earlier_starts(view, job)
    said = [*_limits(view, job, scheduled), *_rejections(scheduled), *_reservation(view, job)]
    yield from said
    if "nodes" not in view.read.unknown:
        yield from _resources(view, job, explained=any(reason.is_cause for reason in said))
    yield from _outlook(view, job, scheduled)


def _unlisted(view: ClusterView, job: Job) -> Reason | None:
    scheduler, schedule = named(view.read.policy.kind), view.read.schedule
    would_list = scheduler.lists_array_members if is_member(job.id) else scheduler.lists_jobs
    just_came = (view.age(job.mtime) or 0) < _ONE_SCHEDULER_CYCLE
    if "scheduler" in view.read.unknown or not would_list or just_came or schedule.one_job_only:
        return None
    full = "; its job table may be full, and then it ignores newer jobs" * schedule.at_capacity
    return Reason(f"{scheduler.title} does not list it{full}", ASK)


def _earlier_starts(view: ClusterView, job: Job) -> Iterator[Reason]:
    scheduled = view.snapshot.scheduled(job)
    if not job.start_count:
        return
    text = f"it has been started {counted(job.start_count, 'time')} and put back in the queue"
    if scheduled and scheduled.preemptible:
        text += "; the scheduler may preempt it for other jobs"
    if job.exit_status and job.exit_status < 0:
        meaning = ended.meaning(job.exit_status, job, view.read.server)[0]
        text += f"; the last run ended with status {job.exit_status}: {meaning}"
    yield Reason(text, is_cause=False)


def _limits(view: ClusterView, job: Job, scheduled: ScheduledJob | None) -> Iterator[Reason]:
    if scheduled and (limit := scheduled.limit):
        unit, jobs = _LIMITED.get(limit.name, ""), "running" if limit.on_active_jobs else "in line"
        text = (
            f"the scheduler's limit {limit.name}: {limit.whose} may have {limit.most:,} {unit} "
            f"{jobs} and has {limit.in_use:,}; this job needs {limit.asked:,}"
        )
        later = f"It becomes eligible as other jobs of {limit.whose} start or end."
        yield Reason(" ".join(text.split()), "Request less." if limit.is_never_met else later)
    elif scheduled and scheduled.block_reason:
        yield Reason(f"the scheduler blocks it: {scheduled.block_reason}", ASK)
    elif scheduled and scheduled.section == "blocked":
        yield Reason("the scheduler blocks it, and has not said why", is_cause=False)
    for message in scheduled.current_messages(view.now)[-2:] if scheduled else ():
        yield Reason(f"the scheduler's message: {message.text}", is_cause=False)
    for note in view.read.schedule.notes:
        yield Reason(f"the scheduler warns: {note}", is_cause=False)
    if meaning := named(view.read.policy.kind).meaning_of(job.comment):
        figures = _figures(view, job, meaning)
        yield Reason(meaning + figures, "Wait for other jobs to end." if figures else ASK)


def _figures(view: ClusterView, job: Job, meaning: str) -> str:
    """The value of the queue's or the server's limit that these words name."""
    queue = view.snapshot.queues.get(job.queue)
    places = {f"queue {job.queue}": queue.limits} if queue and "the server" not in meaning else {}
    for where, limits in (places | {"the server": view.snapshot.server.limits}).items():
        for name, most in limits.available.items():
            if meaning.endswith(f"resources_available.{name}"):
                return f": {where} has {most}, and {limits.assigned.get(name, 0)} are in use"
        for name, count in limits.jobs.items():
            if name in meaning:
                return f": {count:,}, set on {where}"
    return ""


def _rejections(scheduled: ScheduledJob | None) -> Iterator[Reason]:
    if scheduled is None:
        return
    groups = sorted(scheduled.rejections.items(), key=lambda pair: -len(pair[1]))
    meanings = [_REJECTIONS.get(reason, (f"rejected for {reason}", False)) for reason, _ in groups]
    advice = _SMALLER if any(passes for _, passes in meanings) else f"Change its request. {ASK}"
    for (reason, nodes), (meaning, _) in zip(groups, meanings, strict=True):
        needed = f" ({listed(scheduled.wanted_features)})" if scheduled.wanted_features else ""
        meaning += needed * (reason == "Features")
        yield Reason(f"{counted(len(nodes), 'node')} ({listed(nodes, 3)}): {meaning}", advice)
    if scheduled.cannot_run and not groups:
        yield Reason(f"the scheduler cannot place it now: {scheduled.cannot_run}", _SMALLER)


def _reservation(view: ClusterView, job: Job) -> Iterator[Reason]:
    scheduled = view.snapshot.scheduled(job)
    rejected = scheduled is not None and any(reason in scheduled.rejections for reason in RESERVED)
    met = stall.reservations_in_the_way(view, job)
    if not rejected:  # then only one that takes every node is sure to be in its way
        met = [r for r in met if r.nodes >= len(view.snapshot.nodes) > 0]
    elif scheduled and not met:
        planned = (r for r in view.read.schedule.reservations or () if r.name != scheduled.id)
        end = view.now + (job.walltime or 0)
        met = sorted((r for r in planned if r.start < end), key=lambda r: r.start)
    if not met:
        return
    first = next((r for r in met if r.start > view.now), met[0])
    what = f"the plan for job {first.name}" if first.for_a_job else f"reservation {first.name}"
    until = f"until {local_time(first.end)}" if first.end else "with no end"
    text = f"{what}, of {counted(first.nodes, 'node')}, from {local_time(first.start)} {until}"
    # The scheduler needs a few minutes to come back to the job.
    if (room := int(first.start - view.now - 300) // 60 * 60) > 0:
        shorter = f"qalter -l walltime={clock_text(room)} {job.id}"
        yield Reason(text, f"If it needs no more time, it can slip in before that: {shorter}")
    else:
        yield Reason(text, "Wait until it ends." if first.end else ASK)


def _resources(view: ClusterView, job: Job, explained: bool) -> Iterator[Reason]:
    fit, snapshot = requests.judge(view, job), view.snapshot
    if fit.down_nodes:
        advice = "Ask an administrator when they are back, or ask for other nodes with qalter -l."
        yield Reason(f"nodes: it needs {listed(fit.down_nodes)}, down or drained", advice)
    elif fit.verdict == "unknown":
        procs = job.resource("procs") and "PBS Error" in job.comment
        advice = "Submit it again with nodes= in place of procs=." if procs else ""
        yield Reason(f"it may not fit this cluster: {fit.reason}", advice, is_cause=False)
    elif fit.verdict == "yes" and not explained:
        bound_by = bindings(snapshot.queues.get(job.queue), snapshot.policy)
        if not view.capacity.fits_free_cores(job.resources):
            free = sum(node.free_cores for node in snapshot.nodes.values())
            asked = requests.cores(view, job)
            where = ", but not on the nodes or in the shape that it asks for" * (free >= asked)
            yield Reason(
                f"free cores: it asks for {asked:,} and {free:,} are free{where}", _SMALLER
            )
        elif not all(view.capacity.within(b).fits_free_cores(job.resources) for b in bound_by):
            yield Reason(f"free cores on the nodes of queue {job.queue}", _SMALLER)
        elif _lacks_free_memory(view, job):
            yield Reason(
                "memory: running jobs have asked for too much of it on each node", _SMALLER
            )


def _lacks_free_memory(view: ClusterView, job: Job) -> bool:
    snapshot, taken = view.snapshot, Counter[str]()
    for node in snapshot.nodes.values():
        for other, cores in ((snapshot.jobs.get(i), cores) for i, cores in node.jobs.items()):
            request = parse_request(other.resources if other else ())
            taken[node.name] += cores * demand_of(request, snapshot.policy.placement).memory
    left = {
        name: replace(node, cores=node.free_cores, memory=max(0, node.memory - taken[name]))
        for name, node in snapshot.nodes.items()
        if node.free_cores and node.memory is not None
    }
    return Capacity(left, snapshot.policy).fit(job.resources).limit in ("mem", "pmem")


def _outlook(view: ClusterView, job: Job, scheduled: ScheduledJob | None) -> Iterator[Reason]:
    if (age := view.age(job.etime)) is not None and age < _ONE_SCHEDULER_CYCLE:
        yield Reason(f"it became eligible only {span(age)} ago", "Look again in a few minutes.")
    if scheduled is None or scheduled.section != "eligible":
        return
    eligible = [j for j in view.snapshot.schedule.jobs.values() if j.section == "eligible"]
    place = 1 + sum(other.priority > scheduled.priority for other in eligible)
    if not view.read.schedule.one_job_only:
        text = f"it is number {place:,} of {len(eligible):,} eligible jobs by priority"
        yield Reason(text, is_cause=False)
    if scheduled.starts_at and (wait := scheduled.starts_at - view.now) > _ONE_SCHEDULER_CYCLE:
        when = f"{local_time(min(scheduled.starts_at, 2**35))}, in {span(wait)}"
        yield Reason(f"the scheduler expects it to start at {when}", "Wait.")
