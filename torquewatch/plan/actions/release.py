"""Releases a hold that the scheduler set, once its cause is gone."""

from torquewatch import scheduler
from torquewatch.cluster.job import Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts.holds import blockers_left, hold_reason
from torquewatch.diagnosis.facts.requests import awaited_nodes, judge
from torquewatch.diagnosis.observe import before_a_release
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Observations, Repair
from torquewatch.plan import preconditions, repairs
from torquewatch.plan.action import (
    JOBS,
    Action,
    Candidate,
    Command,
    Objection,
    Step,
    skip,
    tell,
    wait,
)
from torquewatch.plan.repairs import Change
from torquewatch.system.text import listed

_SLOT_LIMIT_REACHED = "Array slot limit is"


class _ReleaseHold(Step[Job]):
    name = "release"
    word = "release"
    reads = ("scheduler",)
    patience = 180

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        scheduled = view.snapshot.scheduled(job)
        if scheduled is None or not scheduled.scheduler_holds:
            return None
        return scheduler.named(view.snapshot.policy.kind).release_command(scheduled)

    def before(self, view: ClusterView, job: Job) -> Observations:
        return before_a_release(view, job)

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        scheduled = view.snapshot.scheduled(job) if job else None
        if job is None or scheduled is None:
            return job is not None and job.state != "Q"
        released = scheduler.named(view.snapshot.policy.kind).was_released(intent.argv, scheduled)
        return released or job.start_count > intent.start_count


class Release(Action[Job]):
    name = "release"
    steps = (_ReleaseHold(),)
    frees_the_job = True
    question = preconditions.HOLD_UNWANTED

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, snapshot = candidate.record, candidate.view.snapshot
        scheduled, its = snapshot.scheduled(job), scheduler.named(snapshot.policy.kind)
        if scheduled is None or not scheduled.scheduler_holds or job.state != "Q":
            return skip("the scheduler does not hold it")
        if preconditions.person_holds_it(candidate.view, job):
            return tell(preconditions.PERSONS_HOLD)
        if objection := cause_remains(candidate):
            return objection
        if "batch" not in scheduled.holds and not (candidate.vouched and its.can_end_defer):
            question = f"Should the defer of {JOBS} end now?" if its.can_end_defer else ""
            reason = f"{its.title} ends this defer by itself"
            return Objection("wait", reason, question, cause_remains=True)
        if danger := its.unsafe_to_release(scheduled, snapshot):
            return tell(danger)
        return preconditions.whose_scheduler_hold(candidate)

    def caveat(self, candidate: Candidate[Job]) -> str:
        return preconditions.unchecked_neednodes(candidate)

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.follow(repair)

    def follow(self, view: ClusterView, job: Job, repair: Repair) -> Change | None:
        scheduled = view.snapshot.scheduled(job)
        if scheduled and scheduled.section != "blocked":
            return repairs.succeed(repair, "it is eligible again", view.steady)
        if scheduled and "batch" in scheduled.holds:
            return repairs.relapse(repair, "it was held again after its release")
        return None


def cause_remains(candidate: Candidate[Job]) -> Objection | None:
    job, view = candidate.record, candidate.view
    if _SLOT_LIMIT_REACHED in hold_reason(view, job) and not candidate.vouched:
        return tell(
            "pbs_server refused to start it for its array's slot limit. If fewer members than that "
            f"are running, {arrays.raise_limit_advice(view, job)}",
            f"Does the array of {JOBS} have a free slot now, and did no person set the hold?",
        )
    if left := blockers_left(view, job):
        return wait(f"job {listed(left)} is not known to have left its nodes", cause_remains=True)
    if nodes := awaited_nodes(view, job):
        return wait(f"it needs {listed(nodes)}, still down or drained", cause_remains=True)
    if judge(view, job).verdict == "never":
        return tell("its request cannot fit this cluster")
    return None


ACTION = Release()
