"""How a job's queue, and its `neednodes`, bear on whether it fits."""

import pytest

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.cluster.schedule import ScheduledJob
from torquewatch.cluster.server import Limits, Queue
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.facts.requests import awaited_nodes, judge, tied_to
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import State
from torquewatch.scheduler import named

NODES = (
    Node("a.example.org", "free", 4),
    Node("b.example.org", "free", 4, features=frozenset({"big"})),
    Node("c.example.org", "down", 4, features=frozenset({"big", "gpu"})),
    Node("d.example.org", "down,offline", 4, features=frozenset({"old"}), power_state="Shutdown"),
)
C, D = ("c.example.org",), ("d.example.org",)


def queue(neednodes=None, **more):
    return Queue("q", limits=Limits(default={"neednodes": neednodes} if neednodes else {}), **more)


def view_and_job(queue, nodes="1", neednodes=None, **resources):
    snapshot = Snapshot(
        0,
        nodes={node.name: node for node in NODES},
        queues={"q": queue} if queue else {},
        policy=named("maui").policy(),
    )
    asked = tuple(sorted({"nodes": nodes, **resources}.items()))
    job = Job("1.head", "Q", queue="q", resources=asked, neednodes=neednodes or nodes)
    return ClusterView(snapshot, State()), job


@pytest.mark.parametrize(
    ("bound", "job", "verdict", "awaited"),
    [
        (queue(), {}, "yes", ()),
        (queue("1"), {}, "yes", ()),
        (queue("gpu"), {}, "not-now", C),
        (queue("old"), {}, "not-now", D),
        (queue("big"), {}, "yes", ()),
        (queue("big"), {"nodes": "2:ppn=4"}, "not-now", C),
        (queue("gpu"), {"partition": "x"}, "not-now", C),
        (queue("gpu"), {"neednodes": "a"}, "not-now", C),
        (queue("only-in-maui-cfg"), {}, "unknown", ()),
        (queue(hosts=("a",)), {"nodes": "2:ppn=4"}, "unknown", ()),
        (queue(hosts=("c", "head")), {}, "not-now", C),
        (queue(hosts=("a", "c")), {}, "yes", ()),
        (queue("big", hosts=("a", "c")), {}, "not-now", C),
        (queue(hosts=("c",), checks_hosts=True), {}, "yes", ()),
        (queue(), {"neednodes": "c"}, "not-now", C),
        (queue(), {"neednodes": "1:gpu"}, "not-now", C),
    ],
)
def test_which_nodes_a_bound_job_waits_for(bound, job, verdict, awaited):
    given = view_and_job(bound, **job)
    assert (judge(*given).verdict, awaited_nodes(*given)) == (verdict, awaited)


@pytest.mark.parametrize(("bound", "tied"), [(queue(), C), (queue("c"), ()), (None, ())])
def test_a_queues_own_neednodes_is_no_stale_tie(bound, tied):
    assert tied_to(*view_and_job(bound, neednodes="c")) == tied


@pytest.mark.parametrize(
    ("asked", "verdict"),
    [
        ({"nodes": "48", "walltime": "2:00:00"}, "yes"),
        ({"nodes": "1", "walltime": "03:00:00"}, "never"),
        ({"nodes": "49", "walltime": "00:05:00"}, "never"),
    ],
)
def test_a_routing_queues_defaults_do_not_follow_the_job(asked, verdict):
    defaults = Limits(default={"nodes": "48", "walltime": "02:00:00"})
    route = Queue("q", routing=True, destinations=("short",), limits=defaults)
    view, job = view_and_job(route, **asked)
    view.snapshot.queues["short"] = Queue("short", limits=Limits({"walltime": "00:10:00"}))
    assert judge(view, job).verdict == verdict


@pytest.mark.parametrize(
    ("most", "reason", "verdict"),
    [
        ({"nodect": "1"}, "PolicyViolation", "never"),
        ({"nodect": "1"}, "RMFailure", "yes"),
        ({"walltime": "00:10:00"}, "NoResources", "yes"),
    ],
)
def test_a_queued_job_is_bound_only_by_limits_that_maui_reads(most, reason, verdict):
    view, job = view_and_job(Queue("q", limits=Limits(most)), nodes="2", walltime="01:00:00")
    held = ScheduledJob("1", holds=frozenset({"batch"}), hold_reason=reason)
    view.snapshot.schedule.jobs["1"] = held
    assert judge(view, job).verdict == verdict
