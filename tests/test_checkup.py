"""`check`, against the simulator."""

import sqlite3

import pytest

from tests.helpers import cli
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import write_site
from torquewatch.checkup import check_everything


def test_check_names_each_fault_with_its_fix(live, tmp_path):
    config = write_site(tmp_path)
    assert cli("check", config=config).exit_code == 0
    live.user = "alice"
    result = cli("check", config=config)
    assert (result.exit_code, "set server managers += alice@head" in result.stdout) == (3, True)
    config = write_site(tmp_path, allow=["requeue"], confirm_off="/no/such/program")
    result = cli("check", config=config)
    assert (result.exit_code, "/no/such/program cannot be run" in result.stdout) == (2, True)


def test_check_notices_a_moab_that_requeues_by_itself(watch):
    lab = SimulatedLab(scheduler="moab")
    lab.cluster.scheduler.settings["JOBACTIONONNODEFAILURE"] = "REQUEUE"
    checks = check_everything(watch(lab).watchdog)
    assert [check.level for check in checks if "JOBACTIONONNODEFAILURE" in check.text] == ["fault"]


@pytest.mark.parametrize(("version", "status"), [("3.7.17", 2), ("3.15.2", 2), ("3.16.0", 0)])
def test_check_names_an_sqlite_that_is_too_old(live, tmp_path, monkeypatch, version, status):
    monkeypatch.setattr(sqlite3, "sqlite_version", version)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    result = cli("check", config=write_site(tmp_path))
    assert result.exit_code == status
    for words in (f"SQLite {version}, and the journal needs 3.16", "from the archive"):
        assert (words in result.stdout) == bool(status)
