"""Adds to the memory what can only be learnt by comparing one poll with the last."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import RUNNING, Job
from torquewatch.cluster.schedule import HoldHistory, ScheduledJob, hold_message
from torquewatch.cluster.snapshot import SOURCES, Snapshot
from torquewatch.diagnosis.facts.requests import judge
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Memory, Start, TasksSeen
from torquewatch.system.clock import Clock

QUICK_FAILURE = 30  # seconds from start to end
FAILURE_WINDOW = 1800
_SHORTEST_TOLERANCE = 300
_USUAL_POLL = 75
_FORGET_ARRAYS_AFTER = 6 * 3600
_KILLED = 256  # exit statuses from here up mean a signal, as from qdel
_OVER_A_LIMIT = (-10, -11, -12)


def observe_clock(snapshot: Snapshot, memory: Memory, clock: Clock) -> Snapshot:
    """Call it after each read. If the clock was stepped meanwhile, the snapshot is dated anew."""
    before, memory.timeline = memory.timeline, memory.timeline.advanced(clock)
    if before.steady - 1 <= memory.steady(snapshot.taken_at) <= memory.timeline.steady + 1:
        return snapshot
    return dataclasses.replace(snapshot, taken_at=clock.wall())


def observe(view: ClusterView) -> None:
    unknown = view.snapshot.unknown
    _observe_outages(view)
    if "nodes" not in unknown:
        observe_silence(view)
    if "jobs" not in unknown:
        _observe_starts(view)
        _observe_tasks(view)
    if "scheduler" not in unknown:
        jobs, trails = view.snapshot.schedule.jobs, view.memory.trails
        for short in trails.keys() - jobs.keys():
            if view.snapshot.schedule.incomplete:  # a person may change its holds unseen
                trails[short] = replace(trails[short], set_by_scheduler=False)
            else:
                del trails[short]
        for short, scheduled in jobs.items():
            if scheduled.scheduler_holds or scheduled.messages or short in trails:
                with view.alone("scheduler holds", short):
                    observe_holds(view, short)
        view.memory.marks["scheduler read"] = view.steady


def _observe_outages(view: ClusterView) -> None:
    """An outage lasts up to the first poll that succeeds after it."""
    marks = view.memory.marks
    for source in SOURCES:
        if marks.pop(f"failing {source}", None) or source in view.snapshot.failed:
            marks[f"outage {source}"] = view.steady
        if source in view.snapshot.failed:
            marks[f"failing {source}"] = view.steady


def observe_silence(view: ClusterView) -> None:
    """A new report, or a server restart that forgot the last one, starts the count again."""
    snapshot, marks = view.snapshot, view.memory.marks
    for key in [
        key for key in marks if key.startswith(("silent ", "rectime ", "off ", "not-off "))
    ]:
        if key.partition(" ")[2] not in snapshot.silent_nodes:
            del marks[key]
    for name in snapshot.silent_nodes:
        rectime = snapshot.nodes[name].rectime or 0
        if marks.get(f"rectime {name}") != rectime:
            marks[f"rectime {name}"], marks[f"silent {name}"] = rectime, view.steady
            marks.pop(f"off {name}", None)
    _observe_rhythms(view)


def _observe_rhythms(view: ClusterView) -> None:
    """Notes how often each live node reports that shares a job with a silent one."""
    snapshot, marks = view.snapshot, view.memory.marks
    lost_jobs = {job for name in snapshot.silent_nodes for job in snapshot.nodes[name].jobs}
    reports = {
        node.name: node.rectime
        for node in (snapshot.nodes.values() if lost_jobs else ())
        if node.rectime and not node.down and not lost_jobs.isdisjoint(node.jobs)
    }
    for key in [key for key in marks if key.startswith(("report ", "rhythm "))]:
        if key.partition(" ")[2] not in reports:
            del marks[key]
    for name, rectime in reports.items():
        if rectime > (before := marks.get(f"report {name}", rectime)):
            # Polls that are far apart miss reports, and must not make a node seem slow.
            age_when_last_seen = view.memory.last_poll.at - view.memory.steady(before)
            marks[f"rhythm {name}"] = min(rectime - before, age_when_last_seen + _USUAL_POLL)
        marks[f"report {name}"] = rectime


def _observe_tasks(view: ClusterView) -> None:
    """Members are made in rising order. One that is made out of turn is not counted."""
    snapshot, seen = view.snapshot, view.memory.tasks_seen
    indices = defaultdict(list)
    for job_id in [i for i in snapshot.states if "[" in i and "[]" not in i]:
        number, _, rest = job_id.partition("[")
        indices[number].append(rest)
    for number, tails in indices.items():
        tasks = seen.get(f"{number}[]") or TasksSeen()
        parent = snapshot.jobs.get(f"{number}[]{tails[0].partition(']')[2]}")
        ctime = tasks.ctime or (parent and parent.ctime) or 0
        new = [i for tail in tails if (i := int(tail.partition("]")[0])) > tasks.highest]
        seen[f"{number}[]"] = TasksSeen(
            ctime, tasks.count + len(new), max(new, default=tasks.highest)
        )
    # In a large queue, an array without members is out of sight until the next survey.
    for array, tasks in list(seen.items()):
        if not snapshot.is_gone(array):
            seen[array] = replace(tasks, gone_at=0)
        elif not tasks.gone_at:
            seen[array] = replace(tasks, gone_at=view.steady)
        elif view.steady - tasks.gone_at > _FORGET_ARRAYS_AFTER:
            del seen[array]


def _observe_starts(view: ClusterView) -> None:
    snapshot, memory = view.snapshot, view.memory
    failed, horizon = memory.failed_starts, view.now - FAILURE_WINDOW
    ever_started = [job for job in snapshot.jobs.values() if job.start_time]
    newest = min(view.now, max((job.start_time or 0 for job in ever_started), default=0))
    memory.marks["last start"] = max(memory.marks.get("last start", 0), memory.steady(newest))
    staged = [job.start_time or 0 for job in ever_started if job.stagein and _has_run(job)]
    if staged:
        last = memory.steady(min(view.now, max(staged)))
        memory.marks["stage-in worked"] = max(memory.marks.get("stage-in worked", 0), last)
    worked_at: dict[str, float] = {}
    for job in (job for job in ever_started if (job.start_time or 0) > horizon):
        started = memory.steady(job.start_time or 0)

        if _failed_at_once(job):
            failed[f"{job.id} {job.start_count}"] = Start(job.nodes[0], job.owner, started)
        elif job.exec_host and _works(job, view.now):
            node = job.exec_host.partition("/")[0]
            worked_at[node] = max(worked_at.get(node, 0), started)
    for key, start in list(failed.items()):
        if start.at <= max(memory.steady(horizon), worked_at.get(start.node, 0)):
            del failed[key]


def _has_run(job: Job) -> bool:
    return job.substate == RUNNING or (job.state in "EC" and (job.exit_status or 0) >= 0)


def _works(job: Job, now: float) -> bool:
    if job.state == "C":
        return job.exit_status == 0
    return job.state in "RE" and now - (job.start_time or 0) > QUICK_FAILURE


def _failed_at_once(job: Job) -> bool:
    status = job.exit_status
    if not job.exec_host or not status or status >= _KILLED or status in _OVER_A_LIMIT:
        return False
    if job.state == "Q":
        return status < 0
    ended = job.comp_time or job.mtime or 0
    return job.state == "C" and ended - (job.start_time or 0) <= QUICK_FAILURE


def observe_holds(view: ClusterView, short: str) -> None:
    snapshot, memory = view.snapshot, view.memory
    scheduled, job = snapshot.schedule.jobs.get(short), snapshot.find(short)
    if scheduled is None:
        return
    trail = memory.trails.get(short)
    ctime = job.ctime if job else trail.ctime if trail else None
    if trail is None or trail.ctime not in (None, ctime):
        trail = HoldHistory(ctime)
    if scheduled.scheduler_holds:
        causes = {scheduled.cause(view.now), *(m.cause for m in scheduled.messages)}
        lacks_nodes = bool(job and judge(view, job).verdict == "not-now")
        trail = replace(
            trail,
            ctime=ctime,
            saw_rm_failure=trail.saw_rm_failure or "rm-failure" in causes,
            lacked_nodes=trail.lacked_nodes or lacks_nodes,
        )
    elif scheduled.section == "active":
        trail = replace(trail, saw_rm_failure=False, lacked_nodes=False)
    follow = _follow_maui if snapshot.policy.kind == "maui" else _follow_moab
    memory.trails[short] = follow(view, trail, scheduled)


def note_release(view: ClusterView, job: Job) -> None:
    """Evidence serves for one release. A hold that is there afterwards needs its own."""
    trail, scheduled = view.trail(job), view.snapshot.scheduled(job)
    if scheduled and scheduled.scheduler_holds:
        view.memory.trails[short_id(job.id)] = replace(
            trail,
            holds=trail.holds - {min(scheduled.scheduler_holds)},
            stamp=scheduled.defer_stamp or trail.stamp,
            free_at=view.steady,
        )


def _follow_moab(view: ClusterView, trail: HoldHistory, job: ScheduledJob) -> HoldHistory:
    """A hold that arrives with no new message is a person's, whatever older messages say."""
    cause, holds = hold_message(job.messages), job.scheduler_holds
    stamp = f"{cause.created} {cause.count}" if cause else ""
    # Where no poll saw the hold arrive, a later message may be that of a person who set it.
    in_doubt = not trail.stamp and cause is not None and cause is not job.messages[-1]
    arrived_with_cause = stamp != trail.stamp and not in_doubt
    by_moab = arrived_with_cause if holds - trail.holds else trail.set_by_scheduler
    return replace(trail, holds=holds, stamp=stamp, set_by_scheduler=bool(holds) and by_moab)


