"""Facts about a job that TORQUE alone knows."""

import shlex
from collections.abc import Collection, Iterable

from torquewatch.cluster.ids import is_member, is_parent, short_id
from torquewatch.cluster.job import Job, was_started
from torquewatch.cluster.snapshot import is_array
from torquewatch.diagnosis import arrays
from torquewatch.diagnosis.facts.registry import Usually, fact, field, unless
from torquewatch.diagnosis.view import ClusterView

_EXITING_SUBSTATES = range(48, 59)


def _overrun(job: Job) -> float | None:
    if job.walltime_used is not None and (limit := job.walltime):
        return max(0, job.walltime_used - limit)
    return None if job.walltime_left is None else max(0, -job.walltime_left)


def _is_held(job: Job) -> str:
    return job.holds


def _is_exiting(job: Job) -> bool:
    return job.state == "E" or (job.state == "R" and job.substate in _EXITING_SUBSTATES)


def _with_a_silent_node(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    # A job that is not running can still name the nodes of an earlier run.
    others = [state for state in states if state not in "RSE" and view.snapshot.silent_nodes]
    return [*view.snapshot.on_silent_nodes, *view.snapshot.jobs.in_states(others)]


field("job", "id", "text", "Its full id.")
field("job", "state", "text", "Its state, as qstat shows it.", values="Q R H W E C S T")
field("job", "user", "text", "Its owner.", of="owner")
field("job", "queue", "text", "Its queue.")
field("job", "name", "text", "Its name.")
field("job", "account", "text", "Its account (qsub -A).")
field("job", "comment", "text", "Its comment.")
field(
    "job",
    "holds",
    "text",
    "Its TORQUE holds, such as `u` or `os`; empty for none.",
    usually=unless(_is_held, ""),
)
field("job", "start_count", "number", "How often it was started.", usually=unless(was_started, 0))
field("job", "exit_status", "number", "The exit status of its last run.")
field("job", "rerunnable", "flag", "It may be requeued.")
field("job", "interactive", "flag", "It was started with qsub -I.")
field("job", "nodes", "list", "The nodes that it was given.")
field("job", "walltime", "duration", "The walltime that it asked for.")
field("job", "changed_at", "time", "When it last changed (its mtime).", of="mtime")
field("job", "submitted_at", "time", "When it was submitted.", of="ctime")
field("job", "eligible_at", "time", "When it became eligible to run.", of="etime")
field("job", "started_at", "time", "When it was last started.", of="start_time")
field("job", "stagein_files", "list", "The files that it copies in.", of="stagein_sources")


@fact("job", "number")
def substate(view: ClusterView, job: Job) -> int | None:
    """TORQUE's substate, such as 37. Only operators and managers see it."""
    view.read.require("rights")
    return job.substate


@fact("job", "text")
def number(view: ClusterView, job: Job) -> str:
    """Its id without server or brackets."""
    return short_id(job.id).partition("[")[0]


@fact("job", "duration")
def unchanged_for(view: ClusterView, job: Job) -> float | None:
    """The time since the job last changed (its mtime)."""
    return view.age(job.mtime)


@fact("job", "duration")
def eligible_for(view: ClusterView, job: Job) -> float | None:
    """The time since it became eligible to run."""
    return view.age(job.etime)


@fact("job", "duration")
def since_last_start(view: ClusterView, job: Job) -> float | None:
    """The time since it was last started."""
    return view.age(job.start_time)


@fact("job", "duration", unless(_overrun, 0))
def overrun(view: ClusterView, job: Job) -> float | None:
    """How far it is past its walltime, by the server's own count."""
    return _overrun(job)


@fact("job", "time")
def limit_reached_at(view: ClusterView, job: Job) -> float | None:
    """When it passed its walltime."""
    past = overrun(view, job)
    return view.now - past if past else None


@fact("job", "flag", unless(_is_exiting, False))
def exiting(view: ClusterView, job: Job) -> bool:
    """It is in state E, or is still shown as running while it is being ended."""
    return _is_exiting(job)


@fact("job", "flag", unless(is_array, False))
def array_parent(view: ClusterView, job: Job) -> bool:
    """It is an array's parent, such as `12[]`."""
    return is_parent(job.id)


@fact("job", "flag")
def array_member(view: ClusterView, job: Job) -> bool:
    """It is an array's member, such as `12[3]`."""
    return is_member(job.id)


@fact("job", "number")
def members(view: ClusterView, job: Job) -> int | None:
    """How many members the array has, in any state."""
    if not is_parent(job.id):
        return None
    view.read.require("listing")
    counts = view.snapshot.member_states.get(short_id(job.id))
    return counts.total() if counts else 0


@fact("job", "text")
def lift_command(view: ClusterView, job: Job) -> str:
    """The command that lifts its TORQUE holds. On an array, qrls can hang pbs_server."""
    return shlex.join(arrays.lift_command(view, job, job.holds)) if job.holds else ""


@fact("job", "text", values="execution routing")
def queue_type(view: ClusterView, job: Job) -> str | None:
    """The kind of queue that it is in."""
    queue = view.snapshot.queues.get(job.queue)
    return None if queue is None else "routing" if queue.routing else "execution"


@fact("job", "list", Usually((), _with_a_silent_node))
def silent_nodes(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The job's nodes that are down and no longer report."""
    silent = view.snapshot.silent_nodes
    return tuple(name for name in job.nodes if name in silent) if silent else ()


@fact("job", "time")
def silent_since(view: ClusterView, job: Job) -> float | None:
    """When the last of the job's `silent_nodes` stopped reporting."""
    moments = [view.silent_since(name) for name in silent_nodes(view, job)]
    known = [moment for moment in moments if moment is not None]
    return max(known) if known and len(known) == len(moments) else None
