"""Repairs of arrays' members, and arrays with unmade tasks, at the shipped times."""

import pytest

from tests.scenarios.stages import follow, retried, stage_in_option, submit_array

LIMITS = ["%2", "max_slot_limit", "qalter -t"]


def limited_array(lab, limit, options, script="sleep 3000"):
    """Six tasks, two at a time, however that was set."""
    if limit == "max_slot_limit":
        lab.must("root", "qmgr -c 'set server max_slot_limit = 2'")
    tasks = {"%2": "1-6%2", "max_slot_limit": "1-6", "qalter -t": "1-2"}[limit]
    parent, member = submit_array(lab, f"-t {tasks} {options}", script)
    if limit == "qalter -t":
        lab.must("alice", f"qalter -t %2 '{parent}'")
    for index in (1, 2):
        retried(lab, member(index))
        lab.wait_until(lambda index=index: lab.job(member(index)).state != "Q")
    return member


def runs_again(lab, job):
    retried(lab, job, on="node02")
    return (record := lab.job(job)).state == "R" and record.substate == 42


@pytest.mark.parametrize("limit", LIMITS[:2])
def test_a_failed_stage_in_under_a_slot_limit_goes_to_a_person(lab, shipped, missing_file, limit):
    member = limited_array(lab, limit, stage_in_option(missing_file))
    watcher = shipped(lab)
    watcher.until(lambda: watcher.verdict(member(1)) == ("stage-in-failed", "tell"))
    assert watcher.changes == []

    lab.create_file(missing_file)
    follow(lab, "alice", watcher.decision(member(1)).reason, "qalter -t", limit=4)
    watcher.until(lambda: any(runs_again(lab, member(index)) for index in range(1, 5)))
    assert not [argv for argv in watcher.changes if argv[0] == "qrls"]


def test_an_array_keeps_the_limit_that_the_server_no_longer_has(lab, shipped, missing_file):
    lab.must("root", "qmgr -c 'set server max_slot_limit = 2'")
    _, limited = submit_array(lab, f"-t 1-2 {stage_in_option(missing_file)}")
    watcher = shipped(lab)
    watcher.poll()
    lab.must("root", "qmgr -c 'unset server max_slot_limit'")
    watcher.watch(120)
    _, free = submit_array(lab, f"-t 1-1 {stage_in_option(missing_file)}")
    watcher.until(lambda: retried(lab, limited(1)) and retried(lab, free(1)) and watcher.changes)
    assert watcher.verdict(limited(1)) == ("stage-in-failed", "tell")
    assert watcher.changes_to(limited(1)) == []
    assert watcher.changes_to(free(1)) == ["qhold -h o", "comment"]


def test_raising_the_limit_as_advised_runs_no_finished_task_again(lab, shipped):
    lab.must("root", "qmgr -c 'set server keep_completed = 36000'")
    member = limited_array(lab, "%2", "")
    lab.must("alice", f"qdel '{member(2)}'")
    lab.wait_until(lambda: lab.job(member(2)).state == "C")
    lab.crash(lab.job(member(1)).nodes[0])
    watcher = shipped(lab)
    watcher.until(lambda: watcher.verdict(member(1)) == ("job-on-dead-node", "tell"))
    follow(lab, "alice", watcher.decision(member(1)).reason, "qalter -t", limit=3)
    assert lab.job(member(2)).state == "C"


def test_a_member_without_a_limit_is_held_and_lifted(lab, shipped, missing_file):
    _, member = submit_array(lab, f"-t 1-2 {stage_in_option(missing_file)}")
    retried(lab, member(1))
    watcher = shipped(lab)
    watcher.until(lambda: lab.job(member(1)).holds == "o")
    lab.create_file(missing_file)
    watcher.until(lambda: retried(lab, member(1)) and watcher.happened("repaired", member(1)))
    assert watcher.changes_to(member(1))[:4] == ["qhold -h o", "comment", "comment", "qalter -h n"]


@pytest.mark.parametrize("owner_holds_it_too", [False, True])
def test_a_server_restart_strands_no_member_under_our_hold(
    lab, shipped, missing_file, owner_holds_it_too
):
    _, member = submit_array(lab, f"-t 1-2 {stage_in_option(missing_file)}")
    job, watcher = member(1), shipped(lab)
    watcher.until(lambda: retried(lab, job) and "Held for" in lab.job(job).comment)
    lab.clock.sleep(5)
    if owner_holds_it_too:
        lab.must("alice", f"qhold '{job}'")
    else:
        lab.must("alice", f"qalter -N renamed '{job}'")
        watcher.poll()
    lab.stop_server()
    lab.start_server()
    lab.create_file(missing_file)
    if owner_holds_it_too:
        watcher.until(lambda: watcher.verdict(job) == ("stage-in-failed", "tell"))
        assert lab.job(job).state == "H"
        follow(lab, "root", watcher.decision(job).reason, "qalter -h n")
        assert lab.job(job).state != "H"
    else:
        watcher.until(lambda: retried(lab, job) and watcher.happened("repaired", job))


