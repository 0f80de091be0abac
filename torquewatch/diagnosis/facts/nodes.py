"""Facts about a node."""

from torquewatch.cluster.ids import id_order
from torquewatch.cluster.job import SIGNATURE
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.facts.registry import fact, field
from torquewatch.diagnosis.view import ClusterView
from torquewatch.system.text import span

_JUST_NOW = 15  # seconds; a node that was cut off is called down no sooner
_HEALTH_CHECK_NOTES = ("ERROR", "NHC:")

field("node", "name", "text", "Its name.")
field("node", "state", "text", "Its state, as pbsnodes shows it.")
field("node", "down", "flag", "pbs_server calls it down.")
field("node", "asleep", "flag", "Power management has switched it off.")
field("node", "note", "text", "Its note.")
field("node", "cores", "number", "How many cores it has.")


@fact("node", "flag")
def drained(view: ClusterView, node: Node) -> bool:
    """Someone set it offline. The server does so by itself with a node that has never joined."""
    return node.drained and not node.never_joined


@fact("node", "list")
def features(view: ClusterView, node: Node) -> tuple[str, ...]:
    """Its properties."""
    return tuple(sorted(node.features))


@fact("node", "list")
def jobs(view: ClusterView, node: Node) -> tuple[str, ...]:
    """The jobs that have cores on it."""
    return tuple(node.jobs)


@fact("node", "flag")
def noted_by_a_person(view: ClusterView, node: Node) -> bool:
    """It has a note that neither a health check nor torquewatch wrote."""
    return bool(node.note) and not node.note.startswith((*_HEALTH_CHECK_NOTES, SIGNATURE))


@fact("node", "flag")
def drained_by_torquewatch(view: ClusterView, node: Node) -> bool:
    """It is offline, with torquewatch's note."""
    return node.drained and node.note.startswith(SIGNATURE)


@fact("node", "flag")
def silent(view: ClusterView, node: Node) -> bool:
    """It is down and no longer reports."""
    return node.name in view.snapshot.silent_nodes


@fact("node", "time")
def silent_since(view: ClusterView, node: Node) -> float | None:
    """When it stopped reporting."""
    return view.silent_since(node.name) if silent(view, node) else None


@fact("node", "text")
def symptom(view: ClusterView, node: Node) -> str:
    """What is known of why it is down."""
    if node.never_joined:
        return "pbs_server has never reached its pbs_mom, and so keeps it offline by itself"
    age = view.age(node.rectime)
    if node.down and not node.reports_fault and age is not None and age < _JUST_NOW:
        return (
            f"it reported {span(age)} ago. After three failed sends to a node, pbs_server leaves "
            "it down for 5 minutes"
        )
    if silent(view, node):
        return "it no longer reports: it is off, cut off, or its pbs_mom has stopped"
    return f"its health check says: {node.message or node.note}" if node.down else ""


@fact("node", "list")
def ghost_jobs(view: ClusterView, node: Node) -> tuple[str, ...]:
    """The jobs that have cores on it and no longer exist."""
    view.read.require("listing")
    return tuple(filter(view.snapshot.is_gone, node.jobs))


@fact("node", "number")
def ghost_cores(view: ClusterView, node: Node) -> int:
    """How many of its cores are taken by `ghost_jobs`."""
    return sum(node.jobs[job_id] for job_id in ghost_jobs(view, node))


@fact("node", "number")
def quick_failures(view: ClusterView, node: Node) -> int:
    """How many jobs failed to start on it, or failed within 30 s. Counted over the last 30
    minutes, and only since a job last worked there or it was last drained."""
    return len(view.failed_starts.get(node.name, ()))


@fact("node", "list")
def failed_jobs(view: ClusterView, node: Node) -> tuple[str, ...]:
    """The jobs in `quick_failures`."""
    failed = {start.job for start in view.failed_starts.get(node.name, ()) if start.job}
    return tuple(sorted(failed, key=id_order))


@fact("node", "number")
def quick_failure_users(view: ClusterView, node: Node) -> int:
    """How many different users the jobs in `quick_failures` belong to."""
    return len({start.owner for start in view.failed_starts.get(node.name, ())})


@fact("node", "time")
def first_quick_failure_at(view: ClusterView, node: Node) -> float | None:
    """When the first of the jobs in `quick_failures` started."""
    starts = view.failed_starts.get(node.name)
    return view.state.wall(min(start.at for start in starts)) if starts else None
