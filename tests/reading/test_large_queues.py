"""Reading only what is needed must not change what is found."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import helpers
from tests.helpers import failed_stage_in, report_from
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Watcher
from torquewatch.journal.state import State
from torquewatch.reading.cache import ReadLimits
from torquewatch.reading.capture import RecordingRunner
from torquewatch.scheduler.maui import CHECKJOBS_PER_POLL
from torquewatch.settings.config import Config
from torquewatch.site import Site, load_rules
from torquewatch.system.process import Result
from torquewatch.watchdog import Watchdog

SITE = Site(Config(reader="commands"), load_rules(None))
IN_PART = ReadLimits(whole_queue=0, routine=10, survey_every=3)
SUBMISSIONS = [
    "", "-h", "-a 203701010000", "-W stagein=a@head:/none", "-l mem=900gb -h", "-l nodes=48",
    "-l nodes=node01", "-t 1-3", "-t 1-2 -l nodes=48", "-l nodes=node02,walltime=00:01:00",
]  # fmt: skip
COMMANDS = [
    "qhold",
    "qrls",
    "qdel",
    "qrerun -f",
    "qalter -l nodes=99",
    "qalter -W 'comment=Insufficient funds'",
]

events = st.lists(
    st.tuples(st.just("submit"), st.sampled_from(SUBMISSIONS), st.just(0))
    | st.tuples(st.just("command"), st.sampled_from(COMMANDS), st.integers(0, 50))
    | st.tuples(
        st.sampled_from(["crash", "boot"]), st.sampled_from(["node01", "node03"]), st.just(0)
    )
    | st.tuples(st.just("wait"), st.just(""), st.sampled_from([10, 100, 800])),
    min_size=10,
    max_size=40,
)


def reader(lab, limits=None, runner=None):
    return Watchdog(SITE, runner or lab.runner("root"), lab.clock, "root@head", limits)


def poll(daemon):
    """Without a journal."""
    assessment = daemon.assess(daemon.state)
    daemon.state = assessment.state
    return assessment


def found(assessment):
    return {decision.finding.key for decision in assessment.decisions}


@settings(max_examples=60)
@given(events)
def test_an_incremental_read_finds_what_a_full_one_does(events):
    lab = SimulatedLab()
    lab.ignore_walltime("node02")
    daemon = reader(lab, IN_PART)
    edited_in_place = False
    for kind, text, number in events:
        jobs = [job_id for job_id in lab.server.jobs if "[" not in job_id]
        if kind == "submit":
            lab.submit("alice", text)
        elif kind == "command" and jobs:
            lab.run("root", *text.replace("'", "").split(" ", 2), jobs[number % len(jobs)])
            edited_in_place |= text.startswith(("qalter", "qrerun"))
        elif kind in ("crash", "boot"):
            getattr(lab, kind)(text)
        lab.clock.sleep(number if kind == "wait" else 1)
        incremental, full = found(poll(daemon)), found(reader(lab).assess(State()))
        # What moves a job to another state shows at once. Other edits wait for the sweep.
        repaired = ("stage-in-failed", "job-on-dead-node")
        if not edited_in_place:
            assert {k for k in incremental ^ full if k.startswith(repaired)} == set()
    for _ in range(len(lab.server.jobs)):
        incremental = found(poll(daemon))
    assert incremental == found(reader(lab).assess(State()))


@pytest.fixture
def crowded():
    lab = SimulatedLab(scheduler="none")
    for _ in range(3000):
        lab.submit("bob")
    return lab


def test_a_first_look_finds_the_few_among_the_many(crowded, tmp_path):
    lab = crowded
    huge = [lab.submit("bob", "-l nodes=48") for _ in range(300)]
    stage_in, refused = failed_stage_in(lab), lab.submit("bob")
    lab.must("root", f"qalter -W 'comment=Insufficient funds' {refused}")
    lab.cluster.lose_members(orphan := lab.submit("bob", "-t 1-2"))
    array = lab.submit("bob", "-t 1-50 -l nodes=48")
    recorder = RecordingRunner(lab.runner("root"))
    assessment = reader(lab, runner=recorder).assess(State())
    expected = {*huge, stage_in, refused, orphan, array}
    assert {decision.finding.subject for decision in assessment.decisions} == expected
    assert len(assessment.snapshot.jobs) < 600
    assert any("screened" in line for line in assessment.unknown)
    recorder.save(tmp_path, assessment.snapshot)
    assert {finding["subject"] for finding in report_from(tmp_path)["findings"]} == expected


def test_a_large_queue_is_never_listed_in_full(crowded, watch):
    crowded.submit("bob", "-t 1-5")
    watcher = watch(crowded)
    watcher.watch(600)
    listings = [argv for argv in watcher.commands if argv[:2] == ["qstat", "-x"]]
    assert all(
        len(argv) > 2 and "-t" not in argv and "[]" not in "".join(argv) for argv in listings
    )
    assert sum(len(argv) - 2 for argv in listings) < 11 * 210


def test_no_repair_rests_on_a_cached_record(crowded, tmp_path):
    job = failed_stage_in(crowded)
    watcher = Watcher(crowded, tmp_path, limits=ReadLimits(watched=0, routine=1))
    watcher.watch(240)
    crowded.must("alice", f"qalter -a 203701010000 {job}")  # still in state W
    watcher.watch(300)
    assert watcher.happened("skipped", job)
    assert watcher.changes == []


@pytest.mark.parametrize(("most", "removed"), [(10_000, True), (100, False)])
def test_an_orphan_is_removed_only_if_its_record_can_be_read(
    crowded, tmp_path, watch, most, removed
):
    orphan = helpers.orphan(crowded, watch, "-t 1-2")
    watcher = Watcher(
        crowded, tmp_path, {"orphaned-array": 'after = "2m"'}, limits=ReadLimits(parents=most)
    )
    watcher.watch(240)
    assert (orphan not in crowded.server.jobs) == removed
    assert watcher.verdict(orphan) == (None if removed else ("orphaned-array", "tell"))


def test_a_dependant_that_was_never_read_still_protects_an_array(crowded, tmp_path, watch):
    orphan = helpers.orphan(crowded, watch, "-t 1-2")
    rules = {"orphaned-array": 'after = "2m"'}
    watcher = Watcher(crowded, tmp_path, rules, limits=ReadLimits(routine=1))
    held = [crowded.submit("bob", "-h") for _ in range(500)]
    crowded.server.jobs[held[-1]].after = [("afterokarray", orphan)]
    watcher.watch(240)
    assert "depends on it" in watcher.happened("skipped", orphan)[0].text
    assert watcher.changes == []


def test_a_repair_that_keeps_being_called_off_goes_to_a_person(crowded, tmp_path, watch):
    orphan = helpers.orphan(crowded, watch, "-h -t 1-2")
    watcher = Watcher(crowded, tmp_path, {"orphaned-array": 'after = "2m"'})
    watcher.watch(900)
    assert len(watcher.happened("skipped", orphan)) == 3
    assert watcher.decision(orphan).needs_a_person
    assert "someone has put a hold on it" in watcher.decision(orphan).reason
    crowded.server.jobs[orphan].holds = frozenset()  # no command reaches a parent's own hold
    crowded.clock.sleep(3600)
    watcher.watch(240)
    assert orphan not in crowded.server.jobs


def test_one_unreadable_job_holds_up_no_other_repair(sim, watch):
    unreadable, other = failed_stage_in(sim), failed_stage_in(sim)
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: Result(argv, 1) if argv[-1] == unreadable else run()
    watcher.watch(360)
    assert watcher.changes_to(other) == ["qhold -h o", "comment"]


def test_a_survey_that_fails_blinds_nothing_and_is_not_repeated_at_once(crowded, watch):
    job, surveys = failed_stage_in(crowded), []
    watcher = watch(crowded)
    watcher.intercept = lambda argv, run: (
        surveys.append(argv) or Result(argv, cut="timeout") if argv == ["qstat", "-s"] else run()
    )
    assert "survey" in watcher.poll().assessment.snapshot.unknown
    watcher.watch(360)
    assert watcher.changes_to(job)
    assert len(surveys) == 1


def test_an_array_that_is_newer_than_the_survey_is_not_taken_for_gone(crowded, watch):
    watcher = watch(crowded)
    watcher.poll()
    crowded.server.queues["feed"] = {"queue_type": "Route"}
    routed = crowded.submit("bob", "-q feed -t 1-2")
    crowded.submit("bob", f"-W depend=afterokarray:{routed}")
    watcher.watch(720)
    assert [event for event in watcher.events if event.kind == "found"] == []


def test_calls_to_the_scheduler_are_bounded(sim, watch):
    for _ in range(300):
        sim.submit("bob", "-l nodes=48")
    sim.clock.sleep(10)
    watcher = watch(sim, allow=[])
    watcher.poll()
    assert sum(argv[0] == "checkjob" for argv in watcher.commands) == CHECKJOBS_PER_POLL


def test_huge_environments_blind_nobody(sim, watch):
    jobs = [sim.submit("bob", "-h") for _ in range(9)] + [failed_stage_in(sim)]
    watcher = watch(sim)
    watcher.intercept = lambda argv, run: (
        Result(argv, cut="too-large")
        if argv[:2] == ["qstat", "-x"] and ("-t" in argv or len(argv) > 4)
        else run()
    )
    assert list(watcher.poll().assessment.snapshot.jobs) == jobs
