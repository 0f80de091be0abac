"""What people do to jobs, and jobs that must be left alone."""

import pytest

from tests.contract.stages import FAILURES, HOUR, batch_held, first, on_dead_node
from tests.helpers import failed_stage_in, orphan
from tests.lab.simulated import SimulatedLab


def test_a_job_with_dependants_is_never_removed(sim, watch):
    once_only, parent = on_dead_node(sim, "-r n -l nodes=node01"), orphan(sim, watch)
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
    assert watcher.changes_to(job) == ["qhold -h o", "comment", "comment"]
    assert sim.job(job).comment == ""


def test_a_hold_that_someone_touched_is_told_and_not_lifted(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.must("root", f"qalter -h o {job}")
    watcher.watch(HOUR)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert f"qrls -h o {job}" in watcher.decision(job).reason
    assert watcher.changes_to(job) == ["qhold -h o", "comment", "comment"]
    assert "Ask an administrator" in sim.job(job).comment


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
    assert watcher.changes_to(job) == ["qhold -h o", "comment", "comment"]
    assert "Ask an administrator" in sim.job(job).comment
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
    assert (watcher.verdict("2.head")[0], watcher.changes) == ("unexplained-hold", [])


def test_a_job_that_went_to_a_person_stays_with_them_when_it_fails_again(sim, watch):
    job, watcher = failed_stage_in(sim), watch(sim)
    sim.must("root", f"qalter -W 'comment=see ticket 7' {job}")
    watcher.until(lambda: watcher.verdict(job) == ("stage-in-failed", "tell"))
    watcher.events.clear()
    watcher.watch(4000)
    assert not watcher.happened("wait", job)


def test_a_persons_hold_during_a_lift_is_not_lifted(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)

    def hold_anew_meanwhile(argv, run):
        sim.clock.sleep(20)
        sim.must("root", f"qrls -h o {job}")
        sim.must("root", f"qhold -h o {job}")
        return FAILURES["gone"](argv, run)

    first(watcher, "qalter", hold_anew_meanwhile)
    watcher.watch(HOUR)
    assert watcher.changes_to(job) == ["qhold -h o", "comment", "comment"]
    assert sim.job(job).holds == "o"
    assert watcher.verdict(job) == ("stage-in-failed", "tell")


def test_vouching_for_a_node_ends_when_it_reports_again(sim, watch):
    job = on_dead_node(sim)
    sim.clock.sleep(700)
    watcher = watch(sim, confirm_off=None, trust_down_after="1d")
    answers = watcher.vouch_for(job)
    sim.server.nodes["node01"].rectime = sim.server.now  # it was back, and is now cut off
    sim.clock.sleep(700)
    watcher.watchdog.repair(*answers)
    assert watcher.changes == []


def test_vouching_for_a_hold_ends_when_the_job_changes(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.must("root", f"qalter -N renamed {job}")
    watcher.watch(60)
    answers = watcher.vouch_for(job)
    sim.must("root", f"qalter -W comment=mine {job}")
    watcher.watchdog.repair(*answers)
    assert sim.job(job).holds == "o"


def test_a_vouched_lift_keeps_the_start_time_that_a_person_set(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim)
    watcher.watch(600)
    sim.must("root", f"qalter -a 203701010000 {job}")
    wanted = sim.job(job).execution_time
    watcher.watch(60)
    watcher.watchdog.repair(*watcher.vouch_for(job))
    assert (sim.job(job).holds, sim.job(job).execution_time) == ("", wanted)


def test_a_hold_on_the_whole_array_keeps_ours_on_its_members(sim, watch):
    sim.must("root", "pbsnodes -o node01 node02 node03")
    parent = sim.submit("alice", "-t 1-2 -W stagein=in@head:/data/in")
    member = parent.replace("[]", "[1]")
    sim.clock.sleep(10)
    sim.must("root", "pbsnodes -c node01")
    sim.must("root", f"qrun -H node01 {member}")
    sim.must("root", "pbsnodes -o node01")
    watcher = watch(sim)
    watcher.watch(600)
    sim.must("root", f"qhold -h o {parent}")
    watcher.watch(HOUR)
    assert sim.job(member).holds == "o"
    assert "has held its whole array" in watcher.decision(member).reason


def test_our_own_comment_does_not_hide_a_failed_stage_in(sim, watch):
    job = failed_stage_in(sim)
    watcher = watch(sim, rules={"stage-in-failed": 'repair = ["comment"]\nlast_attempt = "same"'})
    watcher.watch(1200)
    assert watcher.verdict(job) == ("stage-in-failed", "tell")
    assert watcher.changes_to(job) == ["comment"]
