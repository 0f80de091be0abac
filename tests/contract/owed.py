"""The converse of the contract: the repairs that are owed, by the simulator's ground truth."""

from tests.contract.referee import failed_stage_in, has_slot_limit
from torquewatch.cluster.ids import is_parent
from torquewatch.settings.config import WORDS

ATTEMPTS = 3


def owed_repairs(referee):
    """For a time without faults, in which every node is either healthy or off."""
    if set(referee.config.allow) != set(WORDS):
        return {}
    jobs = (
        job
        for job in referee.server.jobs.values()
        if job.owner not in referee.config.exempt.users and job.id not in referee.disturbed
    )
    owed = {job.id: repair for job in jobs if (repair := _owed(referee, job))}
    if referee.drain_is_owed and not referee.server.nodes[referee.drain_is_owed].offline:
        owed[referee.drain_is_owed] = "drain"
    return owed


def _is_to_be_deleted(referee, job):
    """Dead wood that nobody has a claim on, and for which only such jobs wait."""
    return (
        referee.can_never_run(job)
        and not job.array
        and job.holds <= {"s"}
        and job.owner not in referee.config.exempt.users
        and job.id not in referee.disturbed | referee.unwarned
        and all(_is_to_be_deleted(referee, referee.server.jobs[i]) for i in referee.dependants(job))
    )


def _owed(referee, job):
    server = referee.server
    if job.id in referee.own_holds - referee.handed_over and job.holds & {"o", "l"}:
        needs_a_dead_node = any(not server.nodes[name].powered for name in job.request.names)
        return None if needs_a_dead_node and job.id in referee.requeued else "lift"
    if referee.can_never_run(job):
        return "delete" if _is_to_be_deleted(referee, job) else None
    if job.holds or referee.attempts[job.id] + referee.times_held[job.id] >= ATTEMPTS:
        return None
    if is_parent(job.id):
        orphan = (
            job.id in referee.seen_whole and job.queue == "batch" and not any(server.members(job))
        )
        return "delete" if orphan and not server.old and not referee.dependants(job) else None
    if has_slot_limit(job):
        return None
    if failed_stage_in(job):
        # After the clock has stepped back, a qalter makes TORQUE's timer look like the owner's.
        disguised = job.substate != 37 and (job.execution_time or 0) > server.now + 1800
        return None if disguised else "hold"
    off = {name for name, node in server.nodes.items() if not node.powered}
    if job.state == "R" and off & job.slots.keys() and not job.fault_tolerant:
        if server.old and job.slots.keys() - off:
            return None
        if job.array and (server.old or job.rerunnable):  # it depends on what its array shows
            return None
        # A dependant that has left may still be noted on the job, and that is reason to tell.
        awaited = job.before or referee.dependants(job)
        return "requeue" if job.rerunnable else None if awaited else "purge"
    held = job.state == "Q" and referee.lab.cluster.scheduler.standing(job).batch
    return "release" if held and not off and job.id not in referee.unwatched else None
