"""Facts about a job on which the server and its node disagree, or that stays between two states."""

from collections.abc import Collection, Iterable

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.job import RUNNING, Job
from torquewatch.diagnosis.facts.registry import Usually, fact, unless
from torquewatch.diagnosis.view import ClusterView
from torquewatch.system.text import clip

_STARTING = (40, 41)  # substates. Files that are being staged in can rightly take hours
_REPORTS_WITHIN = 600  # of a job's start, its node has listed it


def _is_starting(job: Job) -> bool:
    return job.state == "T" or (
        job.state == "R" and job.substate in _STARTING and not is_parent(job.id)
    )


@fact("job", "flag", unless(_is_starting, False))
def starting(view: ClusterView, job: Job) -> bool:
    """It is being sent to its node, or is in transit (state T) to another queue or server."""
    return _is_starting(job)


@fact("job", "text")
def stage(view: ClusterView, job: Job) -> str:
    """For a job that is `starting`, where it is, in words."""
    if job.state == "T":
        return "in transit to another queue or server"
    node = view.read.nodes.get(job.nodes[0]) if job.nodes else None
    unlisted = node and node.reported_jobs is not None and job.id not in node.reported_jobs
    return f"starting on {node.name if node else 'its node'}" + " (which does not list it)" * bool(
        unlisted
    )


def _on_nodes_that_differ(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    nodes, jobs = view.snapshot.nodes.values(), view.snapshot.jobs
    unlisted = (node.jobs.keys() - set(node.reported_jobs or ()) for node in nodes)
    return [jobs[job_id] for ids in unlisted for job_id in ids if job_id in jobs]


@fact("job", "list", Usually((), _on_nodes_that_differ))
def lost_by(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The first node of a running job, if that node is up and its reports do not list the job."""
    if job.state != "R" or job.substate not in (RUNNING, None) or not job.exec_host:
        return ()
    node = view.snapshot.nodes.get(job.nodes[0])
    if node is None or node.down or node.board_of or job.id not in node.jobs:
        return ()
    if node.reported_jobs is None or short_id(job.id) in map(short_id, node.reported_jobs):
        return ()
    reported_since = (node.rectime or 0) > (job.start_time or view.now) + _REPORTS_WITHIN
    return (node.name,) if reported_since else ()


def _with_cores(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return filter(None, map(view.snapshot.jobs.get, view.nodes_by_job))


@fact("job", "list", Usually((), _with_cores))
def occupies(view: ClusterView, job: Job) -> tuple[str, ...]:
    """The nodes on which the server counts cores as taken by this job."""
    return tuple(view.nodes_by_job.get(job.id, ()))


def _deleted(view: ClusterView, states: Collection[str]) -> Iterable[Job]:
    return filter(None, map(view.snapshot.jobs.with_short_id, view.read.log.deletions))


@fact("job", "time", Usually(None, _deleted))
def deleted_at(view: ClusterView, job: Job) -> float | None:
    """When someone first ran qdel on this run, if the end of the server's log shows that."""
    act = view.read.log.deletions.get(short_id(job.id))
    return act.at if act and act.at >= (job.start_time or job.ctime or 0) else None


@fact("job", "text")
def deleted_by(view: ClusterView, job: Job) -> str:
    """Who ran the qdel of `deleted_at`."""
    return clip(view.read.log.deletions[short_id(job.id)].who, 60) if deleted_at(view, job) else ""


def _output_undelivered(job: Job) -> bool:
    return job.output_undelivered


@fact("job", "flag", unless(_output_undelivered, False))
def output_undelivered(view: ClusterView, job: Job) -> bool:
    """Its output could not be copied back from its node."""
    return job.output_undelivered


@fact("job", "text")
def first_node(view: ClusterView, job: Job) -> str:
    """The node that runs, or ran, its script."""
    return next(iter(job.nodes), "")
