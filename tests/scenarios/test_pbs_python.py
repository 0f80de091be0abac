import os
import sys
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from tests.lab.real import RealLab
from torquewatch.system.process import Commands
from torquewatch.torque.pbs_python import PbsPythonReader

FOLDER = os.environ.get("TORQUEWATCH_PBS_PYTHON")


@dataclass
class WithPbsPython:
    lab: RealLab

    def run(self, argv, timeout, stdin=b""):
        prefix = ["env", f"PYTHONPATH={FOLDER}"] if argv[0] == sys.executable else []
        return self.lab.runner("root").run([*prefix, *argv], timeout, stdin)


@pytest.mark.skipif(not FOLDER, reason="this needs a real lab, and TORQUEWATCH_PBS_PYTHON")
def test_both_readers_give_the_same_snapshot(lab, watch):
    lab.start("bob")
    lab.start("alice", "-W stagein=/tmp/a@head:/no/such/file")
    array = lab.submit("alice", "-h -t 1-3")
    lab.submit("bob", f"-W depend=afterokarray:{array}")
    for account in (
        "x\n\nJob Id: 1.head\n",
        "</Job>&amp;",
        "latin\udce9",
        "esc\x1b[2J",
        "größe",
        "a\rb",
    ):
        assert lab.run("alice", "qsub", "-h", "-A", account, stdin="sleep 1\n").ok
    lab.clock.sleep(10)
    watcher = watch(lab, allow=[])
    through_commands = watcher.poll().assessment.snapshot
    used = {"Account_Name", "Job_Name", *watcher.site.attributes_in_use}
    watcher.watchdog.cluster.sampler.reader = PbsPythonReader(
        Commands(WithPbsPython(lab), 30), lab.clock, used
    )

    for _ in ("a new index", "only what changed"):
        snapshot = watcher.poll().assessment.snapshot
        assert (snapshot.states, snapshot.unknown) == (through_commands.states, {})
        assert {i: timeless(job) for i, job in snapshot.jobs.items()} == {
            i: timeless(job) for i, job in through_commands.jobs.items()
        }
    assert snapshot.jobs["1.head"].walltime_left


def timeless(job):
    """Without what moves between two reads. Listing a parent moves its mtime."""
    return replace(
        job, walltime_left=None, walltime_used=None, mtime=None if "[]" in job.id else job.mtime
    )
