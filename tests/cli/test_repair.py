"""`repair`, against the simulator."""

import pytest

from tests.cli.helpers import run
from tests.helpers import failed_stage_in


def test_repair_asks_first(live, armed):
    job = failed_stage_in(live)
    live.clock.sleep(400)
    assert "Nothing was changed" in run(armed, "repair", stdin="n\n").stdout
    assert "no rule finds it stuck" in run(armed, "repair", "--yes", "7").stdout
    assert live.job(job).holds == ""
    assert run(armed, "repair", "1", stdin="y\n").exit_code == 0
    assert live.job(job).holds == "o"
    live.clock.sleep(1900)
    armed.poll()
    assert armed.changes_to(job)[-1] == "qrls -h o", "the daemon finishes what repair began"


def test_repair_does_only_what_is_allowed(live, watch):
    job = failed_stage_in(live)
    live.clock.sleep(400)
    result = run(watch(live, allow=[]), "repair", "--yes")
    assert (result.exit_code, live.job(job).holds) == (1, "")
    assert "allow in the config lacks hold, comment, release" in result.stdout


@pytest.mark.parametrize("word", ["all", "-p", "1;2", "1 2"])
def test_repair_takes_only_job_ids(live, armed, word):
    assert run(armed, "repair", "--yes", "--", word).exit_code == 2


def test_a_person_can_vouch_for_a_node_but_yes_cannot(live, watch):
    job = live.start("alice", "-l nodes=node01")
    live.crash("node01")
    live.clock.sleep(700)
    watcher = watch(live, confirm_off=None, trust_down_after="3d")
    run(watcher, "repair", "--yes")
    assert live.job(job).state == "R"
    assert "made sure that node01 is powered off" in run(watcher, "repair", stdin="y\ny\n").stdout
    assert live.job(job).state == "H"


def test_a_person_can_vouch_for_a_hold_that_nobody_saw_being_set(live, armed):
    live.crash("node03")
    job = live.submit("alice", "-l nodes=node03")
    live.clock.sleep(400)
    live.boot("node03")
    live.clock.sleep(20)
    run(armed, "repair", job, stdin="y\ny\n")
    live.clock.sleep(20)
    assert live.job(job).state == "R"


def test_a_person_can_lift_a_hold_that_a_change_put_in_doubt(live, armed):
    job = failed_stage_in(live)
    armed.watch(600)
    live.must("root", f"qalter -N renamed {job}")
    armed.watch(60)
    run(armed, "repair", stdin="y\ny\n")
    assert live.job(job).holds == ""


def test_an_arrays_id_repairs_its_members(live, watch):
    live.submit("alice", "-t 1-2 -W stagein=in@head:/data/in")
    live.clock.sleep(400)
    run(watch(live), "repair", "1[]", "--yes")
    assert [live.job(f"1[{index}].head").state for index in (1, 2)] == ["H", "H"]
