"""Common tickets, staged on a real cluster. Each ends by following the advice that was given.

With TORQUEWATCH_CAPTURES_TO set to a folder, some leave a capture there for tests/data/cases.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.lab.real import RealLab
from tests.scenarios.stages import retried, submit_array
from torquewatch.outputs import explanation
from torquewatch.reading.capture import RecordingRunner
from torquewatch.site import Site
from torquewatch.torque import story
from torquewatch.watchdog import Watchdog


@pytest.fixture
def real(lab):
    if not isinstance(lab, RealLab):
        pytest.skip("this needs a real cluster")
    return lab


@pytest.fixture
def maui(real):
    if real.scheduler != "maui":
        pytest.skip("this needs Maui")
    return real


@pytest.fixture
def unscheduled(real):
    if real.scheduler != "none":
        pytest.skip("this needs a cluster without Maui")
    return real


def found(watcher, subject, rule):
    watcher.until(lambda: (watcher.verdict(subject) or [""])[0] == rule)
    return watcher.decision(subject).finding


def run_advice(lab, text, command, user="root", **values):
    advised = re.search(rf"{command}[^`(]*?(?=`|$|\. | \()", text)[0].rstrip(".")
    lab.run(user, *shlex.split(advised.replace("%N", f"%{values.get('limit')}")))


def explained(watcher, job, user="root"):
    lab = watcher.lab
    # Other accounts may not be able to run this Python, which libtorque's worker needs.
    site = Site(replace(watcher.site.config, reader="commands"), watcher.site.rules)
    assessment = Watchdog(site, lab.runner(user), lab.clock, f"{user}@head").explain(job)
    assert assessment.snapshot.find(job), assessment.unknown
    log = story.lines_about(job, Path(lab.torque_home, "server_logs"))
    told = explanation.explain(assessment, assessment.snapshot.find(job), [], log)
    print(text := "\n".join(explanation.as_text(told)))
    return text


def capture(watcher, name, *jobs):
    if folder := os.environ.get("TORQUEWATCH_CAPTURES_TO"):
        recorder = RecordingRunner(watcher.lab.runner("root"))
        assessment = Watchdog(watcher.site, recorder, watcher.lab.clock, "root@head").report(jobs)
        recorder.save(Path(folder, name), assessment.snapshot)


def runs(lab, job):
    lab.wait_until(lambda: retried(lab, job) and lab.job(job).state == "R", limit=600)


def with_maui_config(lab, lines):
    lab.shell("head", f'echo {shlex.quote(lines)} >> "$(dirname $(command -v maui))/../maui.cfg"')
    lab.stop_scheduler()
    lab.start_scheduler()


def test_limits_of_the_scheduler(maui, shipped):
    with_maui_config(maui, "USERCFG[DEFAULT] MAXPROC=4")
    too_wide = maui.submit("alice", "-l nodes=2:ppn=4")
    maui.start("bob", "-l nodes=1:ppn=3")
    blocked = maui.submit("bob", "-l nodes=1:ppn=2")
    watcher = shipped(maui, allow=[])
    assert "needs 8 of MAXPROC" in found(watcher, too_wide, "over-hard-limit").summary
    maui.clock.sleep(150)
    assert "may have 4 cores running and has 3; this job needs 2" in explained(
        watcher, blocked, "bob"
    )
    assert watcher.verdict(blocked) is None
    capture(watcher, "over-maui-hard-limit", blocked)
    maui.must("alice", f"qalter -l nodes=1:ppn=4 {too_wide}")
    maui.clock.sleep(150)
    assert maui.job(too_wide).state == "Q", "Maui does not notice, so the advice is to submit again"
    runs(maui, maui.submit("alice", "-l nodes=1:ppn=4"))


def test_a_reservation_without_an_end(maui, shipped):
    maui.must("root", "setres -n maint ALL")
    job, watcher = maui.submit("alice"), shipped(maui, allow=[])
    finding = found(watcher, job, "endless-reservation")
    watcher.watch(2000)
    assert watcher.verdict("cluster") is None
    capture(watcher, "reservation-left-behind", job)
    run_advice(maui, finding.advice, "releaseres")
    runs(maui, job)


def test_planned_maintenance_is_no_stall_and_a_shorter_job_slips_in(maui, shipped):
    maui.must("root", "setres -n maint -s +4:00:00 -d 4:00:00 ALL")
    job, watcher = maui.submit("alice", "-l walltime=9:00:00"), shipped(maui, allow=[])
    watcher.watch(2000)
    assert not watcher.last.assessment.decisions
    assert "expects it to start at" in explained(watcher, job, "alice")
    capture(watcher, "planned-maintenance", job)
    run_advice(maui, explained(watcher, job), "qalter -l walltime", "alice")
    runs(maui, job)


def test_a_dead_scheduler_is_in_the_capture(maui, shipped):
    maui.submit("alice", "-h")
    watcher = shipped(maui, allow=[])
    maui.stop_scheduler()
    assert "does not answer" in found(watcher, "cluster", "scheduler-stalled").summary
    capture(watcher, "capture-loses-dead-maui")


def test_a_hold_on_a_whole_array_in_the_scheduler(maui, shipped):
    maui.must("root", "setres -n wait ALL")
    parent, member = submit_array(maui, "-t 1-3")
    bystander = maui.submit("bob")
    maui.clock.sleep(30)
    maui.must("root", r"sethold -b '^1\[[0-9]\]$'")
    maui.batch_hold(bystander)
    maui.must("root", "releaseres wait.0")
    watcher = shipped(maui, allow=[])
    run_advice(maui, found(watcher, parent, "unexplained-hold").advice, "releasehold")
    runs(maui, member(3))
    assert maui.job(bystander).state == "Q"


def test_a_stopped_queue(real, shipped):
    real.must("root", "qstop batch")
    job = real.submit("alice")
    watcher = shipped(real, allow=[])
    run_advice(real, found(watcher, job, "queue-stopped").advice, "qstart")
    assert real.must("root", "qstat -Q -f").count("started = True") == 1


def test_a_deadlock_in_routing(real, shipped):
    for command in (
        "create queue feed queue_type=route,route_destinations=batch",
        "set queue feed enabled=true",
        "set queue batch max_user_queuable=1",
    ):
        real.must("root", f"qmgr -c '{command}'")
    first = real.submit("alice", "-q feed")
    real.submit("alice", f"-q batch -W depend=afterok:{first}")
    real.must("root", "qstart feed")
    found(shipped(real, allow=[]), first, "cannot-be-routed")
    real.must("root", "qmgr -c 'set queue batch max_user_queuable=2'")
    real.wait_until(lambda: real.job(first).queue == "batch")


def test_a_job_that_its_node_has_lost(real, shipped):
    job = real.start("alice", "-l nodes=node01")
    real.wait_until(lambda: real.job(job).substate == 42)
    real.shell("node01", f"rm -r {real.home_inside}/mom_priv/jobs/*")
    real.crash("node01")
    real.boot("node01")
    watcher = shipped(real, allow=[])
    watcher.until(lambda: watcher.verdict(job) or not real.job(job), limit=1500)
    if real.job(job):  # an older server finds out by itself
        run_advice(real, found(watcher, job, "lost-by-node").advice, "qdel -p")
    assert real.job(job) is None


def test_a_qdel_that_ends_nothing(real, shipped):
    real.must("root", "qmgr -c 'set queue batch kill_delay = 9000'")
    job = real.start(
        "alice", "-l nodes=node01", "trap '' TERM; kill -STOP $PPID; while :; do sleep 9; done"
    )
    real.wait_until(lambda: real.job(job).substate == 42)
    real.clock.sleep(20)
    real.must("alice", f"qdel -W 9000 {job}")
    watcher = shipped(real, allow=[])
    watcher.until(lambda: watcher.verdict(job), limit=1800)
    assert watcher.verdict(job)[0] in ("delete-has-no-effect", "stuck-exiting")


def test_slots_that_are_never_freed(unscheduled, shipped):
    lab = unscheduled
    parent, member = submit_array(lab, "-t 1-5%2")
    for index in (1, 2):
        runs(lab, member(index))
    for index in (1, 2):
        lab.must(
            "root", f"qdel -p '{member(index)}'" if lab.old else f"qsig -s 0 '{member(index)}'"
        )
    if not lab.old:
        lab.crash("node01")
        lab.wait_until(lambda: lab.nodes()["node01"].down)
        for index in (1, 2):
            lab.must("root", f"qrerun -f '{member(index)}'")
        lab.boot("node01")
    advice = found(shipped(lab, allow=[]), parent, "array-stalled").advice
    run_advice(lab, advice, "qalter -t", limit=4)
    if lab.job(member(3)).state == "H":
        run_advice(lab, advice, "qalter -h n")
    runs(lab, member(3))


def test_cores_that_a_failed_start_has_left_taken(unscheduled, shipped):
    lab = unscheduled
    if not lab.old:
        pytest.skip("only 2.5 is known to leave them")
    _, member = submit_array(lab, "-t 1-3%1")
    runs(lab, member(1))
    lab.must("root", f"qalter -h n '{member(2)}'")
    lab.dispatch(member(2), "node02")
    run_advice(
        lab, found(shipped(lab, allow=[]), member(2), "idle-job-holds-cores").advice, "qterm"
    )
    lab.clock.sleep(30)
    lab.start_server()
    assert (lab.nodes()["node02"].jobs, lab.job(member(1)).state) == ({}, "R")


def test_pbs_sched_that_was_not_woken(unscheduled, shipped):
    lab = unscheduled
    lab.must("root", "qmgr -c 'set server scheduler_iteration = 99999'")
    lab.control("start", "pbs_sched")
    lab.must("root", "pbsnodes -o node01 node02 node03")
    job = lab.submit("alice")
    lab.wait_until(lambda: lab.job(job).comment)
    lab.clock.sleep(900)
    lab.must("root", "pbsnodes -c node01 node02 node03")
    watcher = shipped(lab, allow=[])
    watcher.until(lambda: watcher.verdict("cluster") or lab.job(job).state == "R")
    if lab.job(job).state == "Q":
        run_advice(lab, found(watcher, "cluster", "scheduler-stalled").advice, "qmgr")
    lab.wait_until(lambda: lab.job(job).state == "R")


@pytest.mark.parametrize(
    ("options", "script", "words"),
    [
        ("-l walltime=30", "sleep 999", "walltime"),
        ("", "kill -SEGV $$", "SIGSEGV"),
        ("", "no-such-command", "not found"),
        ("-o /no/such/folder/out", "echo out", "undelivered"),
    ],
)
def test_how_a_job_ended(real, shipped, options, script, words):
    real.must("root", "qmgr -c 'set server keep_completed = 3000'")
    job = real.start("alice", options, script)
    real.wait_until(lambda: real.job(job).state == "C", limit=600)
    assert words in explained(shipped(real, allow=[]), job, "alice")
