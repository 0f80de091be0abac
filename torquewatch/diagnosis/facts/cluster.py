"""Facts about the cluster as a whole."""

from collections import Counter

from torquewatch.diagnosis import stall
from torquewatch.diagnosis.facts.registry import fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.scheduler import named
from torquewatch.system.text import counted, listed, span


@fact("cluster", "number")
def cores(view: ClusterView, cluster: None) -> int:
    """How many of the cluster's cores are free."""
    return sum(node.free_cores for node in view.snapshot.nodes.values())


@fact("cluster", "number")
def queued_jobs(view: ClusterView, cluster: None) -> int:
    """How many jobs are in state Q."""
    return view.snapshot.jobs.count_in("Q") + [*view.snapshot.unread.values()].count("Q")


@fact("cluster", "number")
def down_nodes(view: ClusterView, cluster: None) -> int:
    """How many nodes are down."""
    return sum(node.down for node in view.snapshot.nodes.values())


@fact("cluster", "time")
def idle_since(view: ClusterView, cluster: None) -> float | None:
    """Since when no job has started, although one that is next in line fits idle nodes and nothing
    is known to be in its way. Unknown for the first 30 minutes."""
    return stall.idle_since(view)


@fact("cluster", "number")
def usable_nodes(view: ClusterView, cluster: None) -> int:
    """How many nodes are up and not drained, or only asleep."""
    nodes = view.snapshot.nodes.values()
    return sum(node.usable or (node.asleep and not node.drained) for node in nodes)


@fact("cluster", "flag")
def all_nodes_drained(view: ClusterView, cluster: None) -> bool:
    """There are nodes, and someone has set every one offline, as for maintenance."""
    nodes = view.snapshot.nodes.values()
    return bool(nodes) and all(node.drained and not node.never_joined for node in nodes)


@fact("cluster", "text")
def node_states(view: ClusterView, cluster: None) -> str:
    """How many nodes are in each state, in words."""
    states = Counter(node.state for node in view.snapshot.nodes.values()).most_common()
    return "; ".join(f"{count:,} {state}" for state, count in states) or "the server has none"


@fact("cluster", "text")
def scheduler_trouble(view: ClusterView, cluster: None) -> str:
    """What is wrong with the scheduler: it does not answer, is paused, or starts no jobs. Empty if
    none of these was seen."""
    snapshot = view.snapshot
    if "scheduler" in snapshot.failed and "authoriz" not in snapshot.unknown["scheduler"]:
        return f"the scheduler does not answer: {snapshot.unknown['scheduler']}"
    if snapshot.has("scheduler") and snapshot.schedule.paused:
        return named(snapshot.policy.kind).when_paused
    if since := idle_since(view, cluster):
        idle = f"nothing has started for {span(view.now - since)}, although a job fits idle nodes"
        if named(snapshot.policy.kind).lists_jobs and snapshot.schedule.reservations is None:
            idle += "; a reservation could explain that, and showres was not read"
        return idle + ", and the server has scheduling = False" * (not snapshot.server.scheduling)
    return ""


@fact("cluster", "text")
def scheduler_advice(view: ClusterView, cluster: None) -> str:
    """What to do about the `scheduler_trouble`, for this site's scheduler."""
    return named(view.read.policy.kind).when_stalled


@fact("cluster", "text")
def site_wide_fault(view: ClusterView, cluster: None) -> str:
    """Which jobs of several users began to fail together, so that one fault of the site is the
    likely cause. Empty if there are none."""
    return "; ".join(
        f"jobs of {counted(len(fault.users), 'user')} ({listed(fault.users)}) began to fail "
        f"together {span(view.steady - fault.since)} ago ({rule}). They are retried for another "
        f"{span(fault.until - view.steady)} before their attempts start to count"
        for rule, fault in view.site_wide.items()
    )


@fact("cluster", "time")
def site_wide_since(view: ClusterView, cluster: None) -> float | None:
    """When the first job failed, of several users' jobs that began to fail together."""
    first = min((fault.since for fault in view.site_wide.values()), default=None)
    return None if first is None else view.state.wall(first)
