"""Facts about how the scheduler treats a job."""

import re
from collections.abc import Collection, Iterable

from torquewatch.cluster.ids import is_member, is_parent, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.schedule import hold_message
from torquewatch.diagnosis.facts.jobs import overrun
from torquewatch.diagnosis.facts.registry import Usually, fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named
from torquewatch.system.text import listed

_REFUSAL = re.compile(
    r"Unable to invoke AM request|cannot debit job account|Insufficient (?:funds|balance)"
    r"|is not a valid member of Account|requested resources not available at any time"
)
_REFUSAL_REASONS = ("CannotDebitAccount", "NoFunds", "BankFailure", "QOSAccess")


def held_by_the_scheduler(view: ClusterView, states: Collection[str] = ()) -> Iterable[Job]:
    listed = view.snapshot.schedule.jobs.items()
    return filter(None, (view.read.find(short) for short, job in listed if job.scheduler_holds))


def _has_a_refusal_as_comment(job: Job) -> object:
    return job.comment and _REFUSAL.search(job.comment)


def _perhaps_refused(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    held = held_by_the_scheduler(view) if view.read.has("scheduler") else ()
    return [*held, *view.snapshot.jobs.where(_has_a_refusal_as_comment).values()]


def _perhaps_mismatched(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    snapshot, schedule = view.snapshot, view.snapshot.schedule
    snapshot.require("torque")
    if named(snapshot.policy.kind).lists_jobs and not (schedule.at_capacity or schedule.incomplete):
        return snapshot.jobs.in_states(states)
    return filter(None, map(snapshot.jobs.with_short_id, schedule.jobs))


@fact("job", "text")
def scheduler_state(view: ClusterView, job: Job) -> str | None:
    """The job's state in the scheduler, such as `Idle` or `BatchHold`."""
    scheduled = view.snapshot.scheduled(job)
    return scheduled.state if scheduled else None


@fact("job", "list", Usually((), held_by_the_scheduler), values="batch defer")
def scheduler_holds(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The scheduler's batch and defer holds on the job. TORQUE does not show these."""
    scheduled = view.snapshot.scheduled(job)
    return tuple(sorted(scheduled.scheduler_holds)) if scheduled and scheduled.holds else ()


@fact("job", "text", values="rm-failure walltime-race no-resources other none")
def hold_cause(view: ClusterView, job: Job) -> str:
    """The newest cause that the scheduler gives for holding the job. It is `none` for a hold that a
    person set."""
    scheduled = view.snapshot.scheduled(job)
    if scheduled is None:
        return "none"
    unasked = view.snapshot.schedule.unasked and scheduled.examined_at is None
    unexplained = (
        scheduled.messages or "defer" in scheduled.holds or (unasked and "batch" in scheduled.holds)
    )
    return scheduled.cause(view.now) or ("other" if unexplained else "none")


@fact("job", "text")
def hold_reason(view: ClusterView, job: Job) -> str:
    """Why the scheduler holds the job, in the scheduler's own words."""
    scheduled = view.snapshot.scheduled(job)
    words = ": ".join(filter(None, (scheduled.hold_reason, scheduled.detail))) if scheduled else ""
    if scheduled and scheduled.messages and not scheduled.current_messages(view.now):
        return f"{words} (an expired message)"
    return words or "no reason was read"


@fact("job", "time")
def hold_message_at(view: ClusterView, job: Job) -> float | None:
    """When the scheduler wrote the message that says why it holds the job. Expired messages do not
    count."""
    scheduled = view.snapshot.scheduled(job)
    message = hold_message(scheduled.current_messages(view.now)) if scheduled else None
    return (message.created or None) if message else None


@fact("job", "flag")
def start_failed(view: ClusterView, job: Job) -> bool:
    """The scheduler held the job because a start failed, even if it now gives another reason."""
    cause = hold_cause(view, job)
    if cause in ("none", "walltime-race"):
        return False
    if cause == "rm-failure" or view.hold_history(job).saw_rm_failure:
        return True
    if cause != "no-resources" or not job.start_count:
        return False
    return view.capacity.fit(job.resources).verdict in ("yes", "not-now")


@fact("job", "list")
def blockers(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The jobs that ran past their walltime on the nodes reserved for this job, as named in the
    scheduler's unexpired messages."""
    scheduled = view.snapshot.scheduled(job)
    messages = scheduled.current_messages(view.now) if scheduled else ()
    return tuple(dict.fromkeys(m.blocker for m in messages if m.blocker))


@fact("job", "text")
def blocked_by(view: ClusterView, job: Job) -> str:
    """The jobs that ran past their walltime on this job's nodes, in words: `job 90`, or `another
    job` if the scheduler names none."""
    names = blockers(view, job)
    return f"job {listed(names)}" if names else "another job"


@fact("job", "list")
def blockers_left(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The jobs that ran past their walltime on this job's nodes and may still be running. If the
    scheduler names none, every job that may be past its walltime."""
    snapshot, names = view.snapshot, blockers(view, job)
    if not names and hold_cause(view, job) == "walltime-race":
        over = (other.id for other in snapshot.jobs.in_states("RE") if overrun(view, other))
        return tuple(map(short_id, [*over, *(i for i, s in snapshot.unread.items() if s in "RE")]))

    def is_left(blocker: str) -> bool:
        listed = snapshot.schedule.jobs.items()
        known = next(((short, job) for short, job in listed if job.id == blocker), None)
        if known and not known[1].finished:
            return True
        short = known[0] if known else short_id(blocker)
        completed = (other := snapshot.find(short)) and other.state == "C"
        return not completed and not snapshot.is_gone(short)

    return tuple(filter(is_left, names))


@fact("job", "text", Usually("", _perhaps_refused))
def refusal(view: ClusterView, job: Job) -> str:
    """The scheduler's words when it refused the job's account or allocation. Empty once the job is
    eligible again."""
    scheduled = view.scheduled_if_any(job)
    if scheduled is None and not job.comment:
        return ""
    if scheduled and scheduled.section != "blocked":
        return ""
    if scheduled and scheduled.scheduler_holds:
        said = hold_reason(view, job)
        current = scheduled.current_messages(view.now)
        if scheduled.hold_reason in _REFUSAL_REASONS or (current and _REFUSAL.search(said)):
            return said
    return job.comment if _REFUSAL.search(job.comment) else ""


@fact("job", "text", Usually("", _perhaps_mismatched))
def scheduler_mismatch(view: ClusterView, job: Job) -> str:
    """How TORQUE and the scheduler disagree about the job. Empty if they agree."""
    snapshot = view.snapshot
    snapshot.require("torque")
    scheduled, schedule = snapshot.scheduled(job), snapshot.schedule
    if scheduled is None:
        may_be_unlisted = schedule.at_capacity or schedule.incomplete or schedule.one_job_only
        if may_be_unlisted or job.state != "Q" or job.holds or is_parent(job.id):
            return ""
        queue = view.queue_if_saved(job)
        scheduler = named(snapshot.policy.kind)
        would_list = scheduler.lists_array_members if is_member(job.id) else scheduler.lists_jobs
        if queue is None or queue.routing or not queue.started or not would_list:
            return ""
        return "it is queued in TORQUE, but the scheduler does not list it"
    if job.state == "H" and scheduled.section == "eligible":
        return f"TORQUE holds it ({job.holds}), but the scheduler lists it as eligible"
    held = scheduled.state == "Hold" or scheduled.holds & {"user", "system"}
    if held and job.state == "Q" and not job.holds and not scheduled.block_reason:
        kind = "+".join(sorted(scheduled.holds)) or "plain"
        return f"the scheduler has a {kind} hold on it, but TORQUE shows no hold"
    return ""
