"""pbs_sched, on a simulated server and with the lines that ps printed on real ones."""

import re

import pytest

from tests.lab.simulated import SimulatedLab
from torquewatch.checkup import check_everything
from torquewatch.cluster.fit import Capacity
from torquewatch.cluster.node import Node
from torquewatch.reading.saved import read_saved
from torquewatch.scheduler import named
from torquewatch.system.process import Result

SERVER = "    0 Ssl  pbs_server\n"
RUNNING = SERVER + "    0 Ss   pbs_sched\n"
COMMENT = "Not Running: Not enough of the right type of nodes are available"


@pytest.fixture
def site(watch):
    """Makes a watcher. Its `ps` is what ps prints, and `showq` what showq calls itself."""

    def make(ps=RUNNING, scheduling=True, **settings):
        watcher = watch(SimulatedLab("6.1.3", "none"), **settings)
        watcher.ps, watcher.showq = ps, ""

        def answer(argv, run):
            if argv[0] == "ps":
                return Result(argv, int(not watcher.ps), watcher.ps.encode())
            if argv == ["showq", "--version"] and watcher.showq:
                return Result(argv, 0, watcher.showq.encode())
            if argv == ["qstat", "-B", "-f"]:
                server = re.sub(r".*scheduling = .*\n", "", run().text()).rstrip()
                return Result(argv, 0, f"{server}\n    scheduling = {scheduling}\n\n".encode())
            return run()

        watcher.intercept = answer
        return watcher

    return make


def state(watcher):
    snapshot = watcher.poll().assessment.snapshot
    unknown = "unknown" if "scheduler" in snapshot.unknown else "read"
    return snapshot.policy.kind, "failed" if "scheduler" in snapshot.failed else unknown


def findings(watcher):
    return {d.finding.rule.name: d.finding.summary for d in watcher.last.assessment.decisions}


@pytest.mark.parametrize(
    ("ps", "found", "configured"),
    [
        (RUNNING, True, "read"),
        (SERVER, False, "failed"),
        (SERVER + " 1001 S    pbs_sched\n", False, "failed"),
        (SERVER + "    0 Z    pbs_sched\n", False, "failed"),
        (SERVER + "    0 Zs   pbs_sched <defunct>\n", False, "failed"),
        (SERVER + "    0 Ts   pbs_sched\n", True, "failed"),
        ("    0 Ss   pbs_sched\n", False, "unknown"),
        ("", False, "unknown"),
    ],
)
def test_only_roots_process_beside_the_server_counts(site, ps, found, configured):
    assert state(site(ps)) == (("pbs_sched", configured) if found else ("none", "unknown"))
    assert state(site(ps, scheduler="PBS_sched")) == ("pbs_sched", configured)


@pytest.mark.parametrize(("ps", "health"), [(SERVER, "failed"), ("", "unknown")])
def test_its_comments_name_it_but_do_not_show_that_it_runs(site, ps, health):
    watcher = site(ps)
    job = watcher.lab.submit("alice", "-h")
    watcher.lab.must("root", f"qalter -W 'comment={COMMENT}' {job}")
    assert state(watcher) == ("pbs_sched", health)


@pytest.mark.parametrize("setting", ["auto", "pbs_sched", "none"])
def test_a_job_that_waits_for_hours_is_no_finding_and_nothing_is_unknown(site, setting):
    watcher = site(scheduler=setting)
    whole_cluster = "-l nodes=3:ppn=4,walltime=9:00:00"
    watcher.lab.start(
        "bob", whole_cluster, "sleep 9000", on="node01:ppn=4+node02:ppn=4+node03:ppn=4"
    )
    job = watcher.lab.submit("alice")
    watcher.lab.cluster.scheduler.up = False
    watcher.watch(7200)
    assert watcher.lab.job(job).state == "Q"
    assert (findings(watcher), watcher.last.assessment.unknown) == ({}, [])
    assert [c.level for c in check_everything(watcher.watchdog) if c.topic == "scheduler"] == ["ok"]


def test_once_recognised_it_is_missed_for_as_long_as_it_is_stopped(site):
    watcher = site()
    watcher.poll()
    watcher.ps = SERVER
    watcher.watch(3600)
    assert "pbs_sched is not running" in findings(watcher)["scheduler-stalled"]
    watcher.ps = RUNNING
    watcher.watch(120)
    assert findings(watcher) == {}


def test_a_server_that_does_not_call_it_is_reported(site):
    watcher = site(scheduling=False)
    watcher.watch(600)
    assert "scheduling = true" in findings(watcher)["scheduler-stalled"]


@pytest.mark.parametrize("kind", ["maui", "moab"])
def test_another_scheduler_wins_even_if_it_is_found_later(site, kind):
    watcher = site()
    assert state(watcher)[0] == "pbs_sched"
    watcher.showq = f"{kind} client version 3"
    watcher.until(lambda: state(watcher)[0] == kind, 3600)
    watcher.restart()
    assert state(watcher)[0] == kind


@pytest.mark.parametrize(("ps", "kind"), [(RUNNING, "pbs_sched"), (SERVER, "none")])
def test_saved_output_names_it_too(tmp_path, ps, kind):
    (tmp_path / "ps.out").write_text(ps)
    snapshot = read_saved(tmp_path)
    assert (snapshot.policy.kind, "scheduler" in snapshot.unknown) == (kind, kind == "none")


@pytest.mark.parametrize(
    ("asked", "verdict"),
    [
        *((f"{name}=100gb", "yes") for name in ("mem", "pmem")),
        ("ncpus=100", "yes"),
        ("feature=other", "yes"),
        ("procs=2", "unknown"),
        ("nodes=3:ppn=4", "yes"),
        ("nodes=4", "never"),
    ],
)
def test_how_it_reads_a_request(asked, verdict):
    nodes = {name: Node(name, "free", 4, memory=2**30) for name in "abc"}
    capacity = Capacity(nodes, named("pbs_sched").policy())
    assert capacity.fit((tuple(asked.split("=", 1)),)).verdict == verdict
