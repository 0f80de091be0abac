import pytest

from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.node import Node
from torquewatch.scheduler import named

NODES = {name: Node(name, "free", 4, memory=24064 << 20) for name in "ab"}


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ("nodes=1:ppn=2,mem=900gb", "900 GB on one node; the largest node has 23.5 GB"),
        ("nodes=2,mem=900gb", "450 GB on each node; the largest node has 23.5 GB"),
        ("mem=24065mb", "24065 MB on one node; the largest node has 24064 MB"),
        (
            "nodes=3,pmem=20gb",
            "3 nodes of 1 core with 20 GB on each node; the nodes have enough memory for 2",
        ),
        ("nodes=1:ppn=8", "8 cores on one node; the largest node has 4"),
        ("nodes=9", "9 nodes of 1 core; the nodes have room for 8"),
    ],
)
def test_a_no_compares_the_request_with_the_nodes(asked, reason):
    resources = tuple(tuple(part.split("=", 1)) for part in asked.split(","))
    assert Capacity(NODES, named("maui").policy()).fit(resources).reason == f"it asks for {reason}"
