"""The preconditions of each action. No rule can switch them off."""

import shlex

from torquewatch.cluster.ids import is_member, is_parent, short_id
from torquewatch.cluster.job import STAGE_IN_FAILED
from torquewatch.cluster.server import Rights
from torquewatch.cluster.snapshot import MOST_WAITING
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts import holds as hold_facts
from torquewatch.diagnosis.facts.jobs import exiting, silent_nodes
from torquewatch.diagnosis.facts.requests import awaited_nodes, judge, request, tied_to
from torquewatch.diagnosis.facts.stage_in import stage_in_failed
from torquewatch.remedy import comments, proof
from torquewatch.remedy.situation import Objection, Situation, skip, tell, wait
from torquewatch.scheduler import moab
from torquewatch.system.text import clip, listed, local_time

_TOO_CLOSE_TO_RETRY = 30
_PERSONS_HOLD = "someone has put a hold on it"
_PERSONS_COMMENT = "it has a person's comment, which the comment of a hold would replace"
_SLOT_LIMIT_REACHED = "Array slot limit is"


def against_comment(situation: Situation) -> Objection | None:
    job, case, view = situation.job, situation.case, situation.view
    # On a parent, qalter would change every member.
    if job.state not in "QWH" or is_parent(job.id) or comments.is_a_persons(job.comment):
        return skip()
    same_request = case.commented_request in ("", request(view, job))
    finding = situation.finding
    wanted = comments.comment_text(finding.rule.name, finding.cause_for_comment)
    if job.comment == wanted or (finding.rule.name in case.commented and same_request):
        return skip()
    return None if comments.may_try(case, view.steady) else skip()


def against_hold(situation: Situation) -> Objection | None:
    job, now = situation.job, situation.view.now
    if is_parent(job.id):
        return tell("an array is never held as a whole")
    if job.state not in "QW":
        return wait("a job is held only while it is queued or waiting")
    if is_member(job.id) and arrays.has_slot_limit(situation.view, job):
        return tell(
            "it is not held, since its array has a slot limit, and each failed start keeps one "
            f"slot taken. Mend the cause, then {arrays.raise_limit_advice(situation.view, job)}"
        )
    if comments.is_a_persons(job.comment):
        return tell(_PERSONS_COMMENT)
    if job.state == "W" and abs((job.execution_time or 0) - now) < _TOO_CLOSE_TO_RETRY:
        return wait("TORQUE is about to try it again")
    return _held_back_on_purpose(situation)


def against_hand_over(situation: Situation) -> Objection | None:
    return against_hold(situation) or _may_be_mended(situation)


def _may_be_mended(situation: Situation) -> Objection | None:
    if situation.job.state == "W" and situation.job.substate != STAGE_IN_FAILED:
        return wait("it may have been mended since it failed; TORQUE's next try will show")
    return None


def against_delete(situation: Situation) -> Objection | None:
    job = situation.job
    if job.state not in "QW":
        return tell("only a queued or waiting job is ever deleted")
    objection = _against_removal(situation) or _held_back_on_purpose(situation)
    return objection or _may_be_mended(situation)


def against_purge(situation: Situation) -> Objection | None:
    job, view = situation.job, situation.view
    if objection := _against_removal(situation):
        return objection
    if is_parent(job.id):
        return None if "delete" in situation.case.without_effect else tell("qdel is tried first")
    if job.state not in "RES":
        return tell("only a job that is stuck on a dead node is ever purged")
    if not exiting(view, job) and (job.rerunnable or job.fault_tolerant):
        return skip()
    if objection := _would_lose_a_slot(situation, "qdel -p"):
        return objection
    if "purge" not in situation.config.allow:
        why = "" if exiting(view, job) else "it is not rerunnable, and "
        return tell(
            f"{why}purge is not allowed; once its node is known to be off: qdel -p {job.id}"
        )
    if job.holds:
        return tell(_PERSONS_HOLD)
    return _leftovers_would_stay(situation) or proof.lacks_proof(situation, _suspended(situation))


