import os
import time

import pytest
from hypothesis import HealthCheck, settings

from tests.lab.real import RealLab
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Watcher
from torquewatch.system.clock import Clock

REAL_LAB = os.environ.get("TORQUEWATCH_LAB")
SIMULATED = ("6.1.3+maui", "6.1.3+moab", "2.5.13+none")

# `make test` leaves out the tests whose ids contain one of these; `make test-slow` runs them.
SLOW = (
    "tests/contract/",
    "daemon/test_loop.py",
    "daemon/test_monitoring.py::test_a_failure_fires_an_alert",
    "daemon/test_schedule.py",
    "differential/test_traces.py",
    "plan/test_agreement.py::test_they_agree_whatever",
    "reading/test_large_queues.py",
    "scenarios/test_dead_wood.py",
    "scenarios/test_drain.py",
    "scheduler/test_pbs_sched.py::test_a_job_that_waits_for_hours",
    "torque/test_parsers.py::test_damaged",
)
LONG_SCENARIOS = (
    "test_array_members",
    "test_dead_node",
    "test_own_holds",
    "test_scheduler_holds",
    "test_stage_in",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Marks the slow tests. Of a long scenario, only the first flavour stays in the quick set."""
    for item in items:
        flavour = item.callspec.params.get("lab") if hasattr(item, "callspec") else None
        repeated = flavour in SIMULATED[1:] and item.path.stem in LONG_SCENARIOS
        if repeated or any(part in item.nodeid for part in SLOW):
            item.add_marker("slow")


@pytest.fixture(autouse=True, scope="session")
def _as_the_recordings_were_made():
    os.environ["TZ"] = "UTC"
    time.tzset()
    os.umask(0o022)


@pytest.fixture(params=["real"] if REAL_LAB else SIMULATED)
def lab(request):
    """Each flavour of the simulator, or the real cluster that TORQUEWATCH_LAB controls."""
    if REAL_LAB:
        real = RealLab(REAL_LAB)
        request.addfinalizer(real.close)
        return real
    return SimulatedLab(*request.param.split("+"))


@pytest.fixture
def sim():
    return SimulatedLab()


@pytest.fixture
def watch(tmp_path):
    return lambda lab, **settings: Watcher(lab, tmp_path, **settings)


@pytest.fixture
def live(sim, monkeypatch):
    """Points the command line at the simulator. Set `live.user` to act as someone else."""
    sim.user = "root"
    monkeypatch.setattr(
        "torquewatch.system.process.SystemRunner.run",
        lambda _, *call: sim.runner(sim.user).run(*call),
    )
    monkeypatch.setattr("torquewatch.watchdog.own_identity", lambda: f"{sim.user}@head")
    for name in ("wall", "monotonic", "boot_id", "sleep"):
        monkeypatch.setattr(Clock, name, staticmethod(getattr(sim.clock, name)))
    return sim
