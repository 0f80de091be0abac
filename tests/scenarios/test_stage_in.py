"""Failed stage-ins, at the shipped times."""

import pytest

from tests.scenarios.stages import retried, stage_in


def test_it_is_held_retried_twice_and_handed_over(lab, shipped, missing_file):
    broken = stage_in(lab, "alice", missing_file)
    later = lab.submit("bob", "-a 203701010000")
    staged_later = lab.submit("bob", "-a 203701010000 -W stagein=/tmp/b@head:/etc/hostname")
    watcher = shipped(lab, user="watcher", hours=4)

    watcher.until(lambda: lab.job(broken).holds == "o")
    assert missing_file in lab.job(broken).comment
    watcher.until(lambda: retried(lab, broken) and lab.job(broken).holds == "u")

    holds = [
        change for change in watcher.changes_to(broken) if change.startswith(("qhold", "qrls"))
    ]
    assert holds == ["qhold -h o", "qrls -h o", "qhold -h o", "qrls -h o", "qhold -h u"]
    assert f"qrls {broken.partition('.')[0]}" in lab.job(broken).comment
    assert watcher.changes_to(later) == watcher.changes_to(staged_later) == []
    lab.must("alice", f"qrls {broken}")
    assert lab.job(broken).holds == ""


def test_its_hold_outlives_a_server_restart(lab, shipped, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = shipped(lab)
    watcher.until(lambda: lab.job(job).holds == "o")
    lab.stop_server()
    watcher.poll()
    lab.start_server()
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))
    assert not watcher.happened("left", job)


def test_it_runs_once_the_file_is_back(lab, shipped, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = shipped(lab)
    watcher.until(lambda: lab.job(job).holds == "o")
    lab.create_file(missing_file)
    watcher.until(lambda: retried(lab, job) and watcher.happened("repaired", job))
    assert lab.job(job).state == "R"


def test_a_site_can_choose_deletion(lab, shipped, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = shipped(lab, rules={"stage-in-failed": 'attempts = 1\nlast_attempt = "delete"'})
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job) == ["qdel"]
    assert lab.job(job).state == "C"


def test_two_users_typos_are_each_their_own(lab, shipped, missing_file):
    jobs = [stage_in(lab, user, f"{missing_file}-{user}") for user in ("alice", "bob")]
    watcher = shipped(lab, {"stage-in-failed": 'retry_after = "10m"'})
    watcher.until(lambda: retried(lab, *jobs) and all(lab.job(j).holds == "u" for j in jobs))
    assert not watcher.happened("found", "cluster")


def test_a_site_wide_fault_is_told_and_has_an_end(lab, shipped, missing_file):
    jobs = [stage_in(lab, user, missing_file) for user in ("alice", "bob", "watcher")]
    watcher = shipped(lab, {"stage-in-failed": 'retry_after = "5m"\nsite_wide_for = "40m"'})
    watcher.until(
        lambda: (
            retried(lab, *jobs) and all(watcher.changes_to(j).count("qhold -h o") > 2 for j in jobs)
        )
    )
    assert watcher.verdict("cluster") == ("site-wide-fault", "tell")
    assert "alice, bob, watcher" in watcher.decision("cluster").finding.summary
    assert not [argv for argv in watcher.changes if argv[:3] == ["qhold", "-h", "u"]]
    watcher.until(lambda: retried(lab, *jobs) and all(lab.job(j).holds == "u" for j in jobs))
    assert watcher.verdict("cluster") is None


@pytest.mark.parametrize("event", ["qalter", "server restart"])
def test_it_stays_in_sight_when_its_substate_is_reset(lab, shipped, missing_file, event):
    job = stage_in(lab, "alice", missing_file)
    if event == "qalter":
        lab.must("alice", f"qalter -N renamed {job}")
    else:
        lab.stop_server()
        lab.start_server()
    watcher = shipped(lab)
    # 2.5 queues the job again as it restarts.
    watcher.until(lambda: retried(lab, job) and lab.job(job).holds == "o", limit=600)
    assert watcher.changes_to(job) == ["qhold -h o", "comment"]


def test_an_administrators_comment_is_not_replaced(lab, shipped, missing_file):
    job = stage_in(lab, "alice", missing_file)
    lab.must("root", f"qalter -W 'comment=cannot run until ticket 88 is closed' {job}")
    watcher = shipped(lab)
    watcher.until(lambda: watcher.verdict(job) == ("stage-in-failed", "tell"), limit=600)
    assert "a person's comment" in watcher.decision(job).reason
    assert watcher.changes == []


def test_a_files_name_cannot_set_other_attributes(lab, shipped):
    job = stage_in(lab, "alice", "/no/x=1")
    watcher = shipped(lab)
    watcher.until(lambda: lab.job(job).comment)
    assert "/no/x?1" in lab.job(job).comment
    assert (lab.job(job).holds, lab.job(job).depend) == ("o", "")