def against_requeue(situation: Situation) -> Objection | None:
    job, view = situation.job, situation.view
    if job.state not in "RS" or is_parent(job.id) or not job.nodes or exiting(view, job):
        return skip("only a running job is requeued")
    if job.fault_tolerant:
        return tell("it is fault-tolerant, so it may be running on without that node")
    if job.interactive or not job.rerunnable:
        return skip("it is interactive" if job.interactive else "it is not rerunnable")
    if job.holds:
        return tell(_PERSONS_HOLD)
    forced = job.nodes[0] in view.snapshot.silent_nodes
    objection = _tried_to_delete(situation)
    if objection := objection or _would_lose_a_slot(situation, "qrerun -f" if forced else "qrerun"):
        return objection
    if leaves_processes(situation):
        if objection := _leftovers_would_stay(situation):
            return objection
        if not {"hold", "comment", "release"} <= set(situation.config.allow):
            return tell(
                "its processes on live nodes outlast a forced requeue, so it must be held "
                "meanwhile, which needs hold, comment and release to be allowed"
            )
        if comments.is_a_persons(job.comment):
            return tell(f"it must be held while its live nodes clean up, but {_PERSONS_COMMENT}")
    return proof.lacks_proof(situation, _suspended(situation) or _may_be_deleted(situation))


def _tried_to_delete(situation: Situation) -> Objection | None:
    """A qdel that cannot reach the node fails, and leaves no trace but in the log."""
    job, view = situation.job, situation.view
    for act in view.snapshot.acts.on(job.id):
        if act.kind == "delete":
            tried = f"{clip(act.who, 60)} tried to delete it at {local_time(act.at)}"
            way_out = _against_removal(situation) or _would_lose_a_slot(situation, "qdel -p")
            by_hand = f"once its node is known to be off: qdel -p {shlex.quote(job.id)}"
            return tell(
                f"{tried}, so it is not restarted; {way_out.reason if way_out else by_hand}"
            )
    return None


def _may_be_deleted(situation: Situation) -> str:
    job, view = situation.job, situation.view
    acts = view.snapshot.acts
    if not acts.covers(view.snapshot.lost_since(job)):
        return (
            "someone may have tried to delete it, which only the server's log would show "
            f"({acts.fault})"
        )
    if is_member(job.id) and not arrays.shows_life(view, job):
        return "no other member of its array is alive, so someone may have deleted the array"
    return ""


def _suspended(situation: Situation) -> str:
    return "a person or the scheduler has suspended it" if situation.job.state == "S" else ""


def _would_lose_a_slot(situation: Situation, command: str) -> Objection | None:
    """The server would go on counting the member as running, against its array's limit."""
    job, view = situation.job, situation.view
    if not is_member(job.id) or (view.snapshot.server.frees_slots and command != "qrerun -f"):
        return None
    if not arrays.may_have_slot_limit(view, job):
        return None
    known = "has" if arrays.has_slot_limit(view, job) else "may have"
    leftovers = " end its processes on the other nodes," if leaves_processes(situation) else ""
    return tell(
        f"its array {known} a slot limit, and {command} would leave its slot taken. Once its node "
        f"is known to be off,{leftovers} run {command} {shlex.quote(job.id)}. Then, if there is a "
        f"limit, {arrays.raise_limit_advice(view, job)}"
    )


def leaves_processes(situation: Situation) -> bool:
    """With its first node dead, nothing tells its other nodes at once that the job has ended."""
    nodes, silent = situation.job.nodes, silent_nodes(situation.view, situation.job)
    return nodes[0] in silent and len(silent) < len(nodes)


def against_untie(situation: Situation) -> Objection | None:
    job, view = situation.job, situation.view
    if job.state != "Q" or not tied_to(view, job):
        return skip()
    if "batch" in hold_facts.scheduler_holds(view, job) and (doubt := _whose_hold(situation)):
        return doubt
    return tell(_PERSONS_HOLD) if _person_holds_it(situation) else None


def against_release(situation: Situation) -> Objection | None:
    job, snapshot = situation.job, situation.view.snapshot
    scheduled = snapshot.scheduled(job)
    if scheduled is None or not scheduled.scheduler_holds or job.state != "Q":
        return skip("the scheduler does not hold it")
    if _person_holds_it(situation):
        return tell(_PERSONS_HOLD)
    if objection := _cause_remains(situation):
        return objection
    if "batch" not in scheduled.holds and not (
        situation.vouched and snapshot.policy.kind == "moab"
    ):
        name = snapshot.policy.kind.capitalize()
        question = f"Should the defer of {job.id} end now?" if name == "Moab" else ""
        return Objection("wait", f"{name} ends this defer by itself", question, cause_remains=True)
    if snapshot.policy.kind == "moab" and not moab.names_only_itself(
        scheduled, snapshot.schedule, snapshot.policy
    ):
        return tell(f"Moab might read the id {scheduled.id} as a pattern that other jobs match")
    return _whose_hold(situation)


def unchecked_tie(situation: Situation) -> str:
    if situation.view.snapshot.rights == Rights.MANAGER:
        return ""
    return "without a manager's rights, neednodes could not be checked"


