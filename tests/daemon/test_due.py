"""What the gauge due_findings names, and that only the end of a fault ends a series."""

import pytest

from tests.helpers import failed_stage_in
from tests.lab.simulated import SimulatedLab
from tests.scenarios.test_drain import fail_on, work_on
from torquewatch.daemon.metrics import Metrics
from torquewatch.system.process import Result

NODE_DOWN = ("node-down", "warning", "node02", "", "yes")
STAGE_IN = ("stage-in-failed", "warning", "", "batch", "yes")
SOON = dict.fromkeys(("node-down", "job-on-dead-node"), 'after = "5m"')


class Gauge:
    def __init__(self, watcher):
        self.watcher, self.metrics = watcher, Metrics(watcher.site)

    def after(self, minutes):
        for _ in range(minutes):
            self.watcher.lab.clock.sleep(60)
            self.metrics.update(self.watcher.site, self.watcher.poll(), 1234)
        (family,) = [f for f in self.metrics.collect() if f.name == "torquewatch_due_findings"]
        return {tuple(sample.labels.values()): sample.value for sample in family.samples}


def test_a_dead_node_is_named_for_itself_and_its_jobs_until_it_is_ignored(sim, watch):
    for user in ("alice", "bob"):
        sim.start(user, "-l nodes=node02")
    gauge = Gauge(watcher := watch(sim, allow=[], rules=SOON))
    sim.crash("node02")
    assert gauge.after(3) == {}
    assert gauge.after(10) == {NODE_DOWN: 1, ("job-on-dead-node", *NODE_DOWN[1:]): 2}
    watcher.control("node", "node02")
    assert gauge.after(1) == {}


def test_a_cause_that_is_a_job_is_not_named(sim, watch):
    first = sim.submit("alice", "-h")
    job = sim.submit("alice", f"-W depend=afterok:{first}")
    sim.submit("alice", f"-W depend=afterok:{job}")
    del sim.server.jobs[first]
    gauge = Gauge(watcher := watch(sim, allow=[], rules={"dependency-never-met": 'after = "1m"'}))
    due = gauge.after(5)
    assert any(decision.finding.cause for decision in watcher.last.assessment.decisions)
    assert {labels[2:4] for labels in due} == {("", "batch")}


def test_a_note_is_never_due(sim, watch):
    sim.crash("node02")
    gauge = Gauge(watcher := watch(sim, rules={"node-down": 'severity = "note"'}))
    assert gauge.after(20) == {}
    assert watcher.verdict("node02") == ("node-down", "tell")


def test_a_pause_hides_no_critical_finding(sim, watch):
    failed_stage_in(sim)
    gauge = Gauge(watcher := watch(sim, rules={"stage-in-failed": 'severity = "critical"'}))
    watcher.control("pause", seconds=10**10)
    assert gauge.after(2) == {}
    assert gauge.after(5) == {("stage-in-failed", "critical", "", "batch", "no"): 1}


@pytest.mark.parametrize("refused", ["", "pbsnodes", "qstat"])
def test_no_poll_in_or_after_an_outage_drops_a_finding(sim, watch, refused):
    sim.start("bob", "-l nodes=node02")
    failed_stage_in(sim)
    sim.crash("node02")
    gauge = Gauge(watcher := watch(sim, allow=[], rules=SOON))
    before = gauge.after(12)
    assert before.keys() > {NODE_DOWN, STAGE_IN}
    watcher.intercept = lambda argv, run: (
        Result(tuple(argv), 1, b"", b"Connection refused") if argv[0].startswith(refused) else run()
    )
    assert [gauge.after(1) for _ in range(3)] == [before] * 3
    assert watcher.last.assessment.snapshot.failed
    watcher.intercept = lambda argv, run: run()
    assert [gauge.after(1) for _ in range(3)] == [before] * 3


def test_a_daemon_that_starts_in_an_outage_knows_the_node_from_its_journal(sim, watch):
    sim.crash("node02")
    watcher = watch(sim, rules=SOON)
    assert Gauge(watcher).after(10) == {NODE_DOWN: 1}
    sim.stop_server()
    watcher.restart()
    assert Gauge(watcher).after(1) == {NODE_DOWN: 1}


def test_a_dead_rack_has_bounded_labels_and_takes_no_nodes_name_away(watch):
    lab = SimulatedLab(nodes=30)
    gauge = Gauge(watch(lab, rules={"node-down": 'after = "1m"'}))
    lab.crash("node30")
    assert [labels[2] for labels in gauge.after(8)] == ["node30"]
    for number in range(1, 25):
        lab.crash(f"node{number:02}")
    by_node = {labels[2]: count for labels, count in gauge.after(8).items()}
    assert (len(by_node), by_node["node30"], by_node["(others)"]) == (21, 1, 5)


def test_a_black_hole_is_critical_until_it_is_drained_and_then_a_warning(sim, watch):
    fail_on(sim, "node02")
    work_on(sim, "node01")
    dry_run = Gauge(watch(sim, allow=[]))
    assert dry_run.after(3) == {("black-hole-node", "critical", "node02", "", "yes"): 1}
    dry_run.watcher.watchdog.journal.close()
    assert Gauge(watch(sim)).after(3) == {("node-drained", "warning", "node02", "", "yes"): 1}
