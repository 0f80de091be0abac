"""SIGKILL at each moment of each ladder: around every command, and inside every journal write."""

import os
import pickle
import signal
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import count

import pytest

from tests.contract import stages
from tests.contract.stages import on_dead_node
from tests.helpers import failed_stage_in, orphan
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Watcher, is_change

POLL = 240
RULES = {
    "stage-in-failed": 'after = "2m"\nretry_after = "2m"',
    "orphaned-array": 'after = "2m"\nretry_after = "2m"',
    **dict.fromkeys(("job-on-dead-node", "scheduler-hold", "rm-failure"), 'retry_after = "2m"'),
}
POLLS_TO_RECOVER = 6
# A poll must fall within the defer that comes with Maui's batch hold.
batch_held = partial(stages.batch_held, defer_time=200)

# name: (flavour, how the job gets stuck, polls that the whole ladder takes)
LADDERS = {
    "stage-in": (("6.1.3", "maui"), failed_stage_in, 7),
    "requeue": (("6.1.3", "maui"), lambda lab: on_dead_node(lab, "-l nodes=2:ppn=4"), 7),
    "purge": (("6.1.3", "maui"), lambda lab: on_dead_node(lab, "-r n"), 5),
    "orphan": (("2.5.13", "none"), orphan, 3),
    "release on Moab": (("6.1.3", "moab"), batch_held, 8),
    "release on Maui": (("6.1.3", "maui"), batch_held, 8),
    "drain": (("6.1.3", "maui"), stages.black_hole, 3),
}

# A hand-over whose comment was lost is undone.
MAY_ADD = {"stage-in": Counter(["qrls -h u", "qalter -a "])}


class Climb:
    """One ladder on a simulator of its own."""

    def __init__(self, name, folder):
        flavour, stage, self.length = LADDERS[name]
        self.lab = SimulatedLab(*flavour)
        watch = partial(Watcher, folder=folder, rules=RULES, poll_interval=f"{POLL}s")
        self.job = orphan(self.lab, watch) if stage is orphan else stage(self.lab)
        self.node_returns, self.watcher = stage is batch_held, watch(self.lab)
        self.polls = 0

    def poll(self, moment=lambda: None):
        def around_a_change(argv, run):
            if not is_change(argv):
                return run()
            moment()
            result = run()
            moment()
            return result

        def before_a_commit(statement):
            nonlocal committed
            if statement == "COMMIT" and database.total_changes > committed:
                committed = database.total_changes
                moment()

        database = self.watcher.watchdog.journal._connect()
        committed = database.total_changes
        database.set_trace_callback(before_a_commit)
        self.watcher.intercept = around_a_change
        self.watcher.poll()

    def wait(self):
        self.polls += 1
        self.lab.clock.sleep(POLL)
        if self.node_returns and self.polls == 4:
            self.lab.boot("node03")

    def go_on(self, polls):
        for _ in range(polls):
            self.poll()
            self.wait()

    def poll_and_be_killed(self, at):
        """A child process polls, and leaves the cluster's state behind as it gets SIGKILL."""
        cluster, moments = self.lab.cluster, count()
        self.watcher.watchdog.journal.close()
        with tempfile.TemporaryFile() as file:

            def moment():
                if next(moments) == at:
                    state = cluster.server, cluster.scheduler, self.watcher.commands
                    os.write(file.fileno(), pickle.dumps(state))
                    os.kill(os.getpid(), signal.SIGKILL)

            if (child := os.fork()) == 0:
                try:
                    self.poll(moment)
                finally:
                    os._exit(1)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            file.seek(0)
            cluster.server, cluster.scheduler, self.watcher.commands = pickle.load(file)
        self.lab.server = cluster.server
        self.watcher.restart()

    def changes(self):
        return [change.rstrip("0123456789") for change in self.watcher.changes_to(self.job)]

    def story(self):
        return self.watcher.watchdog.journal.events(self.job, 1000)


def moments_of(climb):
    """(poll, moment within it), for the polls that change the cluster."""
    for poll in range(climb.length):
        changes, moments = len(climb.watcher.changes), count()
        climb.poll(moments.__next__)
        climb.wait()
        if len(climb.watcher.changes) > changes:
            yield from ((poll, moment) for moment in range(next(moments)))


@pytest.mark.parametrize("name", LADDERS)
def test_kill_9_at_every_step(name, tmp_path):
    clean = Climb(name, tmp_path / "clean")
    moments = list(moments_of(clean))
    clean.go_on(POLLS_TO_RECOVER)
    usual = Counter(clean.changes())
    assert len(moments) >= 5 * usual.total() > 0, "the ladder must have run to its end"
    for poll, moment in moments:
        climb = Climb(name, tmp_path / f"{poll}-{moment}")
        climb.go_on(poll)
        before = climb.story()
        climb.poll_and_be_killed(moment)
        climb.wait()
        climb.go_on(climb.length - poll + POLLS_TO_RECOVER)

        job, watcher, story = climb.job, climb.watcher, climb.story()
        done = climb.changes()
        where = poll, moment, done
        assert Counter(done) - usual <= MAY_ADD.get(name, Counter()), where
        assert len(done) <= usual.total() + 1, where

        kinds = Counter(event.kind for event in story)
        assert story[: len(before)] == before, where
        assert len(done) <= kinds["intent"] == kinds["result"] <= len(done) + 1, where
        assert kinds["command"] >= len(done) - 1, where
        with closing(sqlite3.connect(watcher.watchdog.journal.path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

        record = None if job in climb.lab.nodes() else climb.lab.job(job)
        decision = watcher.decision(job)
        assert record is None or "o" not in record.holds, where
        assert decision.verdict == "tell" if decision else not (record and record.holds), where
