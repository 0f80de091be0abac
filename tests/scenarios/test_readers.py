"""The readers agree, and a busy queue gives none of them a false finding."""

import importlib.util

import pytest
from msgspec.structs import replace

from tests.lab.real import RealLab
from torquewatch.reading.tracker import ReadLimits
from torquewatch.torque.commands import CommandReader

READERS = ["libtorque", "commands", *["pbs_python"] * bool(importlib.util.find_spec("_pbs"))]
AWKWARD = ("x\n\nJob Id: 1.head\n", "</Job>&amp;", "latin\udce9", "esc\x1b[2J", "größe", "a\rb")


def timeless(jobs):
    """Without what moves between two reads. Listing a parent moves its mtime."""
    moving = {"walltime_left": None, "walltime_used": None}
    return {i: replace(j, **moving, mtime=None if "[]" in i else j.mtime) for i, j in jobs.items()}


def test_all_readers_give_the_same_records(lab, watch):
    running = lab.start("bob")
    lab.start("alice", "-W stagein=/tmp/a@head:/no/such/file")
    array = lab.submit("alice", "-h -t 1-3")
    lab.submit("bob", f"-W depend=afterokarray:{array}")
    waiting = lab.submit("bob", f"-W depend=afterok:{running}")
    for account in AWKWARD:
        assert lab.run("alice", "qsub", "-h", "-A", account, stdin="sleep 1\n").ok
    lab.clock.sleep(10)
    limits = ReadLimits(small_queue=0)
    dogs = [watch(lab, allow=[], reader=reader, limits=limits).watchdog for reader in READERS]

    for change in ("", f"qhold {waiting}", f"qdel {array}"):
        if change:
            lab.must("root", change)
            lab.clock.sleep(3 if "qhold" in change else 200)
        for _ in range(CommandReader.parents_every if "qdel" in change else 1):
            first, *others = (dog.cluster.read([waiting]) for dog in dogs)
        for other in others:
            assert timeless(other.jobs) == timeless(first.jobs)
    assert first.jobs[running].walltime_left or first.jobs[running].walltime_used
    for dog in dogs:
        explained = dog.explain(waiting.partition(".")[0])
        assert explained.snapshot.find(waiting)
        assert waiting not in {decision.finding.subject for decision in explained.decisions}


CHURN = """for n in $(seq 100000); do
    while [ "$(qselect | wc -l)" -gt 40 ]; do sleep 0.2; done
    first=$(echo "sleep 0.$RANDOM" | qsub -h -o /dev/null -e /dev/null)
    echo true | qsub -W depend=afterok:$first -o /dev/null -e /dev/null
    [ $((n % 10)) = 0 ] && echo true | qsub -t 1-3 -o /dev/null -e /dev/null
    qrls $first
done"""


def test_ten_minutes_of_churn_give_no_finding(lab, watch):
    if not isinstance(lab, RealLab) or lab.scheduler == "none" or lab.clock.speed > 1:
        pytest.skip("this needs a real cluster with a scheduler and an ordinary clock")
    lab.must("root", "qmgr -c 'set server keep_completed = 0'")
    lab.must("root", "changeparam RMPOLLINTERVAL 00:00:01")
    lab.run("alice", "bash", "-c", f"({CHURN}) < /dev/null > /dev/null 2>&1 &")
    limits = [ReadLimits(), ReadLimits(small_queue=0)]
    dogs = [watch(lab, allow=[], reader=r, limits=n).watchdog for r in READERS for n in limits]
    end, findings, polls = lab.clock.monotonic() + 600, [], 0
    while lab.clock.monotonic() < end:
        for dog in dogs:
            assessment = dog.assess(dog.state, at_once=False)
            dog.state, polls = assessment.state, polls + 1
            findings += [(d.finding.key, d.finding.summary) for d in assessment.decisions]
            findings += assessment.unknown
        lab.clock.sleep(1)
    print(f"{polls} polls, {assessment.snapshot.server.next_job_number} jobs")
    assert assessment.snapshot.server.next_job_number > 500
    assert findings == []
