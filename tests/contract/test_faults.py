"""Each fault that a daemon left alone must survive."""

import os
import sqlite3
import time
from dataclasses import replace
from itertools import count

import pytest

from tests.helpers import failed_stage_in
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Killed, Watcher, is_change
from torquewatch.errors import JournalError
from torquewatch.process import Result

HOUR = 3600


def on_dead_node(lab, options="-l nodes=node01"):
    job = lab.start("alice", options, "sleep 3500")
    lab.crash(lab.job(job).nodes[0])
    return job


def orphan(lab):
    parent = lab.submit("alice", "-t 1-2 -a 203701010000")
    lab.cluster.lose_members(parent)
    return parent


def batch_held(lab):
    lab.cluster.scheduler.defer_time = 150
    lab.crash("node03")
    return lab.submit("alice", "-l nodes=node03")


def first(watcher, command, behave):
    """Lets `behave` answer the first command that starts with these words."""

    def intercept(argv, run):
        if " ".join(argv).startswith(command):
            watcher.intercept = lambda argv, run: run()
            return behave(argv, run)
        return run()

    watcher.intercept = intercept


FAILURES = {
    "gone": lambda argv, run: Result(argv, 111, stderr=b"cannot connect to server"),
    "hung": lambda argv, run: Result(argv, cut="timeout"),
    "half": lambda argv, run: replace(
        result := run(), stdout=result.stdout[: len(result.stdout) // 2]
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize(
    "command", ["qstat -B", "qselect", "qstat -x", "pbsnodes", "qstat -Q", "showq"]
)
def test_a_failed_read_clears_nothing_and_is_said(sim, watch, command, failure):
    jobs = [
        failed_stage_in(sim),
        on_dead_node(sim),
        batch_held(sim),
        orphan(sim),
        sim.submit("bob", "-h"),
    ]
    watcher = watch(sim, allow=[])
    watcher.watch(120)
    assert all(map(watcher.decision, jobs[:4]))
    watcher.intercept = lambda argv, run: (
        FAILURES[failure](argv, run) if " ".join(argv).startswith(command) else run()
    )
    poll = watcher.poll()
    assert poll.assessment.snapshot.failed
    assert poll.assessment.unknown
    assert [event for event in poll.events if event.kind == "cleared"] == []


def test_an_outage_does_not_count_as_time_stuck(sim, watch):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.poll()
    watcher.intercept = FAILURES["gone"]
    watcher.watch(600)
    watcher.intercept = lambda argv, run: run()
    watcher.watch(240)
    assert watcher.changes == []
    watcher.watch(60)
    assert watcher.changes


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


@pytest.mark.parametrize("failure", ["gone", "hung"])
def test_the_server_goes_between_a_hold_and_its_comment(sim, watch, failure):
    job = failed_stage_in(sim)
    watcher = watch(sim)

    def then_fail(argv, run):
        watcher.intercept = FAILURES[failure]
        return run()

    first(watcher, "qhold", then_fail)
    watcher.watch(600)
    assert (sim.job(job).holds, sim.job(job).comment) == ("o", "")
    watcher.intercept = lambda argv, run: run()
    watcher.watch(HOUR)
    assert watcher.changes_to(job)[:4] == ["qhold -h o", "comment", "comment", "qrls -h o"]


def test_after_a_server_restart_a_hold_is_told_and_not_lifted(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.start_server()
    watcher.watch(HOUR)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert f"qrls -h o {job}" in watcher.decision(job).reason
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]


def test_the_scheduler_goes_during_a_release(watch):
    lab = SimulatedLab(scheduler="moab")
    job = batch_held(lab)
    watcher = watch(lab)
    first(watcher, "mjobctl -u", lambda argv, run: (run(), lab.stop_scheduler())[0])
    watcher.watch(600)
    lab.boot("node03")
    watcher.watch(900)
    lab.start_scheduler()
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job) == ["mjobctl -u batch"]


def test_a_command_that_times_out_and_works_is_not_run_again(sim, watch):
    job = on_dead_node(sim, "")
    watcher = watch(sim)
    first(watcher, "qrerun", lambda argv, run: (run(), Result(argv, cut="timeout"))[1])
    watcher.watch(HOUR // 2)
    assert watcher.changes_to(job) == ["qrerun -f"]
    assert watcher.happened("repaired", job)


def test_a_command_that_exits_0_and_does_nothing_is_no_repair(sim, watch):
    job = on_dead_node(sim)
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: (
        (watcher.commands.append(argv), Result(argv))[1] if is_change(argv) else run()
    )
    watcher.watch(3 * HOUR)
    assert watcher.changes_to(job) == ["qrerun -f"] * 3
    assert not watcher.happened("repaired", job)
    assert "attempts are used up" in watcher.decision(job).reason


def test_a_refused_qdel_does_not_lead_to_a_purge(sim, watch):
    parent = orphan(sim)
    watcher = watch(sim)
    first(watcher, "qdel", FAILURES["gone"])
    watcher.watch(2 * HOUR)
    assert watcher.changes == [["qdel", parent]]
    assert sim.job(parent) is None


def test_a_hold_whose_comment_fails_is_undone(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    first(watcher, "qalter", FAILURES["gone"])
    watcher.watch(420)
    assert watcher.changes_to(job)[:2] == ["qhold -h o", "qrls -h o"]


def test_a_rule_stops_after_five_failures(sim, watch):
    jobs = [failed_stage_in(sim) for _ in range(8)]
    watcher, tried = watch(sim), []
    watcher.intercept = lambda argv, run: (
        (tried.append(argv), Result(argv))[1] if is_change(argv) else run()
    )
    watcher.watch(900)
    assert len(tried) == 5
    assert all("resume --rule stage-in-failed" in watcher.decision(job).reason for job in jobs)


def test_a_full_disk_stops_repairs_and_not_watching(sim, watch):
    watcher = watch(sim)
    watcher.poll()
    journal = watcher.watchdog.journal
    connect = journal._connect

    def on_a_full_disk():
        database = connect()
        database.execute("PRAGMA max_page_count = 1")
        return database

    journal._connect = on_a_full_disk
    jobs = [failed_stage_in(sim) for _ in range(60)]
    watcher.watch(300)
    assert "full" in watcher.last.journal_fault
    assert watcher.verdict(jobs[0])
    assert watcher.changes == []
    journal.close()
    journal._connect = connect
    watcher.poll()
    assert watcher.changes


@pytest.mark.parametrize("damage", ["read-only", "corrupt", "later format"])
def test_a_journal_that_cannot_be_used_means_no_repair(sim, watch, damage):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.poll()
    journal = watcher.watchdog.journal
    journal.close()
    if damage == "read-only":
        journal._writable = False  # file modes do not stop root
    elif damage == "corrupt":
        journal.path.write_bytes(b"damaged" * 1000)
    else:
        sqlite3.connect(journal.path).execute("PRAGMA user_version = 99").connection.close()
    before = journal.path.read_bytes()
    watcher.watch(900)
    assert watcher.last.journal_fault
    assert watcher.verdict(job) == ("stage-in-failed", "repair")
    assert watcher.changes == []
    assert journal.path.read_bytes() == before
    with pytest.raises(JournalError):
        watcher.watchdog.repair(watcher.last.assessment, [(watcher.decision(job), False)])


def test_a_hold_stays_in_sight_after_the_journal_is_lost(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    watcher.watchdog.journal.path.unlink()
    watcher.watch(HOUR)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert sim.job(job).holds == "o"


def test_repair_beside_a_daemon_does_nothing_twice(sim, watch):
    job = failed_stage_in(sim)
    sim.clock.sleep(400)
    daemon, person = watch(sim), watch(sim)
    shown = person.watchdog.prepare()
    daemon.poll()
    events = person.watchdog.repair(shown, [(shown.decisions[0], False)])
    assert daemon.changes_to(job) == ["qhold -h o", "comment"]
    assert (person.changes, [event.kind for event in events]) == ([], ["skipped"])


@pytest.mark.parametrize("step", [86400, -86400])
def test_a_clock_step_ages_nothing_and_delays_little(sim, watch, step):
    job = on_dead_node(sim, "")
    watcher = watch(sim, confirm_off=None, trust_down_after="20m")
    watcher.watch(120)
    sim.server.wall_offset += step
    watcher.watch(1020)
    assert watcher.changes == []
    watcher.watch(300)
    assert watcher.changes_to(job) == ["qrerun -f"]


def test_a_failure_while_the_clock_was_ahead_is_counted_afresh(sim, watch):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(240)
    sim.server.wall_offset += 86400  # TORQUE tries again at once, and it fails again
    sim.clock.sleep(30)
    sim.server.wall_offset -= 86400
    watcher.watch(240)
    assert watcher.changes == []
    watcher.watch(120)
    assert watcher.changes


def test_a_clock_step_refills_no_budget_and_ends_no_pause(sim, watch):
    jobs = [sim.start("alice", "-l nodes=node01", "sleep 3500") for _ in range(3)]
    watcher = watch(sim, budgets={"requeue": 1})
    sim.crash("node01")
    watcher.watch(900)
    watcher.control("user", "bob")
    sim.server.wall_offset += 86400
    watcher.watch(1500)
    assert sum(watcher.changes_to(job) == ["qrerun -f"] for job in jobs) == 1
    assert watcher.watchdog.memory.controls["user bob"].until > watcher.last.assessment.scene.steady


@pytest.mark.parametrize("change", [1_806_195_600, 1_824_944_400])
def test_daylight_saving_time_changes_nothing(watch, change, request):
    request.addfinalizer(lambda: (os.environ.update(TZ="UTC"), time.tzset()))
    os.environ["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    time.tzset()
    assert time.localtime(change - 1).tm_isdst != time.localtime(change).tm_isdst
    lab = SimulatedLab()
    lab.server.wall_offset += change - 120 - lab.server.now
    job = failed_stage_in(lab)
    watcher = watch(lab, rules={"stage-in-failed": 'retry_after = "5m"'})
    watcher.watch(240)
    assert watcher.changes == []
    lab.create_file("/data/in.dat")
    watcher.watch(480)
    assert lab.job(job).state == "R"


@pytest.mark.parametrize("proof", [{}, {"confirm_off": None, "trust_down_after": "15m"}])
def test_half_the_nodes_going_down_stops_requeues(watch, proof):
    lab = SimulatedLab(nodes=8)
    jobs = [lab.start("alice", f"-l nodes=node0{n}", "sleep 3500") for n in range(1, 5)]
    watcher = watch(lab, **proof)
    for number in range(1, 5):
        lab.crash(f"node0{number}")
    watcher.watch(2 * HOUR)
    assert watcher.changes == []
    assert all("4 nodes fell silent together" in watcher.decision(job).reason for job in jobs)


def test_nodes_that_are_long_down_do_not_count_as_many(watch):
    lab = SimulatedLab(nodes=8)
    for number in range(2, 6):
        lab.crash(f"node0{number}")
    lab.clock.sleep(HOUR)
    job = on_dead_node(lab)
    watcher = watch(lab)
    watcher.watch(720)
    assert watcher.changes_to(job) == ["qrerun -f"]


def test_a_flapping_node_never_counts_as_dead(sim, watch):
    sim.start("alice", "-l nodes=node01", "sleep 3500")
    watcher = watch(sim, confirm_off=None, trust_down_after="10m")
    for _ in range(6):
        sim.unplug("node01")
        watcher.watch(480)
        sim.plug("node01")
        sim.clock.sleep(10)  # back between two polls only
    assert watcher.changes == []


def test_confirm_off_is_not_run_on_a_drained_node(sim, watch):
    job = on_dead_node(sim)
    sim.must("root", "pbsnodes -o node01")
    watcher = watch(sim)
    watcher.watch(900)
    assert watcher.verdict(job) == ("job-on-dead-node", "tell")
    assert not [argv for argv in watcher.commands if "confirm-off" in argv[0] or is_change(argv)]


def test_a_node_that_returns_during_confirm_off_keeps_its_job(sim, watch):
    sim.start("alice", "-l nodes=node01", "sleep 3500")
    sim.unplug("node01")
    watcher = watch(sim)
    first(
        watcher,
        "/simulated",
        lambda argv, run: (sim.plug("node01"), sim.clock.sleep(10), Result(argv))[2],
    )
    watcher.watch(900)
    assert watcher.happened("proof", "1.head")
    assert watcher.changes == []


def test_a_second_node_that_is_cut_off_but_not_yet_down_stops_a_requeue(sim, watch):
    sim.server.node_check_rate = 600
    job = on_dead_node(sim, "-l nodes=node01+node02")
    watcher = watch(sim)
    watcher.watch(300)
    sim.unplug("node02")
    watcher.watch(1500)
    assert watcher.verdict(job) == ("job-on-dead-node", "tell")
    assert watcher.changes == []


def test_a_job_with_dependants_is_never_removed(sim, watch):
    once_only, parent = on_dead_node(sim, "-r n -l nodes=node01"), orphan(sim)
    member = sim.submit("alice", "-r n -t 1 -l nodes=node02").replace("[]", "[1]")
    sim.clock.sleep(10)
    sim.crash("node02")
    for depend in (f"afterok:{once_only}", f"afterokarray:{parent}", "afterokarray:3[].head"):
        sim.submit("bob", f"-W depend={depend}")
    watcher = watch(sim)
    watcher.watch(2 * HOUR)
    assert watcher.changes == []
    assert all(
        "depends on it" in watcher.decision(job).reason for job in (once_only, parent, member)
    )


@pytest.mark.parametrize(
    "change", ["qdel", "qhold -h o", "qalter -a 202001010000", "qalter -N renamed"]
)
def test_a_person_changes_the_job_between_poll_and_action(sim, watch, change):
    job = failed_stage_in(sim)
    sim.clock.sleep(400)
    watcher = watch(sim)
    watcher.before_repair = lambda: sim.must("root", f"{change} {job}")
    watcher.poll()
    assert watcher.happened("skipped", job)
    assert watcher.changes == []


def test_a_job_that_restarts_between_poll_and_action_is_not_requeued(sim, watch):
    job = on_dead_node(sim, "")
    sim.clock.sleep(700)
    watcher = watch(sim)
    watcher.before_repair = lambda: ((sim.must("root", f"qrerun -f {job}"), sim.clock.sleep(10)))
    watcher.poll()
    assert (watcher.changes, sim.job(job).start_count) == ([], 2)


def test_it_backs_off_when_a_person_lifts_its_hold(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.must("root", f"qrls -h o {job}")
    watcher.watch(2 * HOUR)
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]


def test_an_id_used_again_inherits_nothing(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    comment = sim.job(job).comment
    sim.server.jobs.clear()
    sim.server.next_number = 1
    assert sim.submit("bob") == job
    sim.must("root", f"qhold -h o {job}")
    sim.must("root", f"qalter -W 'comment={comment}' {job}")
    watcher.watch(2 * HOUR)
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]
    assert sim.job(job).holds == "o"


@pytest.mark.parametrize(
    ("regex", "options", "released"),
    [("FALSE", "", True), ("TRUE", "", False), ("FALSE", "-t 1", False)],
)
def test_an_id_that_moab_might_read_as_a_pattern(watch, regex, options, released):
    lab = SimulatedLab(scheduler="moab")
    lab.cluster.scheduler.settings["USEJOBREGEX"] = regex
    lab.crash("node03")
    job = lab.submit("alice", f"{options} -l nodes=node03").replace("[]", "[1]")
    lab.server.next_number = 11
    bystander = lab.submit("bob", "-h")
    lab.batch_hold(bystander)
    watcher = watch(lab)
    watcher.watch(600)
    lab.boot("node03")
    watcher.watch(900)
    assert bool(watcher.changes_to(job)) == released
    assert lab.cluster.scheduler.standing(lab.server.jobs[bystander]).batch


def test_an_old_moab_message_does_not_explain_a_persons_new_hold(watch):
    lab = SimulatedLab(scheduler="moab")
    lab.start("bob", "-l nodes=node01:ppn=4+node02:ppn=4")
    lab.crash("node03")
    job = lab.submit("alice", "-l nodes=1:ppn=4")
    watcher = watch(lab)
    watcher.watch(240)
    lab.batch_hold(job)
    watcher.watch(900)
    assert watcher.verdict(job) == ("rm-failure", "tell")
    assert watcher.changes == []


@pytest.mark.parametrize("scheduler", ["maui", "moab"])
def test_a_persons_hold_straight_after_its_release_is_not_lifted(watch, scheduler):
    lab = SimulatedLab(scheduler=scheduler)
    job = batch_held(lab)
    watcher = watch(lab)
    watcher.watch(600)
    lab.boot("node03")
    watcher.until(lambda: watcher.changes)
    lab.batch_hold(job)
    watcher.watch(HOUR)
    assert len(watcher.changes) == 1
    assert watcher.verdict(job) == ("rm-failure", "tell")


def test_an_owner_cannot_forge_mauis_reason_for_a_hold(sim, watch):
    sim.start("bob", "-l nodes=3:ppn=4")
    assert sim.run(
        "alice", "qsub", "-A", "x\nHolds:    Batch  (hold reason:  RMFailure)\n", stdin=""
    ).ok
    sim.batch_hold("2.head")
    watcher = watch(sim)
    watcher.watch(900)
    assert (watcher.verdict("2.head"), watcher.changes) == (None, [])


def test_too_few_rights_never_look_like_a_healthy_cluster(sim, watch):
    failed_stage_in(sim)
    for user in ("bob", "alice"):
        watcher = watch(sim, user=user)
        watcher.watch(600)
        assert watcher.last.assessment.exit_status == 3
        assert any("no operator's rights" in line for line in watcher.last.assessment.unknown)
        assert watcher.changes == []


def test_a_hold_starts_only_if_it_can_be_lifted(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim, allow=["hold", "comment"])
    watcher.watch(900)
    assert watcher.decision(job).not_allowed == ["release"]
    assert watcher.changes == []


def test_no_budget_and_no_disabled_rule_keeps_a_hold_in_place(sim, watch):
    job = failed_stage_in(sim)
    watch(sim).watch(600)
    watcher = watch(
        sim, rules={"stage-in-failed": "enabled = false"}, budgets={"release": 0, "comment": 0}
    )
    watcher.poll()
    assert sim.job(job).holds == ""


def test_a_flood_keeps_to_the_budget_and_starves_nobody(watch):
    lab = SimulatedLab(scheduler="none")

    def fail(user):
        job = lab.server.jobs[lab.submit(user, "-W stagein=in@head:/data/in")]
        lab.server.start(job, {"node01": 1})
        return job.id

    for _ in range(5000):
        fail("alice")
    lab.clock.sleep(310)
    watcher = watch(lab)
    watcher.poll()
    assert sum(argv[0] == "qhold" for argv in watcher.changes) == 1800
    late = fail("bob")
    lab.clock.sleep(310)
    watcher.restart()
    watcher.poll()
    assert watcher.changes_to(late) == ["qhold -h o", "comment"]
    assert sum(argv[0] == "qhold" for argv in watcher.changes) == 1801