def test_a_limit_set_under_our_hold_does_not_hang_the_server(lab, shipped, missing_file):
    parent, member = submit_array(lab, f"-t 1-6 {stage_in_option(missing_file)}")
    for index in range(1, 7):
        retried(lab, member(index))
    watcher = shipped(lab)
    watcher.until(lambda: all(lab.job(member(index)).holds == "o" for index in range(1, 7)))
    lab.must("alice", f"qalter -t %2 '{parent}'")
    watcher.until(lambda: all("o" not in lab.job(member(index)).holds for index in range(1, 7)))
    assert lab.run("root", "qstat", "-B").ok


def handed_over_before_a_restart(lab, shipped, missing_file):
    _, member = submit_array(lab, f"-t 1-2 {stage_in_option(missing_file)}")
    retried(lab, member(1))
    watcher = shipped(lab, {"stage-in-failed": "attempts = 1"})
    watcher.until(lambda: watcher.happened("handed-over", member(1)))
    lab.stop_server()
    lab.start_server()
    return member(1), watcher


def test_the_owner_can_release_a_member_that_was_handed_over(lab, shipped, missing_file):
    member, _ = handed_over_before_a_restart(lab, shipped, missing_file)
    follow(lab, "alice", lab.job(member).comment, "qalter -h n")
    assert lab.job(member).state != "H"


def test_a_further_hold_does_not_pass_for_the_owners_release(lab, shipped, missing_file):
    member, watcher = handed_over_before_a_restart(lab, shipped, missing_file)
    lab.must("root", f"qhold -h o {member}")
    watcher.watch(180)
    assert watcher.decision(member).reason.startswith("handed over to alice")


@pytest.mark.parametrize("limit", LIMITS)
def test_no_forced_requeue_takes_an_arrays_slot(lab, shipped, limit):
    member = limited_array(lab, limit, "")
    lab.crash(lab.job(member(1)).nodes[0])
    watcher = shipped(lab)
    watcher.until(lambda: watcher.verdict(member(1)) == ("job-on-dead-node", "tell"))
    assert watcher.changes == []

    advice = watcher.decision(member(1)).reason
    follow(lab, "root", advice, "qrerun -f")
    follow(lab, "alice", advice, "qalter -t", limit=3)
    others = range(3, 4) if limit in LIMITS[:2] else ()
    watcher.until(lambda: any(runs_again(lab, member(index)) for index in (1, *others)))


def test_a_member_without_a_limit_is_requeued_and_followed(lab, shipped):
    if not lab.version.startswith("6."):
        pytest.skip("older servers do not show whether there is a limit")
    _, member = submit_array(lab, "-t 1-2 -l nodes=1:ppn=4")
    for index in (1, 2):
        retried(lab, member(index), on=f"node0{index}:ppn=4")
        lab.wait_until(lambda index=index: lab.job(member(index)).substate == 42)
    lab.crash(lab.job(member(1)).nodes[0])
    watcher = shipped(lab)
    watcher.until(
        lambda: (
            retried(lab, member(1), on="node03:ppn=4") and watcher.happened("repaired", member(1))
        )
    )
    assert watcher.changes == [["qrerun", "-f", member(1)]]
    assert lab.job(member(1)).state == "R"


def test_a_member_of_an_array_that_was_deleted_is_not_restarted(lab, shipped):
    parent, member = submit_array(lab, "-t 1-2 -l nodes=node01:ppn=4")
    retried(lab, member(1), on="node01:ppn=4")
    lab.wait_until(lambda: lab.job(member(1)).substate == 42)
    lab.crash("node01")
    lab.wait_until(lambda: lab.nodes()["node01"].down)
    lab.run("alice", "qdel", parent)
    watcher = shipped(lab)
    watcher.until(lambda: watcher.verdict(member(1)) == ("job-on-dead-node", "tell"))
    assert watcher.changes == []


def test_an_array_with_tasks_that_were_never_made_is_not_deleted(lab, shipped):
    if not lab.version.startswith("6."):
        pytest.skip("only 6.1 makes members as others start")
    watcher = shipped(lab, hours=2)
    filler = lab.start("bob", "-l nodes=3:ppn=4", on="node01:ppn=4+node02:ppn=4+node03:ppn=4")
    parent, member = submit_array(lab, "-t 1-6 -i 2", "sleep 5")
    watcher.poll()
    lab.must("root", "qmgr -c 'set queue batch max_queuable = 1'")
    lab.must("bob", f"qdel {filler}")
    made = member(1), member(2)
    watcher.until(lambda: retried(lab, *made) and not any(map(lab.job, made)))
    lab.must("root", "qmgr -c 'set queue batch max_queuable = 100'")
    watcher.until(lambda: watcher.verdict(parent) == ("orphaned-array", "tell"))
    assert "4 of its tasks were never seen" in watcher.decision(parent).reason
    assert not [argv for argv in watcher.changes if argv[0] == "qdel"]

    lab.stop_server()
    lab.start_server()
    lab.wait_until(lambda: lab.job(member(3)))
