"""Every job is judged, whatever the reader and the size, and reading less changes no finding."""

import dataclasses
import marshal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import helpers
from tests.helpers import failed_stage_in, report_from
from tests.lab.simulated import SimulatedLab
from torquewatch.cluster.job_table import JobTable
from torquewatch.diagnosis import matching
from torquewatch.journal.state import State
from torquewatch.outputs.last_poll import one_line
from torquewatch.plan.assess import assess
from torquewatch.reading.capture import RecordingRunner
from torquewatch.reading.saved import read_saved
from torquewatch.reading.tracker import ReadLimits
from torquewatch.scheduler.maui import CHECKJOBS_PER_POLL
from torquewatch.settings.config import Config
from torquewatch.site import Site, load_rules
from torquewatch.system.process import Result
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.library import WORKER
from torquewatch.watchdog import Watchdog

RULES = load_rules(None)
LARGE = ReadLimits(small_queue=0)
SUBMISSIONS = [
    "", "-h", "-a 203701010000", "-W stagein=a@head:/none", "-l mem=900gb -h", "-l nodes=48",
    "-l nodes=node01", "-t 1-3", "-t 1-2 -l nodes=48", "-l nodes=node02,walltime=00:01:00",
]  # fmt: skip
COMMANDS = [
    "qhold", "qrls", "qdel", "qdel -p", "qrerun -f", "qalter -l nodes=99",
    "qalter -W comment=Insufficient funds",
]  # fmt: skip
readers = pytest.mark.parametrize("reader", ["libtorque", "commands"])

events = st.lists(
    st.tuples(st.just("submit"), st.sampled_from(SUBMISSIONS), st.just(0))
    | st.tuples(st.just("command"), st.sampled_from(COMMANDS), st.integers(0, 50))
    | st.tuples(st.just("depend"), st.sampled_from(["afterok", "afternotok"]), st.integers(0, 50))
    | st.tuples(
        st.sampled_from(["crash", "boot"]), st.sampled_from(["node01", "node03"]), st.just(0)
    )
    | st.tuples(st.just("wait"), st.just(""), st.sampled_from([10, 100, 800])),
    min_size=10,
    max_size=40,
)


def watchdog(lab, reader="libtorque", limits=None, runner=None):
    site = Site(Config(reader=reader), RULES)
    return Watchdog(site, runner or lab.runner("root"), lab.clock, "root@head", limits)


def poll(daemon):
    """Without a journal."""
    assessment = daemon.assess(daemon.state, at_once=False)
    daemon.state = assessment.state
    return assessment


def found(assessment):
    return {decision.finding.key for decision in assessment.decisions}


def happen(lab, kind, text, number):
    jobs = list(lab.server.jobs)
    plain = [job_id for job_id in jobs if "[" not in job_id]
    if kind == "submit":
        lab.submit("alice", text)
    elif kind == "command" and plain:
        lab.run("root", *text.split(" ", 2), plain[number % len(plain)])
    elif kind == "depend" and jobs:
        lab.run("alice", "qsub", "-W", f"depend={text}:{jobs[number % len(jobs)]}", stdin="true")
    elif kind in ("crash", "boot"):
        getattr(lab, kind)(text)
    lab.clock.sleep(number if kind == "wait" else 5)


def with_every_job_tested(assessment):
    """The same read, judged with no index."""
    snapshot = dataclasses.replace(assessment.snapshot, jobs=JobTable(assessment.snapshot.jobs))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_possible_matches", lambda _, view: view.read.jobs.values())
        return assess(RULES, Config(), snapshot, assessment.state)


@readers
@settings(max_examples=40)
@given(events, st.sampled_from(["6.1.3", "2.5.13"]))
def test_an_incremental_read_finds_what_a_full_one_does(reader, events, version):
    lab = SimulatedLab(version)
    lab.ignore_walltime("node02")
    daemon = watchdog(lab, reader, LARGE)
    for event in events:
        happen(lab, *event)
        incremental = poll(daemon)
        assert found(incremental) == found(with_every_job_tested(incremental))
        if reader == "libtorque":
            assert found(incremental) == found(watchdog(lab, "commands").assess(daemon.state))
    for _ in range(LARGE.refresh_every):
        incremental = poll(daemon)
    assert found(incremental) == found(watchdog(lab, "commands").assess(daemon.state))


