import re

import pytest

from tests.lab.real import RealLab


def test_an_orphan_that_the_server_keeps_goes_to_a_person(lab, watch):
    if not lab.old:
        pytest.skip("later servers drop an orphan when they start")
    orphan = lab.submit("alice", "-t 1-3 -a 203701010000")
    healthy = lab.submit("bob", "-h -t 1-2")
    lab.wait_until(lambda: lab.must("root", f"qstat -t '{healthy}'"))
    watcher = watch(lab)
    watcher.poll()
    lab.lose_members(orphan)

    watcher.until(lambda: watcher.verdict(orphan) == ("orphaned-array", "tell"))
    watcher.watch(10)
    assert watcher.changes == [["qdel", orphan], ["qdel", "-p", orphan]]
    assert "could not remove it" in watcher.decision(orphan).reason
    finding = watcher.decision(orphan).finding
    files = re.findall(r"(?:arrays|jobs)/\S+[A-Z]", finding.advice)
    assert files == ["arrays/1.*AR", "jobs/1.*TA", "jobs/1.*SC"]

    if isinstance(lab, RealLab):
        lab.run("root", "qterm", "-t", "quick")  # on 2.5 it ends with SIGPIPE
        lab.clock.sleep(5)
        lab.shell("head", f"cd {lab.home_inside}/server_priv && mv {' '.join(files)} {lab.folder}")
        lab.start_server()
        watcher.until(lambda: watcher.happened("cleared", orphan))
        assert lab.job(orphan) is None
        assert lab.job(healthy)


def test_healthy_arrays_are_left_alone(lab, watch):
    lab.submit("alice", "-t 1-5%2")
    first = lab.start("bob")
    lab.submit("bob", f"-t 1-2 -W depend=afterok:{first}")
    lab.must(
        "root", "qmgr -c 'create queue closed queue_type=execution,enabled=false,started=true'"
    )
    lab.must(
        "root",
        "qmgr -c 'create queue feed queue_type=route,route_destinations=closed,"
        "enabled=true,started=true'",
    )
    routed = lab.submit("alice", "-q feed -t 1-4")
    watcher = watch(lab)
    watcher.watch(40)
    assert routed in watcher.last.assessment.snapshot.jobs
    found = [decision.finding.key for decision in watcher.last.assessment.decisions]
    assert found == [f"cannot-be-routed {routed}"]
    assert watcher.changes == []
