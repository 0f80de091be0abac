"""What must be true before a node is drained for the jobs that fail on it, and what must wait."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from torquewatch.cluster.binding import bindings, fit_within
from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.job import Job, was_started
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.observe import FAILURE_WINDOW, works
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Start
from torquewatch.plan import proof

WITNESSES = 2  # users, and failures of each: one user and another's typo are not enough


def doubt(view: ClusterView, node: Node) -> str:
    """Why the failures may not be the node's fault; empty if the evidence says that they are."""
    repeated = _repeated(view.failed_starts.get(node.name, ()))
    if len(repeated) < WITNESSES:
        return f"fewer than {WITNESSES} users have each had {WITNESSES} jobs fail on it"
    if sum(any(_worked_elsewhere(view, s) for s in starts) for starts in repeated) < WITNESSES:
        return (
            "such jobs have not been seen to work on another node since, so a program or a file "
            "system that these users share may be at fault"
        )
    return ""


def still_eating(view: ClusterView, _: str) -> list[str]:
    """The nodes in service on which several users' jobs fail before their scripts run.

    Such a node is always free, so it is where a job that is set free would start.
    """
    return [
        name
        for name, starts in view.failed_starts.items()
        if len(_repeated(start for start in starts if start.before_script)) >= WITNESSES
        and (node := view.snapshot.nodes.get(name))
        and node.usable
    ]


def _repeated(starts: Iterable[Start]) -> list[list[Start]]:
    """The failures of each user who has had enough of them."""
    by_user = defaultdict(list)
    for start in starts:
        by_user[start.owner].append(start)
    return [starts for starts in by_user.values() if len(starts) >= WITNESSES]


def _worked_elsewhere(view: ClusterView, failed: Start) -> bool:
    """A script that ran and failed clears its program only if the same job works elsewhere."""
    return any(
        view.state.steady(job.start_time or 0) >= failed.at
        and job.nodes[:1] not in ((), (failed.node,))
        and works(job, view.now)
        and (failed.before_script or (job.owner == failed.owner and _is_namesake(job, failed)))
        for job in view.snapshot.jobs.where(was_started).values()
    )


def _is_namesake(job: Job, failed: Start) -> bool:
    """Every script that is piped to qsub has the name STDIN."""
    return _stem(job.name) == _stem(failed.name) != "STDIN"


def _stem(name: str) -> str:
    """Without the number that tells an array's members, or the jobs of a loop, apart."""
    return re.sub(r"[-_.]?[0-9]+$", "", name[-256:])


def failing_together(view: ClusterView, node: Node) -> int:
    """How many nodes fail with this one, itself included, if that is many; otherwise 0."""
    starts, lately = view.failed_starts, view.steady - 2 * FAILURE_WINDOW
    failing = {name for name in starts if len({s.owner for s in starts[name]}) >= WITNESSES}
    failing |= {r.subject for r in view.state.repairs.values() if r.on_node and r.acted_at > lately}
    count = len({node.name, *failing})
    share = count > 1 and count > proof.MANY_NODES_SHARE * len(view.snapshot.nodes)
    if share or count >= proof.MANY_NODES:
        return count
    last = max(view.silences, key=view.silences.__getitem__, default=None)
    recent = last and view.state.steady(view.silences[last]) > lately
    return proof.lost_together(view, last) if last and recent else 0


def queues_left_empty(view: ClusterView, node: Node) -> list[str]:
    """The queues that are not known to keep a usable node without this one."""
    snapshot = view.snapshot
    nodes = {**snapshot.nodes, node.name: replace(node, state="offline")}
    without = dataclasses.replace(snapshot, nodes=nodes).capacity

    def verdict(capacity: Capacity, queue: str) -> str:
        return fit_within(capacity, (), bindings(snapshot.queues[queue], snapshot.policy)).verdict

    return [
        name
        for name, queue in snapshot.queues.items()
        if not queue.routing
        and verdict(view.capacity, name) in ("yes", "unknown")
        and verdict(without, name) != "yes"
    ]
