"""`repair` after a crash, and after the journal was lost."""

import shutil

import pytest

from tests.contract.stages import first
from tests.helpers import cli, failed_stage_in
from tests.lab.watcher import Killed


def test_a_vouched_lift_works_with_the_journal_lost_and_no_poll_since(live, watch):
    job, watcher = failed_stage_in(live), watch(live)
    watcher.watch(600)
    watcher.watchdog.journal.close()
    shutil.rmtree(watcher.site.config.state_dir)
    cli("repair", stdin="y\ny\n", config=watcher.config_path)
    assert live.job(job).holds == ""


def test_repair_finishes_an_interrupted_repair_only_when_asked(live, watch):
    interrupted, watcher = failed_stage_in(live), watch(live)
    live.clock.sleep(400)

    def killed_afterwards(argv, run):
        run()
        raise Killed

    first(watcher, "qhold", killed_afterwards)
    with pytest.raises(Killed):
        watcher.poll()
    other = failed_stage_in(live)
    live.clock.sleep(400)

    cli("repair", other, stdin="y\n", config=watcher.config_path)
    assert (live.job(other).holds, live.job(interrupted).comment) == ("o", "")
    declined = cli("repair", interrupted, stdin="n\n", config=watcher.config_path)
    assert "was interrupted" in declined.stdout
    assert live.job(interrupted).comment == ""
    cli("repair", interrupted, stdin="y\n", config=watcher.config_path)
    assert "Held for 30 min" in live.job(interrupted).comment