@pytest.fixture
def crowded():
    lab = SimulatedLab(scheduler="none")
    for number in range(2100):
        lab.submit("bob", f"-W depend=afterok:{number}.head" * (number % 10 >= 7))
    return lab


@pytest.fixture
def qstat_cannot_list(monkeypatch):
    monkeypatch.setattr(CommandReader, "most_listed", 1000)


def plant(lab):
    """Faults that nothing but their own record shows."""
    featured, refused = lab.submit("bob", "-l nodes=1:gpu"), lab.submit("bob")
    lab.must("root", f"qalter -W 'comment=Insufficient funds' {refused}")
    waiting = lab.submit("bob", f"-W depend=afterok:{(lost := lab.submit('bob'))}")
    del lab.server.jobs[lost]
    return {featured, refused, waiting, failed_stage_in(lab)}


def subjects(assessment):
    return {decision.finding.subject for decision in assessment.decisions}


@readers
def test_a_report_judges_every_job_and_a_capture_keeps_them(crowded, reader, tmp_path):
    expected = {*plant(crowded), crowded.submit("bob", "-t 1-50 -l nodes=48")}
    crowded.cluster.lose_members(orphan := crowded.submit("bob", "-t 1-2"))
    recorder = RecordingRunner(crowded.runner("root"))
    assessment = watchdog(crowded, reader, runner=recorder).assess(State())
    assert subjects(assessment) == {*expected, orphan}
    recorder.save(tmp_path, assessment.snapshot)
    assert read_saved(tmp_path).jobs == assessment.snapshot.jobs
    assert {f["subject"] for f in report_from(tmp_path)["findings"]} == {*expected, orphan}


def test_a_report_through_commands_reads_by_id_what_it_cannot_list(crowded, qstat_cannot_list):
    expected = plant(crowded)
    assessment = watchdog(crowded, "commands").assess(State())
    assert (subjects(assessment), assessment.exit_status) == (expected, 1)


def test_a_daemon_that_is_catching_up_never_says_that_nothing_is_stuck(crowded, qstat_cannot_list):
    daemon = watchdog(crowded, "commands", ReadLimits(catch_up=800))
    for _ in range(2):
        assessment = poll(daemon)
        assert "nothing stuck" not in one_line(assessment) and assessment.exit_status == 3
    assert one_line(poll(daemon)).startswith("2,100 jobs, 3 nodes: nothing stuck")


def test_parents_that_the_commands_cannot_list_are_unknown(crowded, qstat_cannot_list, watch):
    crowded.cluster.lose_members(orphan := crowded.submit("bob", "-t 1-2"))
    crowded.submit("bob", f"-W depend=afterokarray:{orphan}")
    crowded.submit("bob", "-t 1-2%1 -W stagein=a@head:/none")
    crowded.run("root", "qrun", "-H", "node01", member := "2103[1].head")
    (watcher := watch(crowded)).watch(400)
    assert (subjects(watcher.last.assessment), watcher.changes) == ({member}, [])
    assert watcher.last.assessment.exit_status == 3


def test_a_change_that_moves_mtime_shows_in_the_next_poll_and_little_is_read(crowded, watch):
    watcher, records = watch(crowded, reader="libtorque", allow=[]), []

    def counting(argv, run):
        result = run()
        records.extend(marshal.loads(result.stdout)["jobs"] if WORKER in argv else ())
        return result

    crowded.clock.sleep(60)
    watcher.watch(60)
    watcher.intercept = counting
    crowded.must("bob", "qalter -l nodes=99 1001.head")
    assert subjects(watcher.poll().assessment) == {"1001.head"}
    assert len(records) == 1


@pytest.mark.parametrize("reader", ["libtorque", "commands", "commands, by id"])
def test_any_other_change_shows_within_thirty_polls(crowded, reader, request):
    if reader == "commands, by id":
        request.getfixturevalue("qstat_cannot_list")
    daemon = watchdog(crowded, reader.partition(",")[0])
    crowded.clock.sleep(60)
    poll(daemon)
    crowded.server.jobs["1001.head"].comment = "Insufficient funds"
    assert any(poll(daemon).decisions for _ in range(30))


def test_a_change_is_seen_after_the_clock_has_stepped_back(crowded):
    daemon = watchdog(crowded)
    crowded.clock.sleep(600)
    poll(daemon)
    crowded.server.wall_offset -= 100
    crowded.must("bob", "qalter -l nodes=99 1001.head")
    crowded.clock.sleep(200)
    assert subjects(poll(daemon)) == {"1001.head"}


