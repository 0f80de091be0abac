"""The preconditions of each action. No rule can switch them off."""

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import STAGE_IN_FAILED
from torquewatch.cluster.server import Rights
from torquewatch.cluster.snapshot import MOST_WAITING
from torquewatch.diagnosis.facts import holds as hold_facts
from torquewatch.diagnosis.facts.jobs import exiting, silent_nodes
from torquewatch.diagnosis.facts.requests import awaited_nodes, judge, tied_to
from torquewatch.remedy import proof
from torquewatch.remedy.situation import Objection, Situation, skip, tell, wait
from torquewatch.remedy.steps import SIGNATURE
from torquewatch.scheduler import moab
from torquewatch.text import listed

_TOO_CLOSE_TO_RETRY = 30
_PERSONS_HOLD = "someone has put a hold on it"


def against_comment(situation: Situation) -> Objection | None:
    job = situation.job
    if situation.finding.rule.name in situation.case.commented or job.state not in "QWH":
        return skip()
    # On a parent, qalter would change every member. A person's comment is not overwritten.
    replaceable = job.comment.startswith((SIGNATURE, "Not Running", "cannot ")) or not job.comment
    return None if replaceable and not is_parent(job.id) else skip()


def against_hold(situation: Situation) -> Objection | None:
    job, now = situation.job, situation.scene.now
    if is_parent(job.id):
        return tell("an array is never held as a whole")
    if job.state not in "QW":
        return wait("a job is held only while it is queued or waiting")
    if job.state == "W" and abs((job.execution_time or 0) - now) < _TOO_CLOSE_TO_RETRY:
        return wait("TORQUE is about to try it again")
    return _held_back_on_purpose(situation)


def against_delete(situation: Situation) -> Objection | None:
    job = situation.job
    if job.state not in "QW":
        return tell("only a queued or waiting job is ever deleted")
    return _against_removal(situation) or _held_back_on_purpose(situation)


def against_purge(situation: Situation) -> Objection | None:
    job, scene = situation.job, situation.scene
    if objection := _against_removal(situation):
        return objection
    if is_parent(job.id):
        return None if "delete" in situation.case.without_effect else tell("qdel is tried first")
    if job.state not in "RE":
        return tell("only a job that is stuck on a dead node is ever purged")
    if not exiting(scene, job) and (job.rerunnable or job.fault_tolerant):
        return skip()
    if "purge" not in situation.config.allow:
        why = "" if exiting(scene, job) else "it is not rerunnable, and "
        return tell(
            f"{why}purge is not allowed; once its node is known to be off: qdel -p {job.id}"
        )
    if job.holds:
        return tell(_PERSONS_HOLD)
    return _leftovers_would_stay(situation) or proof.lacks_proof(situation)


def against_requeue(situation: Situation) -> Objection | None:
    job, scene = situation.job, situation.scene
    if job.state != "R" or is_parent(job.id) or not job.nodes or exiting(scene, job):
        return skip("only a running job is requeued")
    if job.fault_tolerant:
        return tell("it is fault-tolerant, so it may be running on without that node")
    if job.interactive or not job.rerunnable:
        return skip("it is interactive" if job.interactive else "it is not rerunnable")
    if job.holds:
        return tell(_PERSONS_HOLD)
    if leaves_processes(situation):
        if objection := _leftovers_would_stay(situation):
            return objection
        if not {"hold", "comment", "release"} <= set(situation.config.allow):
            return tell(
                "its processes on live nodes outlast a forced requeue, so it must be held "
                "meanwhile, which needs hold, comment and release to be allowed"
            )
    return proof.lacks_proof(situation)


def leaves_processes(situation: Situation) -> bool:
    """With its first node dead, nothing tells its other nodes at once that the job has ended."""
    nodes, silent = situation.job.nodes, silent_nodes(situation.scene, situation.job)
    return nodes[0] in silent and len(silent) < len(nodes)


def against_untie(situation: Situation) -> Objection | None:
    job, scene = situation.job, situation.scene
    if job.state != "Q" or not tied_to(scene, job):
        return skip()
    if "batch" in hold_facts.scheduler_holds(scene, job) and (doubt := _whose_hold(situation)):
        return doubt
    return tell(_PERSONS_HOLD) if _person_holds_it(situation) else None


