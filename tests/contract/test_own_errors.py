"""A fault in one rule, or in judging one job, stops no other."""

from dataclasses import replace

import pytest

from tests.helpers import failed_stage_in
from torquewatch.diagnosis.facts import FACTS
from torquewatch.plan import preconditions
from torquewatch.repair.steps import StepRunner


def test_braces_in_a_description_are_text(sim, watch):
    job = sim.start("alice")
    rule = 'description = "Jobs of {user} that use ${TMPDIR}"\n[when]\nstate = "R"'
    watcher = watch(sim, rules={"scratch": rule})
    watcher.poll()
    assert watcher.decision(job).finding.summary == "Jobs of alice that use ${TMPDIR}"


def failing_for(job_id, works):
    def fails(*arguments):
        records = (getattr(one, "record", one) for one in arguments)
        named = (getattr(one, "id", None) or getattr(one, "subject", None) for one in records)
        if job_id in named:
            raise ValueError("odd job")
        return works(*arguments)

    return fails


@pytest.mark.parametrize("where", ["condition", "text", "guard", "command"])
def test_an_error_on_one_job_is_said_and_stops_no_other(sim, watch, monkeypatch, where):
    odd, other = failed_stage_in(sim), failed_stage_in(sim)
    if name := {"condition": "stage_in_failed", "text": "stagein_files"}.get(where):
        fact = FACTS["job"][name]
        monkeypatch.setitem(
            FACTS["job"], name, replace(fact, compute=failing_for(odd, fact.compute))
        )
    else:
        owner, name = (
            (preconditions, "held_back_on_purpose") if where == "guard" else (StepRunner, "run")
        )
        monkeypatch.setattr(owner, name, failing_for(odd, getattr(owner, name)))
    watchdog = watch(sim).watchdog
    for _ in range(5):
        sim.clock.sleep(60)
        assessment = watchdog.poll().assessment
    for _ in range(4 if where == "command" else 0):  # it is told after three tries
        sim.clock.sleep(60)
        assessment = watchdog.poll().assessment
    told = [d.reason for d in assessment.decisions if d.verdict == "tell"]
    assert "odd job" in " ".join(told if where == "command" else assessment.unknown)
    assert assessment.exit_status == (1 if where == "command" else 3)
    sim.clock.sleep(60)
    watchdog.poll()
    assert sim.job(other).holds == "o"