def _cause_remains(situation: Situation) -> Objection | None:
    job, view = situation.job, situation.view
    if _SLOT_LIMIT_REACHED in hold_facts.hold_reason(view, job) and not situation.vouched:
        return tell(
            "pbs_server refused to start it for its array's slot limit. If fewer members than that "
            f"are running, {arrays.raise_limit_advice(view, job)}",
            f"Does the array of {job.id} have a free slot now, and did no person set the hold?",
        )
    if left := hold_facts.blockers_left(view, job):
        return wait(f"job {listed(left)} is not known to have left its nodes", cause_remains=True)
    if nodes := awaited_nodes(view, job):
        return wait(f"it needs {listed(nodes)}, still down or drained", cause_remains=True)
    if judge(view, job).verdict == "never":
        return tell("its request cannot fit this cluster")
    return None


def _whose_hold(situation: Situation) -> Objection | None:
    job, view = situation.job, situation.view
    if situation.vouched:
        return None
    question = f"Are you sure that no person set the hold on {job.id}, and that its cause is gone?"
    cause, trail = hold_facts.hold_cause(view, job), view.trail(job)
    lacked_nodes = trail.lacked_nodes or hold_facts.start_failed(view, job)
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
    scheduled = situation.view.snapshot.scheduled(situation.job)
    return bool(situation.job.holds or (scheduled and scheduled.holds - scheduled.scheduler_holds))


def _held_back_on_purpose(situation: Situation) -> Objection | None:
    job = situation.job
    if _person_holds_it(situation):
        return tell(_PERSONS_HOLD)
    if job.state == "W":
        failed = stage_in_failed(situation.view, job)
        return None if failed else tell("it waits for its start time")
    snapshot = situation.view.snapshot
    scheduled = snapshot.scheduled(job)
    unlisted = snapshot.schedule.incomplete and scheduled is None
    if ("scheduler" in snapshot.failed or unlisted) and not is_parent(job.id):
        return wait("the scheduler did not answer for it, so its reasons are unknown")
    if (
        scheduled
        and scheduled.section == "blocked"
        and scheduled.state == "Idle"
        and not scheduled.holds
    ):
        return tell("only the scheduler's policy holds it back")
    if scheduled and "batch" in scheduled.holds and not situation.view.trail(job).set_by_scheduler:
        return tell("a person may have set its batch hold")
    return None


def _against_removal(situation: Situation) -> Objection | None:
    job, view, snapshot = situation.job, situation.view, situation.view.snapshot
    if "[" in job.id and "listing" in snapshot.unknown:
        return wait(f"its array's jobs are not all known: {snapshot.unknown['listing']}")
    if "[" in job.id and len(snapshot.waiting) > MOST_WAITING:
        return tell("too many jobs are held to check that none of them depends on its array")
    if dependants := view.dependants(job):
        return tell(f"job {listed(dependants)} depends on it, and removing it could start that job")
    if not is_parent(job.id):
        return None
    queue = snapshot.queues.get(job.queue)
    if short_id(job.id) in snapshot.member_states or queue is None or queue.routing:
        return tell("only an array without members, in an execution queue, is ever removed")
    if "arrays" in snapshot.unknown:
        return tell(snapshot.unknown["arrays"])
    return None if situation.vouched else _may_have_unmade_tasks(situation)


def _may_have_unmade_tasks(situation: Situation) -> Objection | None:
    """The server makes members over time, and gives up on one while the queue is full."""
    job, view = situation.job, situation.view
    unseen = arrays.unseen_tasks(view, job)
    # Of an array in a large queue, only the last look before acting reads the size.
    if unseen == 0 or (job.ctime is None and short_id(job.id) in view.memory.tasks_seen):
        return None
    which = f"{unseen:,} of its tasks were" if unseen else "not all of its tasks were"
    return tell(
        f"{which}{' never' if unseen else ''} seen, and may still be waiting to be made. A restart "
        "of pbs_server makes them, if the queue has room under max_queuable",
        f"Are you sure that no task of {job.id} is still to run?",
    )


def _leftovers_would_stay(situation: Situation) -> Objection | None:
    snapshot, nodes = situation.view.snapshot, situation.job.nodes
    live = [name for name in nodes if name not in snapshot.silent_nodes]
    if 0 < len(live) < len(nodes) and not snapshot.server.ends_stray_processes:
        return tell(
            f"its processes on {listed(live)} would run on, which only TORQUE 6 with "
            "mom_job_sync prevents; end them there before you requeue or purge it by hand"
        )
    return None