@readers
def test_no_repair_rests_on_a_cached_record(sim, watch, reader):
    job, watcher = failed_stage_in(sim), watch(sim, reader=reader, limits=LARGE)
    watcher.before_repair = lambda: sim.run("alice", "qalter", "-a", "203701010000", job)
    watcher.watch(600)
    assert watcher.happened("skipped", job)
    assert watcher.changes == []


@readers
def test_an_orphan_among_thousands_of_held_jobs_is_removed(crowded, watch, reader):
    orphan = helpers.orphan(crowded, watch, "-t 1-2")
    watch(crowded, rules={"orphaned-array": 'after = "2m"'}, reader=reader).watch(240)
    assert orphan not in crowded.server.jobs


@readers
def test_a_dependant_that_no_poll_has_seen_still_protects_an_array(sim, watch, reader):
    orphan, held = helpers.orphan(sim, watch), sim.submit("bob", "-h")
    watcher = watch(sim, rules={"orphaned-array": 'after = "2m"'}, reader=reader, limits=LARGE)
    watcher.watch(60)
    sim.server.jobs[held].after = [("afterokarray", orphan)]
    watcher.watch(120)
    assert "depends on it" in watcher.happened("skipped", orphan)[0].text
    assert watcher.changes == []


def test_a_repair_that_keeps_being_called_off_goes_to_a_person(sim, watch):
    job, watcher = failed_stage_in(sim), watch(sim)
    watcher.intercept = lambda argv, run: Result(argv, 1) if argv[-1] == job else run()
    watcher.watch(900)
    assert len(watcher.happened("skipped", job)) == 3
    assert watcher.decision(job).needs_a_person
    watcher.intercept = lambda argv, run: run()
    sim.clock.sleep(3600)
    watcher.watch(400)
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]


def test_one_unreadable_job_holds_up_no_other_repair(sim, watch):
    unreadable, other = failed_stage_in(sim), failed_stage_in(sim)
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: Result(argv, 1) if argv[-1] == unreadable else run()
    watcher.watch(360)
    assert watcher.changes_to(other) == ["qhold -h o", "comment"]


@readers
def test_a_new_array_without_members_is_not_taken_for_gone(sim, watch, reader):
    watcher = watch(sim, reader=reader, limits=LARGE)
    watcher.poll()
    sim.server.queues["feed"] = {"queue_type": "Route", "started": "True"}
    routed = sim.submit("bob", "-q feed -t 1-2")
    sim.submit("bob", f"-W depend=afterokarray:{routed}")
    watcher.watch(720)
    assert [event for event in watcher.events if event.kind == "found"] == []


@readers
@pytest.mark.parametrize("moment", range(8))
def test_a_job_that_ends_in_the_middle_of_a_poll_is_no_fault(watch, reader, moment):
    lab = SimulatedLab(scheduler="none")
    job = lab.start("bob")
    lab.submit("bob", f"-W depend=afterok:{job}")
    watcher = watch(lab, reader=reader)

    def ending_it(argv, run):
        if len(watcher.commands) == moment + 1:
            lab.server.finish(lab.server.jobs[job], 0)
            lab.server.remove(lab.server.jobs[job])
            lab.start("bob")
        return run()

    watcher.intercept = ending_it
    assert not watcher.poll().assessment.decisions


@pytest.mark.parametrize("thorough", [False, True])
def test_calls_to_the_scheduler_are_bounded_unless_thorough(sim, watch, thorough):
    for _ in range(300):
        sim.submit("bob", "-l nodes=48")
    sim.clock.sleep(10)
    watcher = watch(sim, allow=[], limits=ReadLimits(every_blocked_job=thorough))
    unknown = " ".join(watcher.poll().assessment.unknown)
    asked = sum(argv[0] == "checkjob" for argv in watcher.commands)
    assert (asked, "260 jobs" in unknown) == (
        (300, False) if thorough else (CHECKJOBS_PER_POLL, True)
    )


def test_huge_environments_blind_nobody(sim, watch):
    jobs = [sim.submit("bob", "-h") for _ in range(9)] + [failed_stage_in(sim)]
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: (
        Result(argv, cut="too-large")
        if argv[:2] == ["qstat", "-x"] and ("-t" in argv or len(argv) > 4)
        else run()
    )
    assert sorted(watcher.poll().assessment.snapshot.jobs) == sorted(jobs)
