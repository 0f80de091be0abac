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


def held_while_node03_was_down(lab, users):
    lab.crash("node03")
    jobs = [lab.submit(user, "-l nodes=node03") for user in users]
    lab.clock.sleep(400)
    lab.boot("node03")
    lab.clock.sleep(20)
    return jobs


def test_one_question_for_each_cause_and_the_journal_says_who_answered(live, watch, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "carol")
    lost = [live.start("alice", "-l nodes=node01") for _ in range(3)]
    live.crash("node01")
    held = held_while_node03_was_down(live, ["alice", "bob", "bob"])
    live.clock.sleep(400)
    dry = watch(live, allow=[], confirm_off=None)
    hint = run(dry, "repair").stdout
    assert "--allow" in hint
    assert "[y/N]" not in hint
    asked = run(dry, "repair", "--allow", "Release,requeue", stdin="n\nn\n").stdout
    questions = [line for line in asked.splitlines() if "[y/N]" in line]
    assert len(questions) == 2
    answers = "".join("y\n" if "hold on these 3 jobs" in line else "n\n" for line in questions)
    run(dry, "repair", "--allow", "release", "--allow", "requeue", stdin=answers)
    live.clock.sleep(20)
    assert [live.job(job).state for job in held] == ["R"] * 3
    assert [live.job(job).exec_host[:6] for job in lost] == ["node01"] * 3
    assert "carol said yes to: Are you sure that no person" in run(dry, "history", held[0]).stdout

    run(dry, "repair", "--node", "NODE01", "--allow", "requeue", stdin="y\n")
    assert [live.job(job).state for job in lost] == ["Q"] * 3
    dry.watch(600)
    assert dry.changes == []


@pytest.mark.parametrize(
    ("options", "released"),
    [([], 2), (["--budget", "4"], 4), (["--budget", "9"], 5), (["--user", "bob"], 1)],
)
def test_how_much_one_run_repairs(live, watch, options, released):
    held_while_node03_was_down(live, ["alice"] * 4 + ["bob"])
    watcher = watch(live, budgets={"release": 2})
    result = run(watcher, "repair", *options, stdin="y\n")
    assert result.stdout.count("ran: releasehold") == released
    assert ("see --budget" in result.stdout) == (not options)


def test_a_hold_that_the_daemon_may_not_lift_is_announced(live, watch):
    failed_stage_in(live)
    live.clock.sleep(400)
    result = run(watch(live, allow=[]), "repair", "--allow", "hold,comment,release", stdin="n\n")
    assert "does not allow the daemon to lift these holds" in result.stdout


@pytest.mark.parametrize("options", [["--allow", "all"], ["--rule", "never-fit"]])
def test_a_word_or_rule_that_does_not_exist(live, armed, options):
    result = run(armed, "repair", *options)
    assert (result.exit_code, "the nearest valid one" in result.stderr) == (2, True)


def test_a_batch_hold_without_a_reason_goes_only_on_a_persons_word(live, armed):
    job = live.submit("alice", "-h")
    live.batch_hold(job)
    live.must("alice", f"qrls {job}")
    armed.watch(4000)
    run(armed, "repair", "--yes")
    assert (armed.verdict(job), live.job(job).state) == (("unexplained-hold", "tell"), "Q")
    assert "no person wants the hold on 1.head" in run(armed, "repair", stdin="y\n").stdout
    live.clock.sleep(20)
    assert live.job(job).state == "R"


def test_a_stuck_job_that_the_options_leave_out_is_not_called_well(live, armed):
    job = failed_stage_in(live)
    said = run(armed, "repair", job, "--user", "bob").stdout
    assert "it is stuck, but" in said
    assert "no rule finds it stuck" not in said


def test_a_mistyped_node_is_no_success(live, armed):
    result = run(armed, "repair", "--node", "node99", "--yes")
    assert (result.exit_code, "no such node" in result.stdout) == (3, True)


def test_a_silent_scheduler_is_no_success(live, armed):
    live.stop_scheduler()
    result = run(armed, "repair", "--yes")
    assert (result.exit_code, "Not known: " in result.stdout) == (3, True)
