"""Learning from one read to the next: outages, silences, failed starts, tasks and holds."""

import dataclasses
import math
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from torquewatch import scheduler
from torquewatch.cluster.ids import short_id, task_count, task_index
from torquewatch.cluster.job import OVER_A_LIMIT, RUNNING, STATES, Job, was_started
from torquewatch.cluster.schedule import HoldHistory, ScheduledJob, Watch
from torquewatch.cluster.snapshot import SOURCES, Snapshot
from torquewatch.diagnosis.facts.requests import judge
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Observations, Start, State, TasksSeen
from torquewatch.system.clock import Clock

QUICK_FAILURE = 30  # seconds from start to end
FAILURE_WINDOW = 1800
_USUAL_POLL = 75
_FORGET_ARRAYS_AFTER = 6 * 3600
_KILLED = 256  # exit statuses from here up mean a signal, as from qdel

Fields = dict[str, Any]  # of Observations


def on_the_clock(snapshot: Snapshot, state: State, clock: Clock) -> tuple[Snapshot, State]:
    """Advances the timeline after a read, and dates the read anew if the clock was stepped."""
    before, state = state.timeline, replace(state, timeline=state.timeline.advanced(clock))
    if not before.steady - 1 <= state.steady(snapshot.taken_at) <= state.timeline.steady + 1:
        snapshot = dataclasses.replace(snapshot, taken_at=clock.wall())
    return snapshot, state


def observe(view: ClusterView, only: str | None = None) -> Observations:
    """The observations after this read. With `only`, the read was a look at that one subject."""
    unknown = view.read.unknown
    fields: Fields = {}
    if "nodes" not in unknown:
        fields |= _silences(view) | _report_gaps(view)
    if "scheduler" not in unknown:
        fields |= _holds(view) if only is None else _holds_of_one(view, short_id(only))
    if only is None:
        fields |= _outages(view)
    if only is None and "jobs" not in unknown:
        fields |= _starts(view) | _tasks(view) | _servers_slot_limit(view)
    return replace(view.observed, **fields)


def after_a_gap(observed: Observations) -> Observations:
    """Forgets the nodes' reports, since nothing is known to have lasted while no daemon polled."""
    return replace(observed, silent_report={}, live_report={}, report_gap={})


def before_a_release(view: ClusterView, job: Job) -> Observations:
    """Forgets who set the hold, so that a later hold needs new evidence."""
    history, scheduled = view.hold_history(job), view.snapshot.scheduled(job)
    if scheduled is None or not scheduled.scheduler_holds:
        return view.observed
    history = replace(
        history,
        holds=history.holds - {min(scheduled.scheduler_holds)},
        stamp=scheduled.defer_stamp or history.stamp,
        free_at=view.steady,
    )
    histories = {**view.observed.hold_histories, short_id(job.id): history}
    return replace(view.observed, hold_histories=histories)


def _servers_slot_limit(view: ClusterView) -> Fields:
    """An array keeps the max_slot_limit that it was submitted under, and never shows it."""
    if view.read.server.max_slot_limit is not None:
        return {"slot_limit_seen_at": view.now, "slot_limit_gone_at": 0}
    just_gone = view.observed.slot_limit_seen_at and not view.observed.slot_limit_gone_at
    return {"slot_limit_gone_at": view.now} if just_gone else {}


def _outages(view: ClusterView) -> Fields:
    """An outage lasts up to the first poll that succeeds after it."""
    failing = {source: view.steady for source in SOURCES if source in view.read.failed}
    lasting = dict.fromkeys((*view.observed.failing_at, *failing), view.steady)
    return {"failing_at": failing, "outage_until": {**view.observed.outage_until, **lasting}}


def _silences(view: ClusterView) -> Fields:
    """A new report, or a server restart that forgot the last one, starts the count again."""
    snapshot, before = view.snapshot, view.observed
    reports = {name: snapshot.nodes[name].rectime or 0 for name in snapshot.silent_nodes}
    # In an outage a node may have reported, and a restart may then have forgotten that too.
    was_blind = bool(before.failing_at.keys() & {"jobs", "nodes"})
    since = {
        name: before.silent_since.get(name, view.steady)
        if before.silent_report.get(name) == rectime and (rectime or not was_blind)
        else view.steady
        for name, rectime in reports.items()
    }
    back_at = {**before.back_at, **dict.fromkeys(before.silent_since, view.steady)}
    back_at = {n: at for n, at in back_at.items() if n in snapshot.nodes and n not in since}
    return {"silent_report": reports, "silent_since": since, "back_at": back_at}


def _report_gaps(view: ClusterView) -> Fields:
    """How often each live node reports that shares a job with a silent one."""
    snapshot, before = view.snapshot, view.observed
    lost_jobs = {job for name in snapshot.silent_nodes for job in snapshot.nodes[name].jobs}
    reports = {
        node.name: node.rectime
        for node in (snapshot.nodes.values() if lost_jobs else ())
        if node.rectime and not node.down and not lost_jobs.isdisjoint(node.jobs)
    }
    gaps = {name: gap for name, gap in before.report_gap.items() if name in reports}
    for name, rectime in reports.items():
        if rectime > (earlier := before.live_report.get(name, rectime)):
            # Polls that are far apart miss reports, and must not make a node seem slow.
            age_when_last_seen = view.state.last_poll.at - view.state.steady(earlier)
            gaps[name] = min(rectime - earlier, age_when_last_seen + _USUAL_POLL)
    return {"live_report": reports, "report_gap": gaps}


