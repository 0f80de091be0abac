"""kill -9 at each moment of each ladder."""

from itertools import count

import pytest

from tests.contract.stages import HOUR, batch_held, on_dead_node, orphan
from tests.helpers import failed_stage_in
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Killed, Watcher, is_change

LADDERS = {
    "stage-in": (("6.1.3", "maui"), failed_stage_in, 3 * HOUR),
    "requeue": (("6.1.3", "maui"), lambda lab: on_dead_node(lab, "-l nodes=2:ppn=4"), 1500),
    "purge": (("6.1.3", "maui"), lambda lab: on_dead_node(lab, "-r n"), 900),
    "orphan": (("2.5.13", "none"), orphan, HOUR + 300),
    "release": (("6.1.3", "moab"), batch_held, 2100),
}


def climb(name, folder, kill_at=None):
    """Runs a ladder, killing the daemon at one moment around its commands and journal writes."""
    flavour, stage, seconds = LADDERS[name]
    lab = SimulatedLab(*flavour)
    job = stage(lab)
    watcher, moments = Watcher(lab, folder, poll_interval="5m"), count()

    def moment():
        if next(moments) == kill_at:
            raise Killed

    def intercept(argv, run):
        just_changed = bool(watcher.commands) and is_change(watcher.commands[-1])
        if is_change(argv):
            moment()
        result = run()
        if is_change(argv) or just_changed:
            moment()
        return result

    watcher.intercept = intercept
    for elapsed in range(0, seconds + (0 if kill_at is None else HOUR), 300):
        if name == "release" and elapsed == 900:
            lab.boot("node03")
        try:
            watcher.poll()
        except Killed:
            watcher.restart()
        lab.clock.sleep(300)
    return lab, watcher, job, next(moments)


@pytest.mark.parametrize("name", LADDERS)
def test_kill_9_at_every_step(name, tmp_path):
    _, clean, job, moments = climb(name, tmp_path / "clean")
    assert clean.changes
    for kill_at in range(moments):
        lab, watcher, job, _ = climb(name, tmp_path / str(kill_at), kill_at)
        done = watcher.changes_to(job)
        # A qdel that an old server ignores leaves no sign of having run, so it is tried again.
        for command in {c for c in done if c != "comment" and "-a" not in c and name != "orphan"}:
            undoing = command == "qrls -h u"
            assert done.count(command) <= clean.changes_to(job).count(command) + undoing, (
                kill_at,
                done,
            )
        assert len(done) <= len(clean.changes_to(job)) + 1, (kill_at, done)
        intents = [e for e in watcher.watchdog.journal.events(job, 1000) if e.kind == "intent"]
        assert len(done) <= len(intents) <= len(done) + 1
        record = lab.job(job)
        assert record is None or "o" not in record.holds, (kill_at, done)
        assert watcher.verdict(job) is None or watcher.verdict(job)[1] == "tell", (kill_at, done)
