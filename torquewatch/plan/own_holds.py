"""Whether a hold that torquewatch set is still its own to lift.

The job cannot say: a second hold of the same kind changes nothing in it, and its mtime moves with
its owner's acts and with TORQUE's timer. The server's log can, where our own commands show in it.
"""

from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from torquewatch.cluster.acts import Act
from torquewatch.cluster.ids import is_member
from torquewatch.cluster.job import Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, OwnHold, Repair
from torquewatch.plan import repairs
from torquewatch.plan.repairs import Change
from torquewatch.system.text import clip, local_time

_TIMER_FIRES_WITHIN = 60
_OWN_CHANGE_WITHIN = 3
_UNSURE = "torquewatch cannot tell whether the hold on it is its own"
_STAMP_SLACK = 2  # the log's times are whole seconds
_VERBS = {"hold": "put a hold on it too", "release": "released it", "change": "ran qalter on it"}


def after_qhold(
    view: ClusterView, repair: Repair, job: Job, intent: Intent, at_once: bool, account: str
) -> Change:
    """Notes the new hold, with its line in the log if that can be found."""
    kind, started = intent.argv[2], view.state.wall(intent.at) - _STAMP_SLACK
    hold = OwnHold(kind, job.comment, job.mtime, job.execution_time)
    for act in view.snapshot.acts.on(job.id):
        ours = (act.kind, act.holds, act.user) == ("hold", kind, account)
        if ours and started <= act.at <= view.now + _STAMP_SLACK:
            hold = replace(hold, logged_at=act.at, logged_as=act.who)
            break
    repair = repairs.with_hold(repair, hold, timer=hold.timer)
    is_ours = job.holds == kind and _was_our_change(view, job, intent, at_once)
    return Change(repair) if is_ours else repairs.leave(repair, _UNSURE)


def after_qalter(
    view: ClusterView, repair: Repair, job: Job, intent: Intent, at_once: bool
) -> Change:
    """Notes a change of ours under our hold, so that it is not taken for a person's."""
    assert repair.hold
    changes = repair.hold.own_changes + 1
    hold = replace(repair.hold, comment=job.comment, mtime=job.mtime, own_changes=changes)
    repair = repairs.with_hold(repair, hold)
    # Where the log shows our commands, `doubt` asks it about other holds.
    only_ours = job.holds == hold.kind or arrays.has_hold_of_no_kind(job) or hold.logged_at
    if repair.vouched or (only_ours and _was_our_change(view, job, intent, at_once)):
        return Change(repair)
    return repairs.leave(repair, _UNSURE)


def _was_our_change(view: ClusterView, job: Job, intent: Intent, at_once: bool) -> bool:
    """Seen late, a change is ours only if the job last changed while our command ran."""
    changed, ended = view.state.steady(job.mtime or 0), intent.ended_at or intent.at
    return at_once or (not intent.failed and intent.at - 1 <= changed <= ended + _OWN_CHANGE_WITHIN)


def is_on(hold: OwnHold, job: Job) -> bool:
    """Whether the job has a hold that can be this one."""
    return hold.kind in job.holds or arrays.has_hold_of_no_kind(job)


def after_timer(hold: OwnHold, job: Job) -> OwnHold:
    """At its Execution_Time, TORQUE drops that attribute and moves mtime, even under a hold."""
    fired = hold.timer and job.execution_time is None and job.mtime
    if fired and 0 <= (job.mtime or 0) - (hold.timer or 0) <= _TIMER_FIRES_WITHIN:
        return replace(hold, mtime=job.mtime, timer=None)
    return hold


def after_harmless_acts(view: ClusterView, hold: OwnHold, job: Job) -> OwnHold:
    """Notes that they added no hold, which will not show once a restart has merged the holds."""
    acts = _acts_of_others(view, hold, job) if job.holds == hold.kind else None
    return replace(hold, mtime=job.mtime, harmless_acts=len(acts)) if acts else hold


def doubt(view: ClusterView, hold: OwnHold, job: Job) -> str:
    """Why a person may want this hold, or has changed the job under it. Empty if nobody has."""
    if not is_on(hold, job):
        return "someone else lifted torquewatch's hold"
    if job.comment != hold.comment:
        return "someone replaced torquewatch's comment"
    if is_member(job.id) and arrays.held_as_a_whole(view, job):
        return "an administrator has held its whole array"
    # A person's hold would now be logged in an earlier file, and seem older than ours.
    if hold.logged_at and date.fromtimestamp(view.now) < date.fromtimestamp(hold.logged_at):
        return "the clock has stepped back to an earlier day, so the server's log is out of order"
    acts = _acts_of_others(view, hold, job)
    unchanged = job.mtime == after_timer(hold, job).mtime
    if arrays.has_hold_of_no_kind(job):
        if len(acts or ()) > hold.harmless_acts or not unchanged:
            return "it has changed, and a server restart has merged all of its holds into one"
    elif acts is None and not (unchanged and job.holds == hold.kind):
        return "it changed after torquewatch held it, and the server's log does not show by whom"
    for act in acts or ():
        # qalter can set holds too, and the log does not say what it changed.
        by_owner = act.user == job.owner and not view.snapshot.server.is_staff(act.user)
        if hold.kind in act.holds or (act.kind == "change" and not by_owner):
            return f"{clip(act.who, 60)} {_VERBS[act.kind]} at {local_time(act.at)}"
    return ""


def _acts_of_others(view: ClusterView, hold: OwnHold, job: Job) -> Sequence[Act] | None:
    """Since our qhold. None unless the log shows that qhold and each of our changes."""
    log = view.snapshot.acts
    if hold.logged_at is None or not log.covers(hold.logged_at):
        return None
    acts, ours = list(log.on(job.id)), Act("hold", hold.logged_at, hold.logged_as, hold.kind)
    if ours not in acts:
        return None
    others, unseen = [], hold.own_changes
    for act in acts[acts.index(ours) + 1 :]:
        if unseen and (act.kind, act.who) == ("change", hold.logged_as):
            unseen -= 1
        else:
            others.append(act)
    return None if unseen else others