def against_release(situation: Situation) -> Objection | None:
    job, snapshot = situation.job, situation.scene.snapshot
    scheduled = snapshot.scheduled(job)
    if scheduled is None or not scheduled.scheduler_holds or job.state != "Q":
        return skip("the scheduler does not hold it")
    if _person_holds_it(situation):
        return tell(_PERSONS_HOLD)
    if objection := _cause_remains(situation):
        return objection
    if snapshot.policy.kind == "maui" and "batch" not in scheduled.holds:
        return wait("Maui ends this defer by itself", cause_remains=True)
    if snapshot.policy.kind == "moab" and not moab.names_only_itself(
        scheduled, snapshot.schedule, snapshot.policy
    ):
        return tell(f"Moab might read the id {scheduled.id} as a pattern that other jobs match")
    return _whose_hold(situation)


def unchecked_tie(situation: Situation) -> str:
    if situation.scene.snapshot.rights == Rights.MANAGER:
        return ""
    return "without a manager's rights, neednodes could not be checked"


def _cause_remains(situation: Situation) -> Objection | None:
    job, scene = situation.job, situation.scene
    if left := hold_facts.blockers_left(scene, job):
        return wait(f"job {listed(left)} is not known to have left its nodes", cause_remains=True)
    if nodes := awaited_nodes(scene, job):
        return wait(f"it needs {listed(nodes)}, still down or drained", cause_remains=True)
    if judge(scene, job).verdict == "never":
        return tell("its request cannot fit this cluster")
    return None


def _whose_hold(situation: Situation) -> Objection | None:
    job, scene = situation.job, situation.scene
    if situation.vouched:
        return None
    question = f"Are you sure that no person set the hold on {job.id}, and that its cause is gone?"
    cause, trail = hold_facts.hold_cause(scene, job), scene.trail(job)
    lacked_nodes = trail.lacked_nodes or hold_facts.start_failed(scene, job)
    if cause not in ("rm-failure", "walltime-race") and not (
        cause == "no-resources" and lacked_nodes
    ):
        return tell("nothing shows that the cause of its hold is gone", question)
    if not trail.set_by_scheduler:
        return tell(
            "a person may have set this hold: the scheduler was not seen to set it", question
        )
    return None


def _person_holds_it(situation: Situation) -> bool:
    scheduled = situation.scene.snapshot.scheduled(situation.job)
    return bool(situation.job.holds or (scheduled and scheduled.holds - scheduled.scheduler_holds))


def _held_back_on_purpose(situation: Situation) -> Objection | None:
    job = situation.job
    if _person_holds_it(situation):
        return tell(_PERSONS_HOLD)
    if job.state == "W":
        return None if job.substate == STAGE_IN_FAILED else tell("it waits for its start time")
    snapshot = situation.scene.snapshot
    if "scheduler" in snapshot.failed and not is_parent(job.id):
        return wait("the scheduler does not answer, so its reasons are unknown")
    scheduled = snapshot.scheduled(job)
    if (
        scheduled
        and scheduled.section == "blocked"
        and scheduled.state == "Idle"
        and not scheduled.holds
    ):
        return tell("only the scheduler's policy holds it back")
    if scheduled and "batch" in scheduled.holds and not situation.scene.trail(job).set_by_scheduler:
        return tell("a person may have set its batch hold")
    return None


def _against_removal(situation: Situation) -> Objection | None:
    job, scene, snapshot = situation.job, situation.scene, situation.scene.snapshot
    if "[" in job.id and "listing" in snapshot.unknown:
        return wait(f"its array's jobs are not all known: {snapshot.unknown['listing']}")
    if "[" in job.id and len(snapshot.waiting) > MOST_WAITING:
        return tell("too many jobs are held to check that none of them depends on its array")
    if dependants := scene.dependants(job):
        return tell(f"job {listed(dependants)} depends on it, and removing it could start that job")
    if not is_parent(job.id):
        return None
    queue = snapshot.queues.get(job.queue)
    if short_id(job.id) in snapshot.member_states or queue is None or queue.routing:
        return tell("only an array without members, in an execution queue, is ever removed")
    return tell(snapshot.unknown["arrays"]) if "arrays" in snapshot.unknown else None


def _leftovers_would_stay(situation: Situation) -> Objection | None:
    snapshot, nodes = situation.scene.snapshot, situation.job.nodes
    live = [name for name in nodes if name not in snapshot.silent_nodes]
    if 0 < len(live) < len(nodes) and not snapshot.server.ends_stray_processes:
        return tell(
            f"its processes on {listed(live)} would run on, which only TORQUE 6 with "
            "mom_job_sync prevents; end them there before you requeue or purge it by hand"
        )
    return None
