"""`report`, `explain`, `repair` and the daemon say the same of every job."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contract.machine import JOBS, NODES
from tests.helpers import orphan
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Watcher
from torquewatch.cluster.ids import is_member, parent_of
from torquewatch.outputs.explanation import explain
from torquewatch.outputs.report import decision_as_json
from torquewatch.watchdog import Watchdog

HAPPENINGS = st.one_of(
    st.tuples(st.sampled_from(list(JOBS)), st.sampled_from(NODES[:2])),
    st.tuples(
        st.sampled_from(["crash", "boot", "depend", "too large", "wait"]),
        st.sampled_from(NODES[:2]),
    ),
)


def happen(lab, watcher, what, node):
    if what in ("crash", "boot"):
        getattr(lab, what)(node)
    elif what == "wait":
        watcher.watch(700)
    elif what == "too large":
        lab.submit("alice", "-t 1-2 -l nodes=1:ppn=64")
    elif what == "depend":
        for job in list(lab.server.jobs)[:1]:
            lab.run("bob", "qsub", "-W", f"depend=afterok{'array' * ('[]' in job)}:{job}")
    else:
        job = lab.submit("alice", JOBS[what].format(node=node))
        watcher.poll()
        if what == "orphan":
            lab.cluster.lose_members(job)
    lab.clock.sleep(30)


def said(decisions, *subjects):
    shown = (
        decision_as_json(d) for d in decisions if not subjects or d.finding.subject in subjects
    )
    return sorted(shown, key=lambda one: (one["subject"], one["rule"]))


def assert_all_agree(lab, watcher):
    command = Watchdog(watcher.site, watcher, lab.clock, "root@head")
    report, plan = command.report(), command.prepare()
    explained = {job: command.explain(job) for job in report.snapshot.jobs}
    command.journal.close()
    daemon = watcher.poll().assessment
    assert said(report.decisions) == said(plan.decisions) == said(daemon.decisions)
    for job, assessment in explained.items():
        told = explain(assessment, assessment.snapshot.jobs[job], [])["findings"]
        told = [finding for finding in told if finding["subject"] != "cluster"]
        members = assessment.snapshot.members(job, "QRHWECST") if "[]" in job else ()
        subjects = (job, parent_of(job)) if is_member(job) else (job, *members)
        assert sorted(told, key=lambda one: (one["subject"], one["rule"])) == said(
            daemon.decisions, *subjects
        )


@settings(max_examples=25)
@given(st.lists(HAPPENINGS, min_size=3, max_size=10), st.sampled_from(["maui", "moab"]))
def test_they_agree_whatever_has_happened(happenings, scheduler):
    lab = SimulatedLab(scheduler=scheduler, nodes=len(NODES))
    lab.server.queues["feed"] = {"queue_type": "Route", "route_destinations": "batch"}
    with tempfile.TemporaryDirectory() as folder:
        watcher = Watcher(lab, Path(folder))
        watcher.poll()
        for what, node in happenings:
            happen(lab, watcher, what, node)
        watcher.poll()
        lab.clock.sleep(60)
        assert_all_agree(lab, watcher)
        watcher.watchdog.journal.close()


def test_they_agree_on_an_orphan_with_a_dependant(sim, watch):
    parent = orphan(sim, watch)
    sim.submit("bob", f"-W depend=afterokarray:{parent}")
    watcher = watch(sim)
    watcher.watch(3700)
    assert watcher.verdict(parent) == ("orphaned-array", "tell")
    assert_all_agree(sim, watcher)