def _follow_maui(view: ClusterView, trail: HoldHistory, job: ScheduledJob) -> HoldHistory:
    """Maui sets a batch hold only together with a new defer, after DEFERCOUNT earlier ones."""
    memory, policy, holds = view.memory, view.snapshot.policy, job.scheduler_holds
    tolerance = max(_SHORTEST_TOLERANCE, memory.last_poll.next_by - memory.last_poll.at)
    if holds and job.examined_at is None:
        return replace(trail, set_by_scheduler=False)
    if "batch" not in holds:
        return replace(
            trail,
            holds=holds,
            stamp=job.defer_stamp,
            free_at=memory.steady(job.examined_at or view.now),
            deferred_before=trail.deferred_before or bool(holds),
            set_by_scheduler=False,
        )
    if "batch" in trail.holds:
        # A defer that ends before its time was released by someone, who then held the job again.
        tampered = "defer" not in holds and view.steady < trail.free_at + policy.defer_time
        unwatched = view.steady - memory.marks.get("scheduler read", 0) > tolerance
        by_maui = trail.set_by_scheduler and job.start_count == trail.start_count
        return replace(
            trail, holds=holds, set_by_scheduler=by_maui and not tampered and not unwatched
        )
    by_maui = (
        trail.deferred_before
        and view.steady - trail.free_at <= tolerance
        and "defer" in holds
        and job.defer_stamp != trail.stamp
        and view.now - (trail.ctime or 0) >= policy.defer_count * policy.defer_time
    )
    return replace(trail, holds=holds, start_count=job.start_count, set_by_scheduler=by_maui)
