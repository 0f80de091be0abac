"""Deletes a job that can never run, after a warning or on a person's word."""

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import Job
from torquewatch.journal.state import Repair
from torquewatch.plan import dead_wood, repairs
from torquewatch.plan.action import JOBS, Action, Candidate, Objection, tell
from torquewatch.plan.actions import delete, warn
from torquewatch.plan.repairs import Change
from torquewatch.system.text import listed, span


class Remove(Action[Job]):
    name = "remove"
    steps = (delete.Qdel(),)
    for_rules = False
    question = f"Should {JOBS}, which can never run, be deleted for good?"

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        job, view, repair = candidate.record, candidate.view, candidate.repair
        if why := dead_wood.against_deleting(view, job):
            return tell(f"it is not deleted: {why}")
        if not candidate.vouched:
            notice = candidate.finding.rule.file.delete_after
            if notice is None or not warn.stands(candidate):
                return tell("it is not deleted, since its owner has not been warned")
            if (mailed_at := view.state.warned_by_mail.get(job.id, 0)) < repair.warned_at:
                reason = "it is not deleted, since sendmail has not taken the warning to its owner"
                return Objection("wait", reason, takes=candidate.config.mail.owner_digest_every)
            if (left := mailed_at + notice - view.steady) > 0:
                reason = f"its owner has been warned; it is deleted in {span(left)}"
                return Objection("wait", reason, takes=None)
        waiting = dead_wood.waiting_for(view, job)
        if deleted := [short_id(other.id) for other in waiting if other.state == "C"]:
            reason = f"job {listed(deleted)} must leave qstat first, or it would run after all"
            return Objection("wait", reason, takes=None)
        if waiting and not candidate.foreseen:
            first = listed([short_id(other.id) for other in waiting])
            return Objection("wait", f"job {first} waits for it, and has to go first", takes=None)
        return None

    def goes_after(self, candidate: Candidate[Job]) -> tuple[str, ...]:
        return tuple(other.id for other in dead_wood.waiting_for(candidate.view, candidate.record))

    def needs_whole_queue(self, job: Job) -> bool:
        return True

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.succeed(repair, "it was deleted, since it could never run", now)


ACTION = Remove()
