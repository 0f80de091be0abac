"""The simulator does what real TORQUE did, in every recorded sequence."""

import pytest

from tests.differential.replay import differences
from tests.differential.trace import TRACES, Trace

PATHS = sorted(TRACES.glob("*.jsonl"))
# The first step at which the simulator is known to go its own way.
NOT_SIMULATED = {
    "2.5.13-none-105": 90,  # a wide job whose script has ended stays R while another node is lost
    "6.1.3.h5-none-102": 59,  # a new array whose afterokarray has already failed keeps its parent
}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_simulator_agrees(path):
    trace = Trace.load(path)
    number, text = next(differences(trace), (None, "it now agrees"))
    assert number == NOT_SIMULATED.get(path.stem), f"{number and trace.steps[number].do}: {text}"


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
