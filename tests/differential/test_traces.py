"""The simulator does what real TORQUE did, in every recorded sequence."""

import pytest

from tests.differential.replay import differences
from tests.differential.trace import TRACES, Trace

PATHS = sorted(TRACES.glob("*.jsonl"))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_simulator_agrees(path):
    trace = Trace.load(path)
    found = [f"step {n} ({trace.steps[n].do}): {text}" for n, text in differences(trace)]
    assert not found, "\n".join(found[:10])


@pytest.mark.parametrize(
    ("function", "symptom"),
    [
        ("timers._end_wait", "Execution_Time"),
        ("server.SimServer.save", "mtime"),
        ("server.SimServer.log_request", "log"),
    ],
)
def test_a_simulator_that_drifts_is_caught(monkeypatch, function, symptom):
    monkeypatch.setattr(f"torquewatch.simulator.{function}", lambda *_: None)
    assert any(symptom in text for path in PATHS for _, text in differences(Trace.load(path)))
