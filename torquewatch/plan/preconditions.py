"""Preconditions that several actions share."""

import shlex

from torquewatch.cluster.ids import is_member, is_of_an_array, is_parent, short_id
from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.cluster.server import Rights
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts import holds as hold_facts
from torquewatch.diagnosis.facts.jobs import silent_nodes
from torquewatch.diagnosis.facts.stage_in import stage_in_failed
from torquewatch.diagnosis.view import ClusterView
from torquewatch.plan.action import JOBS, Candidate, Objection, tell, wait
from torquewatch.system.text import listed

PERSONS_HOLD = "someone has put a hold on it"
HOLD_UNWANTED = f"Are you sure that no person wants the hold on {JOBS}, and that its cause is gone?"
PERSONS_COMMENT = "it has a person's comment, which the comment of a hold would replace"


def person_holds_it(view: ClusterView, job: Job) -> bool:
    # A flood of waiting jobs is not worth a fresh list from the scheduler for each.
    scheduled = view.scheduled_if_any(job) if job.state == "Q" else view.read.scheduled(job)
    return bool(job.holds or (scheduled and scheduled.holds - scheduled.scheduler_holds))


def held_back_on_purpose(candidate: Candidate[Job]) -> Objection | None:
    job, view = candidate.record, candidate.view
    if is_parent(job.id):  # no scheduler lists it
        return tell(PERSONS_HOLD) if job.holds else None
    if person_holds_it(view, job):
        return tell(PERSONS_HOLD)
    if job.state == "W":
        return None if stage_in_failed(view, job) else tell("it waits for its start time")
    scheduled = view.scheduled_if_any(job)
    if scheduled is None:
        unlisted = view.read.schedule.incomplete
        return wait("the scheduler's list is cut off before this job") if unlisted else None
    if scheduled.section == "blocked" and scheduled.state == "Idle" and not scheduled.holds:
        return tell("only the scheduler's policy holds it back")
    if "batch" in scheduled.holds and not view.hold_history(job).set_by_scheduler:
        return tell("a person may have set its batch hold")
    return None


def may_be_mended(candidate: Candidate[Job]) -> Objection | None:
    job = candidate.record
    if job.state == "W" and job.substate != STAGE_IN_FAILED:
        return wait("the job may have been fixed since it failed; waiting for TORQUE's next try")
    return None


def whose_scheduler_hold(candidate: Candidate[Job]) -> Objection | None:
    job, view = candidate.record, candidate.view
    if candidate.vouched:
        return None
    cause, history = hold_facts.hold_cause(view, job), view.hold_history(job)
    lacked_nodes = history.lacked_nodes or hold_facts.start_failed(view, job)
    passing = cause in ("rm-failure", "walltime-race") or (cause == "no-resources" and lacked_nodes)
    if not passing:
        return tell("nothing shows that the cause of its hold is gone", HOLD_UNWANTED)
    if not history.set_by_scheduler:
        return tell(
            "a person may have set this hold: the scheduler was not seen to set it", HOLD_UNWANTED
        )
    return None


def unchecked_neednodes(candidate: Candidate[Job]) -> str:
    if candidate.view.snapshot.rights == Rights.MANAGER:
        return ""
    return "neednodes could not be checked, since this account is no TORQUE manager"


def against_removal(candidate: Candidate[Job]) -> Objection | None:
    job, view, snapshot = candidate.record, candidate.view, candidate.view.snapshot
    if is_of_an_array(job.id) and "listing" in snapshot.unknown:
        return wait(f"its array's jobs are not all known: {snapshot.unknown['listing']}")
    if is_of_an_array(job.id) and "arrays" in snapshot.unknown:
        return tell(snapshot.unknown["arrays"])
    if dependants := view.dependants(job):
        return tell(f"job {listed(dependants)} depends on it, and removing it could start that job")
    if not is_parent(job.id):
        return None
    queue = snapshot.queues.get(job.queue)
    if short_id(job.id) in snapshot.member_states or queue is None or queue.routing:
        return tell("only an array without members, in an execution queue, is ever removed")
    return None if candidate.vouched else may_have_unmade_tasks(candidate)


def may_have_unmade_tasks(candidate: Candidate[Job]) -> Objection | None:
    """The server makes members over time, and gives up on one while the queue is full."""
    job, view = candidate.record, candidate.view
    unseen = arrays.unseen_tasks(view, job)
    if unseen == 0:
        return None
    which = f"{unseen:,} of its tasks were never seen" if unseen else "its size is not known"
    return tell(
        f"{which}, so pbs_server may not have created all of them yet. If the queue has room "
        "under max_queuable, a restart of pbs_server creates at least the next one",
        f"Are you sure that no task of {JOBS} is still to run?",
    )


def would_lose_a_slot(candidate: Candidate[Job], command: str) -> Objection | None:
    """The server would go on counting the member as running, against its array's limit."""
    job, view = candidate.record, candidate.view
    if not is_member(job.id) or (view.snapshot.server.frees_slots and command != "qrerun -f"):
        return None
    if not arrays.may_have_slot_limit(view, job):
        return None
    known = "has" if arrays.has_slot_limit(view, job) else "may have"
    leftovers = " end its processes on the other nodes and" if leaves_processes(candidate) else ""
    return tell(
        f"its array {known} a slot limit, and {command} would leave its slot taken. Once its node "
        f"is known to be off,{leftovers} run {command} {shlex.quote(job.id)}. Then, if there is a "
        f"limit, {arrays.raise_limit_advice(view, job)}"
    )


def leaves_processes(candidate: Candidate[Job]) -> bool:
    """With its first node dead, nothing tells its other nodes at once that the job has ended."""
    nodes, silent = candidate.record.nodes, silent_nodes(candidate.view, candidate.record)
    return 0 < len(silent) < len(nodes) and nodes[0] in silent


def leftovers_would_stay(candidate: Candidate[Job]) -> Objection | None:
    snapshot, nodes = candidate.view.snapshot, candidate.record.nodes
    live = [name for name in nodes if name not in snapshot.silent_nodes]
    if 0 < len(live) < len(nodes) and not snapshot.server.ends_stray_processes:
        return tell(
            f"its processes on {listed(live)} would run on, which only TORQUE 6 with "
            "mom_job_sync prevents; end them there before you requeue or purge it by hand"
        )
    return None


def suspended(job: Job) -> str:
    """A reason why taking the job off its nodes needs a person's word."""
    return "a person or the scheduler has suspended it" if job.state == "S" else ""
