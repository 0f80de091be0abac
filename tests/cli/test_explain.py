"""`explain`, on recordings and against the simulator."""

import shutil

import pytest

from tests.cli.helpers import run
from tests.helpers import CHECKOUT, RECORDINGS, cli, failed_stage_in
from torquewatch.system.process import Result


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
        ("scheduler-holds", "2", "a person may have set the hold"),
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
    assert "Permission denied" not in text and "admin " not in text


def test_a_job_that_has_left_is_told_from_the_servers_log(live, armed):
    job = live.start("alice")
    live.server.log(f"Job;{job};Exit_status=265 resources_used.walltime=00:00:09")
    live.server.remove(live.server.jobs[job])
    text = run(armed, "explain", "1").stdout
    assert "1.head  gone" in text and "killed by SIGKILL" in text and "Job Run at request" in text


def test_a_job_behind_a_doomed_one_is_doomed_and_names_the_root(live, armed):
    job = root = live.submit("alice", "-l nodes=1:ppn=64")
    for _ in range(3):
        job = live.submit("alice", f"-W depend=afterok:{job}")
    assert "the chain begins at job 1" in run(armed, "explain", job).stdout
    assert run(armed, "report").stdout.splitlines()[2].startswith(f"{root}: never-fits, depend")


def test_the_schedulers_own_id_finds_the_job(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/data/cases/transit", tmp_path / "saved")
    only_in_moab = '<job JobID="Moab.95" Hold="Batch" QueueStatus="blocked" State="Idle"/></Data>'
    listing = folder / "mjobctl-diag.out"
    text = listing.read_text().replace(' JobID="1"', ' JobID="Moab.94"')
    listing.write_text(text.replace("</Data>", only_in_moab))
    assert cli("explain", "Moab.94", "--from", folder).stdout.startswith("1.head  running")
    assert "a batch hold" in cli("explain", "Moab.95", "--from", folder).stdout
    assert "job Moab.95, and holds it" in cli("report", "--from", folder).stdout


def test_an_owner_may_wait_for_a_job_that_the_server_hides_from_them(live, watch):
    job = live.submit("bob", f"-W depend=afterok:{live.start('alice')}")
    live.user = "bob"
    said = run(watch(live), "explain", job)
    assert "Unauthorized" not in said.output
    assert "no longer exists" not in said.output
    assert job in said.stdout


@pytest.mark.parametrize("user", ["root", "watcher", "bob"])
@pytest.mark.parametrize("failing", ["showq", "pbsnodes", "qstat -Q", "checkjob"])
def test_it_answers_whichever_source_fails(live, watch, monkeypatch, user, failing):
    live.start("alice", "-l nodes=3:ppn=4")
    first = live.submit("bob")
    jobs = [first, live.submit("bob", f"-W depend=afterok:{first}"), live.submit("bob", "-t 1-2")]
    live.clock.sleep(60)
    live.user = user

    def answer(_, argv, *rest):
        fails = " ".join(argv).startswith(failing)
        return Result(argv, 1, stderr=b"no") if fails else live.runner(user).run(argv, *rest)

    monkeypatch.setattr("torquewatch.system.process.SystemRunner.run", answer)
    for job in jobs:
        assert run(watch(live), "explain", job).stdout.startswith(job)


def test_an_owner_hears_from_maui_although_it_hides_others_held_jobs(live, watch, monkeypatch):
    live.crash("node03")
    others, own = (live.submit(user, "-l nodes=node03") for user in ("alice", "bob"))
    live.clock.sleep(400)
    refusal = b"ERROR:    'checkjob' failed\nuser bob is not authorized to check status of job '1'"

    def answer(_, argv, *rest):
        hidden = argv[0] == "checkjob" and others.startswith(f"{argv[-1]}.")
        return Result(argv, 1, stderr=refusal) if hidden else live.runner("bob").run(argv, *rest)

    live.user = "bob"
    monkeypatch.setattr("torquewatch.system.process.SystemRunner.run", answer)
    said = run(watch(live), "explain", own).stdout
    assert "NoResources" in said
    assert "authorized" not in said
