"""What the administrator hears of critical faults."""

import re

import pytest

from tests.daemon.post import NOTIFY, Post
from tests.helpers import CHECKOUT
from tests.lab.simulated import SimulatedLab
from tests.scenarios.test_drain import fail_on, work_on

STALLED = ("scheduler-stalled", "cluster")
CRITICAL = 'severity = "critical"\nafter = "1m"'


def test_a_fault_is_told_when_due_and_when_over_and_a_restart_repeats_nothing(sim, watch):
    post = Post(watch(sim, notify=NOTIFY, mail={"administrator": ["root", "ops"]}))
    post.polls(1)
    sim.stop_scheduler()
    while post.polls(1) or post.watcher.verdict("cluster")[1] == "wait":
        assert post.told == []
    assert post.told == [("started", *STALLED)]
    post.restart()
    post.polls(1, every=3600)
    post.polls(6)
    sim.start_scheduler()
    post.polls(1)
    assert post.told == [("started", *STALLED), ("ended", *STALLED)]
    started, ended = post.notified
    assert started["id"] == ended["id"]
    for address in ("root", "ops"):
        assert post.texts(address)[1:] == [started["text"] + "\n", ended["text"] + "\n"]
    page = (CHECKOUT / "docs/notices.md").read_text()
    assert [field for field in started if not re.search(rf"^\|.*`{field}`", page, re.M)] == []


def test_a_fault_that_cannot_be_checked_has_not_ended(sim, watch):
    post = Post(watch(sim, notify=NOTIFY, rules={"scheduler-stalled": CRITICAL}))
    sim.stop_scheduler()
    post.polls(3)
    sim.stop_server()
    post.polls(5)
    assert post.told == [("started", *STALLED)]
    post.restart()
    post.polls(2)
    sim.start_server()
    post.polls(2)
    outage = ("server-unreadable", "cluster")
    assert post.told[1:] == [("started", *outage), ("ended", *outage)]
    assert {notice["cluster"] for notice in post.notified} == {"head"}


def test_a_short_outage_is_no_fault(sim, watch):
    post = Post(watch(sim, notify=NOTIFY))
    for _ in range(2):
        sim.stop_server()
        post.polls(4)
        sim.start_server()
        post.polls(1)
    assert post.told == []


def test_a_node_and_its_jobs_are_one_fault(sim, watch):
    jobs = [sim.start("bob") for _ in range(3)]
    (node,) = {sim.job(job).nodes[0] for job in jobs}
    sim.crash(node)
    rules = dict.fromkeys(("job-on-dead-node", "node-down"), CRITICAL)
    post = Post(watch(sim, allow=[], notify=NOTIFY, rules=rules))
    post.polls(10, every=150)
    (notice,) = post.notified
    assert notice["subject"] == node


def test_many_nodes_at_once_are_one_fault(watch):
    sim = SimulatedLab(nodes=8)
    for number in range(1, 8):
        sim.crash(f"node0{number}")
    sim.clock.sleep(1200)
    post = Post(watch(sim, notify=NOTIFY, rules={"node-down": CRITICAL}))
    post.polls(3)
    assert [len(n["affected"]) for n in post.notified if n["rule"] == "node-down"] == [7]


def test_an_ignore_keeps_a_fault_quiet_and_a_pause_does_not(sim, watch):
    sim.crash("node01"), sim.crash("node02")
    sim.clock.sleep(1200)
    post = Post(watch(sim, notify=NOTIFY, rules={"node-down": CRITICAL}))
    post.watcher.control("node", "node01"), post.watcher.control("pause")
    post.polls(3)
    assert [told for told in post.told if told[1] == "node-down"] == [
        ("started", "node-down", "node02")
    ]


@pytest.mark.parametrize("paused", [False, True])
def test_a_drain_lasts_until_a_person_puts_the_node_back(sim, watch, paused):
    eaten, post = fail_on(sim, "node02"), Post(watch(sim, notify=NOTIFY, mail={"owners": True}))
    work_on(sim, "node01")
    if paused:
        post.watcher.control("pause", seconds=150)
    post.polls(6)
    assert [notice["status"] for notice in post.notified] == ["started", "updated"][: 1 + paused]
    assert "has drained node02: 4 jobs of 2 users failed" in post.notified[-1]["title"]
    (text,) = post.texts("alice")
    assert [job for job in eaten if f"Job {job} (app)\n  It failed" in text] == eaten[::2]
    sim.must("root", "pbsnodes -c -N '' node02")
    post.polls(1)
    assert post.told[1 + paused :] == [("ended", "black-hole-node", "node02")]


def test_faults_are_told_without_a_journal(sim, watch):
    post = Post(watch(sim, notify=NOTIFY))
    post.polls(1)
    path = post.watcher.watchdog.journal.path
    whole = path.read_bytes()
    path.write_bytes(b"damaged" * 1000)
    sim.stop_server()
    post.polls(7)
    assert {rule for _, rule, _ in post.told} == {"server-unreadable", "journal-unusable"}
    path.write_bytes(whole)
    post.polls(1)
    post.restart()
    post.polls(1)
    assert post.told[2:] == [("ended", "journal-unusable", "cluster")]