def _tasks(view: ClusterView) -> Fields:
    """Counts each array's members. They are made in rising order; one out of turn is missed."""
    snapshot, seen = view.snapshot, dict(view.observed.tasks_seen)
    for array in snapshot.member_states:
        tasks, parent = seen.get(array) or TasksSeen(), snapshot.find(array)
        if parent and tasks.ctime and tasks.count == task_count(parent.array_request):
            continue
        # The commands may not have read any of its records yet, but the array exists by now.
        ctime = tasks.ctime or (parent and parent.ctime) or math.ceil(view.now)
        indices = map(task_index, snapshot.members(array, STATES))
        new = [index for index in indices if index > tasks.highest]
        seen[array] = TasksSeen(ctime, tasks.count + len(new), max(new, default=tasks.highest))
    # The commands do not show an array without members in every poll.
    for array, tasks in list(seen.items()):
        if not snapshot.is_gone(array):
            seen[array] = replace(tasks, gone_at=0)
        elif not tasks.gone_at:
            seen[array] = replace(tasks, gone_at=view.steady)
        elif view.steady - tasks.gone_at > _FORGET_ARRAYS_AFTER:
            del seen[array]
    return {"tasks_seen": seen}


def _starts(view: ClusterView) -> Fields:
    before, steady, window = view.observed, view.state.steady, view.now - FAILURE_WINDOW
    started = [
        (j, at) for j in view.snapshot.jobs.where(was_started).values() if (at := j.start_time)
    ]

    def newest(times: list[int], known: float) -> float:
        return max(known, steady(min(view.now, max(times)))) if times else known

    failed, worked_at = dict(before.failed_starts), defaultdict[str, float](float)
    for job, at in (pair for pair in started if pair[1] > window):
        # After the clock has stepped back, a start can lie in the future, and would never grow old.
        began = steady(min(at, view.now))
        if _failed_at_once(job):
            start = Start(
                job.nodes[0], job.owner, began, job.id, job.name, job.failed_before_script
            )
            failed.setdefault(f"{job.id} {job.start_count}", start)
        elif job.exec_host and works(job, view.now):
            node = job.exec_host.partition("/")[0]
            worked_at[node] = max(worked_at[node], began)
    for key, start in failed.items():
        if (its_node := view.read.nodes.get(start.node)) and its_node.drained:
            failed[key] = replace(start, dealt_with=True)
    staged = [at for job, at in started if job.stagein and _has_run(job)]
    return {
        "last_start": newest([at for _, at in started], before.last_start),
        "stage_in_worked_at": newest(staged, before.stage_in_worked_at),
        "failed_starts": {
            key: start
            for key, start in failed.items()
            if start.at > max(steady(window), worked_at[start.node])
        },
    }


def _has_run(job: Job) -> bool:
    return job.substate == RUNNING or (job.state in "EC" and (job.exit_status or 0) >= 0)


def works(job: Job, now: float) -> bool:
    if job.state == "C":
        return job.exit_status == 0
    return job.state in "RE" and now - (job.start_time or 0) > QUICK_FAILURE


def _failed_at_once(job: Job) -> bool:
    status = job.exit_status
    if not job.exec_host or not status or status >= _KILLED or status in OVER_A_LIMIT:
        return False
    if job.state == "Q":
        return status < 0
    ended = job.comp_time or job.mtime or 0
    return job.state == "C" and ended - (job.start_time or 0) <= QUICK_FAILURE


def _holds(view: ClusterView) -> Fields:
    schedule, before = view.snapshot.schedule, view.observed.hold_histories
    # A person can change the holds of a job that a cut-off list leaves out.
    unlisted = before.keys() - schedule.jobs.keys() if schedule.incomplete else ()
    histories = {short: replace(before[short], set_by_scheduler=False) for short in unlisted}
    for short, scheduled in schedule.jobs.items():
        if _has_a_history(view, short, scheduled):
            with view.alone("scheduler holds", short):
                histories[short] = _followed(view, short)
    return {"hold_histories": histories, "scheduler_read_at": view.steady}


def _holds_of_one(view: ClusterView, short: str) -> Fields:
    scheduled = view.snapshot.schedule.jobs.get(short)
    if scheduled is None or not _has_a_history(view, short, scheduled):
        return {}
    return {"hold_histories": {**view.observed.hold_histories, short: _followed(view, short)}}


def _has_a_history(view: ClusterView, short: str, scheduled: ScheduledJob) -> bool:
    held = scheduled.scheduler_holds or scheduled.messages
    return bool(held) or short in view.observed.hold_histories


def _followed(view: ClusterView, short: str) -> HoldHistory:
    snapshot, last_poll = view.snapshot, view.state.last_poll
    scheduled, job = snapshot.schedule.jobs[short], view.read.find(short)
    history = view.observed.hold_histories.get(short)
    ctime = job.ctime if job else history.ctime if history else None
    if history is None or history.ctime not in (None, ctime):
        history = HoldHistory(ctime)
    if scheduled.scheduler_holds:
        causes = {scheduled.cause(view.now), *(m.cause for m in scheduled.messages)}
        history = replace(
            history, ctime=ctime, saw_rm_failure=history.saw_rm_failure or "rm-failure" in causes
        )
        with view.alone("scheduler holds", short):
            if job and judge(view, job).verdict == "not-now":
                history = replace(history, lacked_nodes=True)
    elif scheduled.section == "active":
        history = replace(history, saw_rm_failure=False, lacked_nodes=False)
    watch = Watch(
        now=view.now,
        steady=view.steady,
        last_read=view.observed.scheduler_read_at,
        poll_gap=last_poll.next_by - last_poll.at,
        policy=snapshot.policy,
    )
    return scheduler.named(snapshot.policy.kind).follow_holds(history, scheduled, watch)
