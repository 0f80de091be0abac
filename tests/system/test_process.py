"""The runner, with real child processes."""

import tracemalloc
from pathlib import Path

import pytest

from tests.helpers import eventually
from torquewatch.system import process
from torquewatch.system.errors import TooLargeError
from torquewatch.system.process import SystemRunner


def test_a_hung_command_is_ended_with_its_children(tmp_path):
    result = SystemRunner().run(["sh", "-c", f"sleep 600 & echo $! > {tmp_path}/pid; wait"], 1)
    assert result.cut == "timeout"
    state = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/stat")
    eventually(lambda: not state.exists() or " Z " in state.read_text())


def test_endless_output_is_refused(monkeypatch):
    monkeypatch.setattr(process, "OUTPUT_LIMIT", 2**20)
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError):
            SystemRunner().run(["yes"], 600).text()
        assert tracemalloc.get_traced_memory()[1] < 1.25 * process.OUTPUT_LIMIT
    finally:
        tracemalloc.stop()


def test_large_input_and_output_do_not_block_each_other():
    assert SystemRunner().run(["cat"], 60, b"x" * 10**6).stdout == b"x" * 10**6


def test_children_inherit_nothing_that_misleads(monkeypatch):
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "PBS_QSTAT_NO_COMPLETE"):
        monkeypatch.setenv(name, "inherited")
    assert "inherited" not in SystemRunner().run(["env"], 60).text()
