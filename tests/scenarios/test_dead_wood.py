"""Deleting jobs that can never run. Nothing in a chain may start."""

import os

import pytest

from tests.daemon.post import Post
from tests.lab.real import RealLab
from tests.lab.watcher import Watcher
from torquewatch.plan.offers import make_offers
from torquewatch.system.process import Result

DAY = 86400
WARNS = {"dependency-never-met": 'delete_after = "2d"', "never-fits": 'delete_after = "2d"'}


@pytest.fixture
def watch(tmp_path):
    """With the shipped times."""
    return lambda lab, rules=None, **settings: Watcher(lab, tmp_path, rules, **settings)


def behind_a_failed_job(lab):
    """The first job of a chain that can never start."""
    lab.must("root", "qmgr -c 'set server keep_completed = 3600'")
    if lab.old:
        failed = lab.submit("alice", "-h")
        first = lab.submit("alice", f"-W depend=afterok:{failed}")
        lab.must("root", f"qdel -p {failed}")
        return first
    failed = lab.start("alice", "", "exit 1")
    lab.wait_until(lambda: lab.job(failed).state == "C")
    return lab.submit("alice", f"-W depend=afterok:{failed}")


def say_yes(watcher):
    shown = watcher.watchdog.prepare()
    offers, left = make_offers(watcher.site.config, shown, shown.stuck, may_ask=True)
    watcher.watchdog.repair(shown, offers, "root")
    return offers, {decision.finding.subject: decision.reason for decision in left}


def is_deleted_unrun(lab, job_id):
    job = lab.job(job_id)
    return job is None or (job.state, job.start_count) == ("C", 0)


@pytest.mark.parametrize("kind", ["afterok", "afterany", "afternotok"])
def test_a_chain_goes_from_its_last_job_to_its_first(lab, watch, kind):
    chain = [behind_a_failed_job(lab)]
    for user in ("alice", "alice", "alice"):
        chain.append(lab.submit(user, f"-W depend={kind}:{chain[-1]}"))
    lab.clock.sleep(320)
    watcher = watch(lab)
    (offer,), _ = say_yes(watcher)
    assert offer.question == "Should these 4 jobs, which can never run, be deleted for good?"
    assert watcher.changes == [["qdel", job] for job in reversed(chain)]
    lab.clock.sleep(60)
    assert all(is_deleted_unrun(lab, job) for job in chain)


def behind_a_job_that_never_fits(lab):
    first = lab.submit("alice", "-a 203701010000")
    lab.must("root", f"qalter -l nodes=1:ppn=64 -a 202001010000 {first}")
    last = lab.submit("alice", f"-W depend=afterany:{first}")
    lab.clock.sleep(320)
    return first, last


def test_a_chain_that_begins_with_a_job_that_never_fits(lab, watch):
    first, last = behind_a_job_that_never_fits(lab)
    watcher = watch(lab, allow=["delete"])
    say_yes(watcher)
    assert watcher.changes == [["qdel", last], ["qdel", first]]
    assert is_deleted_unrun(lab, last)


def test_such_a_chain_is_not_cleared_while_the_nodes_cannot_be_read(sim, watch):
    _, last = behind_a_job_that_never_fits(sim)
    (watcher := watch(sim, allow=[])).poll()
    watcher.intercept = lambda argv, run: Result(argv, 1) if argv[0] == "pbsnodes" else run()
    watcher.watch(120)
    assert watcher.happened("found", last)
    assert not watcher.happened("cleared", last)


@pytest.mark.parametrize("joined_by", ["afterok:{}:{}", "afterany:{}:{}", "afterok:{},afterany:{}"])
def test_a_deleted_job_is_not_brought_back_by_deleting_what_it_waited_for(lab, watch, joined_by):
    first = behind_a_failed_job(lab)
    pair = [lab.submit("alice", f"-W depend=afterok:{first}") for _ in range(2)]
    last = lab.submit("alice", f"-W depend={joined_by.format(*pair)}")
    lab.clock.sleep(320)
    watcher = watch(lab)
    say_yes(watcher)
    lab.clock.sleep(60)
    assert is_deleted_unrun(lab, last)
    if "any" in joined_by:
        assert "must leave qstat first" in say_yes(watcher)[1][pair[0]]
        lab.must("root", f"qdel -p {last}")
        say_yes(watcher)
    assert all(is_deleted_unrun(lab, job) for job in (first, *pair, last))


@pytest.mark.parametrize("options", ["-h", "-t 1-2"])
def test_what_a_job_that_must_stay_waits_for_stays_too(lab, watch, options):
    first = behind_a_failed_job(lab)
    second = lab.submit("alice", f"-W depend=afterok:{first}")
    lab.submit("alice", f"{options} -W depend=afterok:{second}")
    lab.clock.sleep(320)
    watcher = watch(lab)
    offers, left = say_yes(watcher)
    assert (offers, watcher.changes) == ([], [])
    assert "depends on it and has to stay" in left[first]


def test_a_job_that_gains_a_dependant_after_the_yes_stays(lab, watch):
    first = behind_a_failed_job(lab)
    lab.clock.sleep(320)
    watcher = watch(lab)
    shown = watcher.watchdog.prepare()
    offers, _ = make_offers(watcher.site.config, shown, shown.stuck, may_ask=True)
    lab.submit("alice", f"-W depend=afterok:{first}")
    watcher.watchdog.repair(shown, offers, "root")
    assert (len(offers), watcher.changes) == (1, [])


