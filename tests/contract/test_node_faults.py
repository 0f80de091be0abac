"""Nodes that may only be cut off."""

import pytest

from tests.contract.stages import HOUR, REQUEUED_AND_HELD, first, on_dead_node
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import is_change
from torquewatch.simulator.cluster import CONFIRM_OFF
from torquewatch.simulator.records import SimNode
from torquewatch.system.process import Result


@pytest.mark.parametrize("proof", [{}, {"confirm_off": None, "trust_down_after": "15m"}])
def test_half_the_nodes_going_down_stops_requeues(watch, proof):
    lab = SimulatedLab(nodes=8)
    jobs = [lab.start("alice", f"-l nodes=node0{n}", "sleep 3500") for n in range(1, 5)]
    watcher = watch(lab, **proof)
    for number in range(1, 5):
        lab.crash(f"node0{number}")
    watcher.watch(2 * HOUR)
    assert watcher.changes == []
    assert all("4 nodes fell silent together" in watcher.decision(job).reason for job in jobs)


def test_nodes_that_are_long_down_do_not_count_as_many(watch):
    lab = SimulatedLab(nodes=8)
    for number in range(2, 6):
        lab.crash(f"node0{number}")
    lab.clock.sleep(HOUR)
    job = on_dead_node(lab)
    watcher = watch(lab)
    watcher.watch(720)
    assert watcher.changes_to(job) == REQUEUED_AND_HELD


def test_a_flapping_node_never_counts_as_dead(sim, watch):
    sim.start("alice", "-l nodes=node01", "sleep 3500")
    watcher = watch(sim, confirm_off=None, trust_down_after="10m")
    for _ in range(6):
        sim.unplug("node01")
        watcher.watch(480)
        sim.plug("node01")
        sim.clock.sleep(10)  # back between two polls only
    assert watcher.changes == []


def test_confirm_off_is_not_run_on_a_drained_node(sim, watch):
    job = on_dead_node(sim)
    sim.must("root", "pbsnodes -o node01")
    watcher = watch(sim)
    watcher.watch(900)
    assert watcher.verdict(job) == ("job-on-dead-node", "tell")
    assert not [argv for argv in watcher.commands if "confirm-off" in argv[0] or is_change(argv)]


def test_a_node_that_returns_during_confirm_off_keeps_its_job(sim, watch):
    sim.start("alice", "-l nodes=node01", "sleep 3500")
    sim.unplug("node01")
    watcher = watch(sim)
    first(
        watcher,
        "/simulated",
        lambda argv, run: (sim.plug("node01"), sim.clock.sleep(10), Result(argv))[2],
    )
    watcher.watch(900)
    assert watcher.happened("proof", "1.head")
    assert watcher.changes == []


def test_a_second_node_that_is_cut_off_but_not_yet_down_stops_a_requeue(sim, watch):
    sim.server.node_check_rate = 600
    job = on_dead_node(sim, "-l nodes=node01+node02")
    watcher = watch(sim)
    watcher.watch(300)
    sim.unplug("node02")
    watcher.watch(1500)
    assert watcher.verdict(job) == ("job-on-dead-node", "tell")
    assert watcher.changes == []


def test_confirm_off_is_not_run_once_others_can_write_it(sim, watch, tmp_path):
    job = on_dead_node(sim)
    (script := tmp_path / "off").touch()
    watcher = watch(sim, confirm_off=str(script))
    watcher.site.refuse_unsafe_files()
    watcher.intercept = lambda argv, run: Result(argv) if argv[0] == str(script) else run()
    script.chmod(0o777)
    watcher.watch(900)
    assert watcher.changes == []
    assert "can be written by anyone" in watcher.happened("proof", job)[-1].text


def with_boards(host, count):
    lab = SimulatedLab()
    del lab.server.nodes[host]
    for name in (f"{host}-{board}" for board in range(count)):
        lab.server.nodes[name] = SimNode(name, host=host)
    lab.clock.sleep(10)
    return lab


@pytest.mark.parametrize("silent", [4, 1])
def test_a_hosts_boards_count_once_and_confirm_off_is_asked_about_the_host(watch, silent):
    lab = with_boards("node03", 4)
    job = lab.start("alice", "-l nodes=node03-0")
    for board in range(silent):
        lab.crash(f"node03-{board}")
    watcher = watch(lab)
    watcher.watch(900)
    asked = [argv[1] for argv in watcher.commands if argv[0] == CONFIRM_OFF]
    assert (asked, watcher.changes_to(job)) == (
        (["node03"], REQUEUED_AND_HELD) if silent > 1 else ([], [])
    )


def test_a_host_whose_name_only_looks_like_a_boards_is_asked_about_itself(sim, watch):
    sim.server.nodes["compute-0-1"] = SimNode("compute-0-1")
    on_dead_node(sim, "-l nodes=compute-0-1")
    watcher = watch(sim)
    watcher.watch(900)
    assert [CONFIRM_OFF, "compute-0-1"] in watcher.commands


def test_nodes_that_were_put_to_sleep_do_not_count_as_many(watch):
    lab = SimulatedLab(nodes=6)
    job = on_dead_node(lab)
    for name in ("node02", "node03", "node04"):
        lab.server.nodes[name].power_state = "Shutdown"
        lab.crash(name)
    watcher = watch(lab)
    watcher.watch(900)
    assert watcher.changes_to(job) == REQUEUED_AND_HELD


def test_a_node_that_was_back_during_an_outage_is_counted_afresh(sim, watch):
    watcher = watch(sim)
    sim.crash("node01")
    sim.start_server()  # it forgets the node's last report
    watcher.watch(1800)
    sim.boot("node01")
    sim.clock.sleep(10)
    job = sim.start("alice", "-l nodes=node01", "sleep 3500")
    sim.stop_server()
    watcher.watch(60)
    sim.crash("node01")
    sim.start_server()
    watcher.watch(480)
    assert watcher.changes == []
    watcher.until(lambda: watcher.changes_to(job))


@pytest.mark.parametrize(("after", "told"), [(0, True), (600, False)])
def test_a_job_that_vanishes_just_after_its_requeue_is_told(sim, watch, after, told):
    job, watcher = on_dead_node(sim, ""), watch(sim)
    watcher.until(lambda: watcher.changes, limit=900)
    watcher.watch(after)
    sim.server.remove(sim.server.jobs[job])
    watcher.watch(60)
    owners = [event.detail["owners"][0]["owner"] for event in watcher.happened("failed", job)]
    assert owners == ["alice"] * told
