"""Every command that changes a cluster: when it applies, and how to see that it worked."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from torquewatch.cluster.job import SIGNATURE, Job
from torquewatch.cluster.request import parse_nodes
from torquewatch.diagnosis.arrays import lift_command
from torquewatch.diagnosis.facts.requests import tied_to
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case, Intent
from torquewatch.remedy.comments import is_a_persons
from torquewatch.scheduler import maui, moab
from torquewatch.settings.config import Word

Command = list[str] | None


@dataclass(frozen=True)
class Step:
    word: Word
    command: Callable[[ClusterView, Job, Case], Command]  # None: it does not apply
    worked: Callable[[ClusterView, Job | None, Intent], bool]  # the job is None if it is gone
    needs: tuple[str, ...] = ()  # sources to read with the job
    optional: bool = False  # left out if not allowed, and no failure if it has no effect
    patience: float = 0  # how long its effect may take to show


def _hold(kind: str) -> Step:
    def command(view: ClusterView, job: Job, case: Case) -> Command:
        # On a running job, qhold starts a checkpoint.
        return ["qhold", "-h", kind, job.id] if job.state in "QW" and not job.holds else None

    return Step("hold", command, lambda view, job, intent: job is not None and kind in job.holds)


def _write_comment(view: ClusterView, job: Job, case: Case) -> Command:
    # On a running job, qalter can hang.
    if job.state not in "QWH" or job.comment == case.comment or is_a_persons(job.comment):
        return None
    return ["qalter", "-W", f"comment={case.comment}", job.id]


def _mark(view: ClusterView, job: Job, case: Case) -> Command:
    return _write_comment(view, job, case) if case.hold else None


def _replace_own_comment(view: ClusterView, job: Job, case: Case) -> Command:
    return _write_comment(view, job, case) if job.comment.startswith(SIGNATURE) else None


def _comment_written(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    return job is not None and f"comment={job.comment}" == intent.argv[2]


def _lift(view: ClusterView, job: Job, case: Case) -> Command:
    if case.hold is None or case.hold.kind not in job.holds:
        return None
    return lift_command(view, job, case.hold.kind)


def _lifted(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    holds, named = set(job.holds if job else "") & set("uos"), set(intent.argv[2])
    # qrls names the hold to lift, and qalter the holds to keep.
    return holds.isdisjoint(named) if intent.argv[0] == "qrls" else holds <= named


def _retry_now(view: ClusterView, job: Job, case: Case) -> Command:
    # Any other start time was set by a person.
    if job.state != "W" or not case.retries_stage_in or job.execution_time != case.timer:
        return None
    # qalter takes local time with no zone. Three hours back is past, whatever DST does.
    return ["qalter", "-a", time.strftime("%Y%m%d%H%M", time.localtime(view.now - 10800)), job.id]


def _no_longer_waits(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    return job is not None and (job.state != "W" or job.substate != 30)


def _untie(view: ClusterView, job: Job, case: Case) -> Command:
    if job.state not in "QH" or "nodes" in view.snapshot.unknown or not tied_to(view, job):
        return None
    queue = view.snapshot.queues.get(job.queue)
    usual = (queue and queue.limits.default.get("neednodes")) or job.resource("nodes") or ""
    return ["qalter", "-l", f"neednodes={usual if parse_nodes(usual) else ''}", job.id]


def _untied(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    return job is not None and not tied_to(view, job)


def _release(view: ClusterView, job: Job, case: Case) -> Command:
    scheduled = view.snapshot.scheduled(job)
    if scheduled is None or not scheduled.scheduler_holds:
        return None
    if view.snapshot.policy.kind == "maui":
        return maui.release_command(scheduled)
    return moab.release_command(scheduled, min(scheduled.scheduler_holds))


def _released(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    scheduled = view.snapshot.scheduled(job) if job else None
    if job is None or scheduled is None:
        return job is not None and job.state != "Q"
    hold = "defer" if "defer" in intent.argv else "batch"
    return hold not in scheduled.holds or job.start_count > intent.start_count


def _requeue(view: ClusterView, job: Job, case: Case) -> Command:
    forced = job.nodes[0] in view.snapshot.silent_nodes
    return ["qrerun", *(["-f"] if forced else []), job.id]


def _requeued(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    return job is not None and (job.state in "QHW" or job.start_count > intent.start_count)


def _deleted(view: ClusterView, job: Job | None, intent: Intent) -> bool:
    return job is None or job.state == "C"


STEPS: dict[str, Step] = {
    "hold": _hold("o"),
    "user-hold": _hold("u"),
    "mark": Step("comment", _mark, _comment_written),
    "comment": Step("comment", _write_comment, _comment_written),
    "lift": Step("release", _lift, _lifted),
    "unmark": Step("comment", _replace_own_comment, _comment_written, optional=True),
    "correct": Step("comment", _replace_own_comment, _comment_written),
    "retry-now": Step("alter", _retry_now, _no_longer_waits, optional=True),
    "untie": Step("alter", _untie, _untied, needs=("nodes", "queues")),
    "untie-after": Step("alter", _untie, _untied, needs=("nodes", "queues"), optional=True),
    "release": Step("release", _release, _released, needs=("scheduler",), patience=180),
    "requeue": Step("requeue", _requeue, _requeued, patience=600),
    "delete": Step("delete", lambda view, job, case: ["qdel", job.id], _deleted),
    "purge": Step("purge", lambda view, job, case: ["qdel", "-p", job.id], _deleted),
}
