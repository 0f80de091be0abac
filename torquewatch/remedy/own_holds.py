"""Whether a hold that torquewatch set is still its own to lift.

The job cannot say: a second hold of the same kind changes nothing in it, and its mtime moves with
its owner's acts and with TORQUE's timer. The server's log can, where our own commands show in it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from torquewatch.cluster.acts import Act
from torquewatch.cluster.ids import is_member
from torquewatch.cluster.job import Job
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, OwnHold
from torquewatch.system.text import clip, local_time

_TIMER_FIRES_WITHIN = 60
_STAMP_SLACK = 2  # the log's times are whole seconds
_VERBS = {"hold": "put a hold on it too", "release": "released it", "change": "ran qalter on it"}


def after_qhold(view: ClusterView, job: Job, intent: Intent, account: str) -> OwnHold:
    """The new hold, with its line in the log if that can be found."""
    kind, started = intent.argv[2], intent.at - view.memory.timeline.offset - _STAMP_SLACK
    hold = OwnHold(kind, job.comment, job.mtime, job.execution_time)
    for act in view.snapshot.acts.on(job.id):
        ours = (act.kind, act.holds, act.user) == ("hold", kind, account)
        if ours and started <= act.at <= view.now + _STAMP_SLACK:
            return replace(hold, logged_at=act.at, logged_as=act.who)
    return hold


def after_qalter(hold: OwnHold, job: Job) -> OwnHold:
    return replace(hold, comment=job.comment, mtime=job.mtime, own_changes=hold.own_changes + 1)


def after_timer(hold: OwnHold, job: Job) -> OwnHold:
    """At its Execution_Time, TORQUE drops that attribute and moves mtime, even under a hold."""
    fired = hold.timer and job.execution_time is None and job.mtime
    if fired and 0 <= (job.mtime or 0) - (hold.timer or 0) <= _TIMER_FIRES_WITHIN:
        return replace(hold, mtime=job.mtime, timer=None)
    return hold


def doubt(view: ClusterView, hold: OwnHold, job: Job) -> str:
    """Why a person may want this hold, or has changed the job under it. Empty if nobody has."""
    if hold.kind not in job.holds:
        return "someone else lifted torquewatch's hold"
    if job.comment != hold.comment:
        return "someone replaced torquewatch's comment"
    if is_member(job.id) and arrays.held_as_a_whole(view, job):
        return "an administrator has held its whole array"
    acts = _acts_of_others(view, hold, job)
    if acts is None:
        if (job.holds, job.mtime) == (hold.kind, after_timer(hold, job).mtime):
            return ""
        return "it changed after torquewatch held it, and the server's log does not show by whom"
    for act in acts:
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
