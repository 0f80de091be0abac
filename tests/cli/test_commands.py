"""The command line, against the simulator."""

import json
import stat

import pytest

from tests.helpers import RECORDINGS, cli, failed_stage_in, report_from
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import write_site
from torquewatch.checkup import check_everything
from torquewatch.journal.state import RuleState

FIELDS = {"rule", "subject", "summary", "evidence", "decision", "reason", "commands"}


@pytest.fixture
def armed(live, watch):
    return watch(live)


def run(watcher, *words, **options):
    return cli(*words, config=watcher.config_path, **options)


def test_report_exit_statuses(live, armed):
    assert run(armed, "report").exit_code == 0
    job = failed_stage_in(live)
    live.clock.sleep(400)
    result = run(armed, "report", "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1
    assert finding.keys() >= FIELDS
    assert finding["commands"][0] == ["qhold", "-h", "o", job]
    assert live.job(job).holds == ""
    assert not armed.site.config.state_dir.exists()
    assert run(armed, "report", "--nonsense").exit_code == 2
    live.stop_server()
    assert run(armed, "report").exit_code == 3


def test_report_from_a_folder_that_is_missing_empty_or_garbled(tmp_path):
    assert cli("report", "--from", tmp_path / "none").exit_code == 2
    assert cli("report", "--from", tmp_path).exit_code == 3
    (tmp_path / "qstat-f.out").write_text("qstat: cannot connect to server\n")
    result = cli("report", "--from", tmp_path)
    assert (result.exit_code, "not the output of qstat -f" in result.stdout) == (3, True)


def test_report_decides_as_the_daemon_would(live, armed):
    parent = live.submit("alice", "-t 1-2 -a 203701010000")
    armed.poll()
    live.cluster.lose_members(parent)
    live.clock.sleep(7200)
    assert "repair:" in run(armed, "report").stdout
    armed.watch(600)
    assert "wait: it must last 1 h; due in 50 min" in run(armed, "report").stdout


def test_the_report_leads_with_the_fault_and_stays_short(live, armed):
    live.server.nodes["node01"].cores = 40
    for _ in range(40):
        live.start("bob", "-l nodes=node01")
    failed_stage_in(live)
    live.crash("node01")
    live.clock.sleep(900)
    lines = run(armed, "report").stdout.splitlines()
    assert lines[2].startswith("node01: node-down, job-on-dead-node  (41 findings")
    assert "  ... and 31 more (bob 31); --all shows them" in lines
    assert len(lines) < 50
    assert run(armed, "report", "--all").stdout.count("would run: qrerun") == 40


def test_users_text_reaches_no_terminal_raw(live, armed):
    assert live.run("alice", "qsub", "-W", "stagein=a@head:/\x1b[2J\u202e\x9b\nx" + "y" * 10**5).ok
    live.clock.sleep(400)
    armed.poll()
    for words in (
        ["report"],
        ["explain", "1"],
        ["history", "1"],
        ["status"],
        ["report", "--format", "json"],
    ):
        text = run(armed, *words).stdout
        assert all(line.isprintable() and len(line) < 3000 for line in text.split("\n")), words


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
    assert "allow lacks hold, comment, release" in result.stdout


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
    assert live.job(job).state == "Q"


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


def test_pause_outlives_a_restart_and_keeps_watching(live, armed):
    job = failed_stage_in(live)
    assert run(armed, "pause", "--why", "upgrade").exit_code == 2
    assert run(armed, "pause", "--why", "upgrade", "--for", "2 hours").exit_code == 0
    armed.restart()
    armed.watch(900)
    assert "upgrade" in armed.decision(job).reason
    assert json.loads(run(armed, "status", "--format", "json").stdout)["paused"]
    assert armed.changes == []
    run(armed, "resume")
    armed.poll()
    assert armed.changes


def test_a_pause_that_reaches_no_daemon_says_so(live, armed):
    pause = ("pause", "--why", "upgrade", "--for", "1h")
    assert "No daemon is polling" in run(armed, *pause).stderr
    armed.poll()
    assert run(armed, *pause).stderr == ""


def test_an_ignore_is_replaced_and_ended_in_any_letter_case(live, armed):
    for name in ("NODE03", "node03"):
        run(armed, "ignore", "--node", name, "--why", "mine", "--for", "1h")
    assert len(armed.watchdog.journal.load().controls) == 1
    run(armed, "ignore", "--node", "Node03", "--end")
    assert armed.watchdog.journal.load().controls == {}


def test_a_pause_counts_in_the_middle_of_a_poll(live, armed):
    failed_stage_in(live)
    live.clock.sleep(400)
    armed.before_repair = lambda: run(armed, "pause", "--why", "now", "--for", "1h")
    armed.poll()
    armed.poll()
    assert armed.changes == []


@pytest.mark.parametrize(
    "target", ["1", "1.head", "--user alice", "--queue batch", "--node NODE03"]
)
def test_ignore_lasts_until_its_end(live, armed, target):
    failed_stage_in(live)
    run(armed, "ignore", *target.split(), "--why", "mine", "--for", "20m")
    armed.watch(1100)
    assert armed.changes == []
    assert "mine" in run(armed, "status").stdout
    armed.watch(120)
    assert armed.changes


def test_ignore_can_be_ended_and_a_stopped_rule_restarted(live, armed):
    job = failed_stage_in(live)
    memory = armed.watchdog.journal.load()
    memory.rules["stage-in-failed"] = RuleState(stopped=True)
    armed.watchdog.journal.save(memory)
    run(armed, "ignore", job, "--why", "mine", "--for", "2d")
    run(armed, "ignore", job, "--end")
    armed.watch(400)
    assert "resume --rule stage-in-failed" in run(armed, "status").stdout
    assert armed.changes == []
    assert "stage-in-failed" in run(armed, "resume", "--rule", "stagein-failed").stderr
    run(armed, "resume", "--rule", "stage-in-failed")
    armed.poll()
    assert armed.changes


def test_status_does_not_call_a_cluster_healthy_that_it_cannot_see(live, armed):
    armed.poll()
    assert run(armed, "status").stdout.endswith("for a person  nothing\n")
    live.stop_server()
    armed.poll()
    assert run(armed, "status").stdout.endswith("nothing that is known\n")


def test_history_tells_the_whole_story(live, armed):
    failed_stage_in(live)
    armed.watch(400)
    story = run(armed, "history", "1").stdout
    parts = (
        "evidence: state=W",
        "decided: hold",
        "intent: qhold -h o 1.head",
        "before: state=W",
        "command: exited 0",
        "after: state=H",
    )
    assert sorted(parts, key=story.index) == list(parts)
    assert "hold 1999/2000" in run(armed, "status").stdout


def test_a_capture_gives_the_same_report_and_keeps_no_secret(live, armed, tmp_path):
    live.submit("bob", "-h -t 1-2 -v TOKEN=secret")
    failed_stage_in(live)
    live.crash("node03")
    live.submit("alice", "-l nodes=node03")
    armed.watch(60)
    folder = tmp_path / "capture"
    assert run(armed, "capture", folder).exit_code == 0
    saved, now = report_from(folder), json.loads(run(armed, "report", "--format", "json").stdout)
    assert [f["summary"] for f in saved["findings"]] == [f["summary"] for f in now["findings"]]
    assert (saved["jobs"], saved["unknown"], len(saved["findings"])) == (5, [], 3)
    state = armed.site.config.state_dir
    for path in (folder, state, *folder.rglob("*"), *state.iterdir()):
        assert not path.stat().st_mode & stat.S_IRWXO, path
        assert path.is_dir() or b"secret" not in path.read_bytes()
    assert run(armed, "capture", folder).exit_code == 2


@pytest.mark.parametrize(
    ("recording", "job", "words"),
    [
        ("stage-in", "1", "stage-in-failed"),
        ("stage-in", "2.head", "its start time, 2099-01-01"),
        ("stage-in", "4", "it is running on node0"),
        ("stage-in-held", "1", "an operator's hold"),
        ("arrays-healthy", "1[]", "3 held, 2 running"),
        ("arrays-healthy", "1[4]", "slot limit"),
        ("arrays-healthy", "3", "a dependency (afterok) on job 2, which is running"),
        ("array-routed", "1[]", "routing from queue feed"),
        ("scheduler-holds", "2", "a batch hold that a person set"),
        ("scheduler-holds", "4", "qrls 4.head"),
        ("scheduler-holds", "7", "number 2 of 5 eligible"),
        ("never-fits", "8", "12 nodes"),
        ("rm-failure", "1", "the scheduler's defer hold: RMFailure"),
    ],
)
def test_explain(recording, job, words):
    result = cli("explain", job, "--from", RECORDINGS / "torque-6.1.3" / recording)
    assert words in result.stdout
    assert len(result.stdout.splitlines()) <= 24


def test_explain_reads_one_job_and_says_what_was_done(live, armed):
    failed_stage_in(live)
    array = live.submit("bob", "-t 1-2 -a 203701010000")
    live.cluster.lose_members(array)
    armed.watch(400)
    text = run(armed, "explain", "1").stdout
    assert "qhold -h o 1.head" in text
    assert "released in" in text
    assert "orphaned-array" in run(armed, "explain", "2[]").stdout
    assert run(armed, "explain", "99").exit_code == 2


def test_an_owner_can_explain_their_own_job(live, armed):
    failed_stage_in(live)
    live.user = "alice"
    text = run(armed, "explain", "1").stdout
    assert "a stage-in that failed" in text
    assert "no operator's rights" in text


def test_check_names_each_fault_with_its_fix(live, tmp_path):
    config = write_site(tmp_path)
    assert cli("check", config=config).exit_code == 0
    live.user = "alice"
    result = cli("check", config=config)
    assert (result.exit_code, "set server managers += alice@head" in result.stdout) == (3, True)
    config = write_site(tmp_path, allow=["requeue"], confirm_off="/no/such/program")
    result = cli("check", config=config)
    assert (result.exit_code, "/no/such/program cannot be run" in result.stdout) == (2, True)


def test_check_notices_a_moab_that_requeues_by_itself(watch):
    lab = SimulatedLab(scheduler="moab")
    lab.cluster.scheduler.settings["JOBACTIONONNODEFAILURE"] = "REQUEUE"
    checks = check_everything(watch(lab).watchdog)
    assert [check.level for check in checks if "JOBACTIONONNODEFAILURE" in check.text] == ["fault"]


def test_the_demo_repairs_all_five():
    result = cli("demo")
    assert result.exit_code == 0
    assert "Repaired 5 of 5" in result.stdout
    assert "Changed 0 of 3" in result.stdout
