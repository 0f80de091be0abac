"""What keeps a job out of the scheduler's line: holds, dependencies, a start time, its queue."""

import shlex
from collections.abc import Iterator

from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.diagnosis.arrays import has_hold_of_no_kind, owners_release
from torquewatch.diagnosis.facts import holds, queues
from torquewatch.diagnosis.view import ClusterView
from torquewatch.outputs.why import ASK, STATES, Reason
from torquewatch.system.text import clip, listed, local_time


def reasons(view: ClusterView, job: Job) -> Iterator[Reason]:
    yield from _holds(view, job)
    yield from _dependencies(view, job)
    yield from _start_time(job)
    yield from _queue(view, job)
    yield from _schedulers_holds(view, job)


def _holds(view: ClusterView, job: Job) -> Iterator[Reason]:
    repair = view.repair_of(job)
    own = repair.hold.kind if repair and repair.hold else ""
    if own:
        yield Reason("a hold that torquewatch set")
    if "u" in job.holds and own != "u":
        command = shlex.join(owners_release(view, job))
        yield Reason("a user hold, which its owner or an operator set", f"Release it: {command}")
    if "o" in job.holds and own != "o":
        yield Reason("an operator's hold", "Ask an administrator: only they can lift that hold.")
    if "s" in job.holds and not job.awaited:
        yield Reason("a system hold, which a manager set", ASK)
    if has_hold_of_no_kind(job) and not own:
        others = len(view.snapshot.members(job.id.partition("[")[0] + "[]", "QRWE"))
        yield Reason(
            f"its array's slot limit; {others:,} other members are queued or running",
            "Wait for those members to end." if others else ASK,
        )


def _dependencies(view: ClusterView, job: Job) -> Iterator[Reason]:
    after = [d for d in job.dependencies if d.kind.startswith("after")]
    for dependency in after[:5] if "s" in job.holds else ():
        other = view.snapshot.find(dependency.target)
        state = f", which is {STATES.get(other.state, other.state)}" if other else ""
        target = shlex.quote(dependency.target)
        advice = f"See whether that job is well: torquewatch explain {target}"
        yield Reason(
            f"a dependency ({dependency.kind}) on job {dependency.target}{state}",
            f"Wait for job {target} to end." if other and other.state == "R" else advice,
        )


def _start_time(job: Job) -> Iterator[Reason]:
    if job.state != "W" or not job.execution_time:
        return
    when = local_time(min(job.execution_time, 2**35))
    # An owner cannot see the substate, but only a failed stage-in leaves a waiting job a node.
    if job.substate == STAGE_IN_FAILED or (job.stagein and job.exec_host):
        advice = f"Check that {clip(listed(job.stagein_sources))} can be read."
        yield Reason(f"TORQUE's next try, at {when}, of a stage-in that failed", advice)
    else:
        yield Reason(f"its start time, {when}", "Wait until then, or change it with qalter -a.")


def _queue(view: ClusterView, job: Job) -> Iterator[Reason]:
    queue = view.snapshot.queues.get(job.queue)
    if queue and not queue.started:
        yield Reason(f"queue {queue.name}, which is not started", ASK)
    if not queue or not queue.routing:
        return
    ends = queues.ways_out(view, job)
    # Without every job, the jobs that fill a queue cannot be counted.
    full = [] if view.read.one_job_only else [queues.filled_by(view, e, job.owner) for e in ends]
    for end, filled in zip(ends, full, strict=False):
        if filled:
            yield Reason(f"room in queue {end.name}, which is at its {filled[0]}", "Wait.")
    routes = f"routing from queue {queue.name} to {listed(queue.destinations) or 'no queue'}"
    yield Reason(routes, is_cause=False)


def _schedulers_holds(view: ClusterView, job: Job) -> Iterator[Reason]:
    scheduled = view.snapshot.scheduled(job)
    if scheduled is None or job.state != "Q":
        return
    if scheduled.scheduler_holds and holds.hold_cause(view, job) != "none":
        kinds = " and ".join(sorted(scheduled.scheduler_holds))
        yield Reason(f"the scheduler's {kinds} hold: {holds.hold_reason(view, job)}", ASK)
    elif scheduled.holds:
        kinds = "+".join(sorted(scheduled.holds))
        yield Reason(f"a {kinds} hold in the scheduler, which gives no reason for it", ASK)
