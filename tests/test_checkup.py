"""`check`, against the simulator."""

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
