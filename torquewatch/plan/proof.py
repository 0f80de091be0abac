"""What must be true before a job is taken off a node that may only be cut off."""

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.facts.jobs import silent_nodes
from torquewatch.diagnosis.open_findings import stuck_since
from torquewatch.diagnosis.view import ClusterView
from torquewatch.plan.action import JOBS, Candidate, Objection, tell, wait
from torquewatch.system.text import listed, span

TOGETHER_WITHIN = 900
MANY_NODES = 3
MANY_NODES_SHARE = 0.2
ASK_AGAIN_AFTER = 300
REPORTED_WITHIN = 120  # pbs_mom reports every 45 s by default
_LATE_REPORT = 15


def lost_together(view: ClusterView, node: str) -> int:
    """How many hosts fell silent with this node, if that is many; otherwise 0.

    It is counted around the node's own silence, so it lasts as long as the outage does.
    """
    nodes, own = view.snapshot.nodes, view.silences[node]
    moments = {name: at for name, at in view.silences.items() if not _sleeps(nodes[name])}
    together = {
        nodes[name].host
        for name, at in moments.items()
        if abs(at - own) <= TOGETHER_WITHIN and not _is_confirmed_off(view, name)
    }
    in_service = {
        other.host
        for name, other in nodes.items()
        if not _sleeps(other) and moments.get(name, own) >= own - TOGETHER_WITHIN
    }
    count = len(together)
    return count if count >= MANY_NODES and count > MANY_NODES_SHARE * len(in_service) else 0


def _is_confirmed_off(view: ClusterView, name: str) -> bool:
    """In its present silence."""
    since = view.observed.silent_since.get(name, view.steady)
    return view.state.confirmed_off_at.get(name, 0) >= since


def _sleeps(node: Node) -> bool:
    return node.asleep and not node.jobs


def lacks_proof(candidate: Candidate[Job], doubt: str = "") -> Objection | None:
    """None: nothing stands in the way but `confirm_off`, which runs at the last moment.

    `doubt` is a reason, other than its nodes, why the action needs a person's word.
    """
    view, job = candidate.view, candidate.record
    silent = silent_nodes(view, job)
    if not silent:
        return tell("its nodes still report, so nothing can prove that it has stopped running")
    if objection := _may_be_alive(view, job, silent):
        return objection
    if candidate.vouched:
        return None
    hosts = listed(list(dict.fromkeys(view.snapshot.nodes[name].host for name in silent)))
    question = f"Have you made sure that {hosts} is powered off"
    question += f", and that {JOBS} should be taken off it although {doubt}?" if doubt else "?"
    objection = _lacks_the_sites_proof(candidate, silent, question)
    if doubt and (objection is None or objection.kind == "wait"):
        return tell(doubt, question)
    # A server restart forgets the nodes' last reports, and only a daemon counts from that.
    if objection is None and stuck_since(view, candidate.finding) is None:
        return tell(f"how long {hosts} has been silent is unknown, as no daemon watched", question)
    return objection


def _may_be_alive(view: ClusterView, job: Job, silent: tuple[str, ...]) -> Objection | None:
    nodes = view.snapshot.nodes
    for node in map(nodes.__getitem__, silent):
        age = None if node.rectime is None else view.now - node.rectime
        if age is not None and 0 <= age < view.snapshot.server.node_check_rate:
            return wait(f"{node.name} reported {span(age)} ago")
        if any(board.name not in view.snapshot.silent_nodes for board in _boards(view, node)):
            return wait(f"other boards of {node.host} still report, so that host is on")
    # A node is not called down until long after it was cut off, so the others must show life.
    for name in (name for name in job.nodes if name not in silent):
        gap = view.observed.report_gap.get(name, 0)
        lately = max(REPORTED_WITHIN, gap + _LATE_REPORT)
        if name not in nodes or abs(view.now - (nodes[name].rectime or 0)) > lately:
            return wait(f"{name} is not marked down but has not reported lately; it may be cut off")
    return None


def _boards(view: ClusterView, node: Node) -> list[Node]:
    """Every node of its host."""
    if not node.board_of:
        return [node]
    return [other for other in view.snapshot.nodes.values() if other.board_of == node.board_of]


def _lacks_the_sites_proof(
    candidate: Candidate[Job], silent: tuple[str, ...], question: str
) -> Objection | None:
    view, config, names = candidate.view, candidate.config, listed(silent)
    if count := max(lost_together(view, name) for name in silent):
        return tell(f"{count} nodes fell silent together, so check the network first", question)
    if config.confirm_off:
        return _against_confirming(view, silent, question)
    if config.trust_down_after is None:
        return tell(
            f"{names} may only be cut off from the network and still running the job. "
            "Neither confirm_off nor trust_down_after is set",
            question,
        )
    latest = max(view.state.steady(view.silences[name]) for name in silent)
    left = config.trust_down_after - (
        view.steady - max(latest, view.unbroken_since("jobs", "nodes"))
    )
    if left > 0:
        reason = f"{names} counts as off in {span(left)} (trust_down_after)"
        return Objection("wait", reason, question, takes=config.trust_down_after)
    return None


def _against_confirming(
    view: ClusterView, silent: tuple[str, ...], question: str
) -> Objection | None:
    for name in silent:
        if any(board.drained for board in _boards(view, view.snapshot.nodes[name])):
            return tell(
                f"confirm_off was not run: {name} was drained, so someone may be working on it",
                question,
            )
        if view.steady - view.state.not_confirmed_at.get(name, 0) < ASK_AGAIN_AFTER:
            return tell(
                f"confirm_off could not confirm that {name} is off. It may only be cut off "
                "from the network and still running the job",
                question,
            )
    return None
