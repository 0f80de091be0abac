def stage_in(lab, user, path):
    job = lab.start(user, f"-W 'stagein=/tmp/{user}.dat@head:{path}'")
    lab.wait_until(lambda: lab.job(job).substate == 37)
    return job


def retried(lab, job):
    """With no scheduler, someone has to start a job that is queued again."""
    if lab.job(job).state == "Q":
        lab.dispatch(job, "node01")
    return True


def test_it_is_held_retried_twice_and_handed_over(lab, watch, missing_file):
    broken = stage_in(lab, "alice", missing_file)
    later = lab.submit("bob", "-a 203701010000")
    staged_later = lab.submit("bob", "-a 203701010000 -W stagein=/tmp/b@head:/etc/hostname")
    watcher = watch(lab, user="watcher")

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


def test_its_hold_outlives_a_server_restart(lab, watch, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = watch(lab)
    watcher.until(lambda: lab.job(job).holds == "o")
    lab.stop_server()
    watcher.poll()
    lab.start_server()
    watcher.until(lambda: "qrls -h o" in watcher.changes_to(job))
    assert not watcher.happened("left", job)


def test_it_runs_once_the_file_is_back(lab, watch, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = watch(lab)
    watcher.until(lambda: lab.job(job).holds == "o")
    lab.create_file(missing_file)
    watcher.until(lambda: retried(lab, job) and watcher.happened("repaired", job))
    assert lab.job(job).state == "R"


def test_a_site_can_choose_deletion(lab, watch, missing_file):
    job = stage_in(lab, "alice", missing_file)
    watcher = watch(
        lab, rules={"stage-in-failed": 'after = "5s"\nattempts = 1\nlast_attempt = "delete"'}
    )
    watcher.until(lambda: watcher.happened("repaired", job))
    assert watcher.changes_to(job) == ["qdel"]
    assert lab.job(job).state == "C"


def test_nobody_is_handed_a_fault_that_several_users_have(lab, watch, missing_file):
    jobs = [stage_in(lab, user, missing_file) for user in ("alice", "bob")]
    watcher = watch(lab)
    watcher.until(
        lambda: all(retried(lab, j) and watcher.changes_to(j).count("qhold -h o") > 3 for j in jobs)
    )
    assert not [
        argv for argv in watcher.changes if argv[0] == "qdel" or argv[:3] == ["qhold", "-h", "u"]
    ]


def test_a_files_name_cannot_set_other_attributes(lab, watch):
    job = stage_in(lab, "alice", "/no/x=1")
    watcher = watch(lab)
    watcher.until(lambda: lab.job(job).comment)
    assert "/no/x?1" in lab.job(job).comment
    assert (lab.job(job).holds, lab.job(job).depend) == ("o", "")