def test_the_daemon_deletes_nothing_by_default(sim, watch):
    job, watcher = behind_a_failed_job(sim), watch(sim, poll_interval="6h")
    watcher.watch(10 * DAY)
    assert (watcher.verdict(job), watcher.changes) == (("dependency-never-met", "tell"), [])


def test_the_owner_is_warned_for_the_whole_time_first(lab, watch):
    first = behind_a_failed_job(lab)
    last = lab.submit("alice", f"-W depend=afterok:{first}")
    slow = {} if isinstance(lab, RealLab) else {"poll_interval": "2h"}
    watcher = watch(lab, WARNS, mail={"owners": True}, **slow)
    post = Post(watcher)
    post.polls(8)
    assert "It will be deleted after 20" in lab.job(last).comment
    assert (lab.job(last).state, lab.job(last).holds) == ("H", "s")
    if isinstance(lab, RealLab):
        return
    post.polls(28, every=7200)
    assert watcher.changes[2:] == [["qdel", last], ["qdel", first]]
    (warned,), (deleted,) = (watcher.happened(kind, last) for kind in ("warned", "repaired"))
    assert deleted.at - warned.at >= 2 * DAY
    assert warned.detail["owners"][0]["owner"] == "alice"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "without mail.owners"),
        ({"mail": {"owners": True}, "allow": ["comment"]}, "lacks delete"),
        ({"mail": {"owners": True}, "allow": ["delete"]}, "lacks comment"),
        ({"mail": {"owners": True}, "exempt": {"users": ["alice"]}}, "exempts"),
    ],
)
def test_no_warning_no_deletion(sim, watch, settings, reason):
    job, watcher = behind_a_failed_job(sim), watch(sim, WARNS, poll_interval="6h", **settings)
    watcher.watch(4 * DAY)
    assert reason in watcher.decision(job).reason
    assert watcher.changes == []


def test_a_job_is_told_if_one_that_waits_for_it_cannot_be_deleted(sim, watch):
    first = behind_a_failed_job(sim)
    second = sim.submit("alice", f"-W depend=afterok:{first}")
    sim.submit("bob", f"-W depend=afterok:{second}")
    settings = {"mail": {"owners": True}, "exempt": {"users": ["bob"]}, "poll_interval": "6h"}
    Post(watcher := watch(sim, WARNS, **settings)).polls(16, every=6 * 3600)
    assert [watcher.decision(job).verdict for job in (first, second)] == ["tell", "tell"]
    assert watcher.decision(second).reason.startswith("job 4 has to go first")
    assert "qdel" not in [command for command, *_ in watcher.changes]


@pytest.mark.parametrize("steps", [["mem=900gb"], ["mem=1gb", "mem=760gb"]])
def test_a_warning_is_only_for_the_fault_that_it_named(sim, watch, steps):
    sim.cluster.scheduler.paused = True
    job = sim.submit("alice", "-l mem=760gb")
    watcher = watch(sim, WARNS, mail={"owners": True}, poll_interval="3h")
    post = Post(watcher)
    post.polls(12, every=3 * 3600)
    for request in steps:
        sim.must("alice", f"qalter -l {request} {job}")
        post.polls(2, every=3 * 3600)
    post.polls(8, every=3 * 3600)
    assert (len(watcher.happened("warned", job)), sim.job(job).state) == (2, "Q")
    post.polls(10, every=3 * 3600)
    assert watcher.happened("repaired", job)


def test_a_warning_ends_when_its_comment_is_taken_back(sim, watch):
    sim.cluster.scheduler.paused = True
    job = sim.submit("alice", "-l mem=760gb")
    post = Post(watcher := watch(sim, WARNS, mail={"owners": True}, poll_interval="3h"))
    post.polls(12, every=3 * 3600)
    sim.start_server()  # no node has told it its size yet
    post.polls(1, every=0)
    assert sim.job(job).comment == ""
    post.polls(8, every=3 * 3600)
    assert (len(watcher.happened("warned", job)), sim.job(job).state) == (2, "Q")


@pytest.mark.parametrize("status", [1, os.EX_NOUSER, os.EX_TEMPFAIL])
def test_a_warning_that_sendmail_did_not_take_deletes_nothing(sim, watch, status):
    job = behind_a_failed_job(sim)
    post = Post(watcher := watch(sim, WARNS, mail={"owners": True}, poll_interval="6h"))
    post.status = status
    post.polls(24, every=6 * 3600)
    assert (watcher.changes_to(job), watcher.decision(job).verdict) == (["comment"], "tell")
    assert "sendmail has not taken" in watcher.decision(job).reason


def test_no_rule_can_call_a_healthy_job_dead_wood(sim, watch):
    running = sim.start("alice")
    job = sim.submit("alice", f"-W depend=afterok:{running}")
    watcher = watch(sim, {"mine": 'dead_wood = true\nwhen.state = "H"'})
    assert "nothing proves that it can never run" in say_yes(watcher)[1][job]
    assert watcher.changes == []
