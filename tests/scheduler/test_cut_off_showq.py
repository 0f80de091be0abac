"""A scheduler's list that is not whole says so, and absence from it proves nothing."""

import re
import shutil

import pytest

from tests.helpers import RECORDINGS, cli
from torquewatch.reading.saved import read_saved
from torquewatch.scheduler.maui import SCHEDULER, parse_showhold
from torquewatch.simulator.scheduler_commands import showhold
from torquewatch.system.errors import CutOffError
from torquewatch.system.process import Commands, Result

TRUNCATED = "\nNOTE:  output truncated\n"
SHOWHOLD = "         JOBNAME      HOLDS\n\n               1                Batch  Defer        \n"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RECORDINGS / "torque-6.1.3/rm-failure", tmp_path / "copy")


def without_job_1(text):
    return re.sub(r"(?m)^1 .*\n", "", text)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda text: without_job_1(text) + TRUNCATED, "cut its list off"),
        (without_job_1, "could be read"),
        (lambda text: text.replace("IDLE JOBS", ""), "no list of eligible jobs"),
    ],
)
def test_a_saved_showq_that_is_not_whole_is_not_known(folder, change, why):
    assert not read_saved(folder).schedule.incomplete
    (folder / "showq.out").write_text(change((folder / "showq.out").read_text()))
    result = cli("report", "--from", folder)
    assert result.stdout.partition("Not known")[2].count(why) == 1
    assert result.exit_code == 3
    assert "unknown-to-scheduler" not in result.stdout


def test_a_saved_showhold_gives_the_holds_that_showq_lost(folder):
    whole = read_saved(folder).schedule.jobs["1"]
    (folder / "showq.out").write_text(without_job_1((folder / "showq.out").read_text()) + TRUNCATED)
    (folder / "showhold.out").write_text(SHOWHOLD)
    found = read_saved(folder).schedule.jobs["1"]
    assert (found.holds, found.hold_reason) == (whole.holds, whole.hold_reason)


def test_moabs_list_of_blocked_jobs_is_not_the_whole_queue(folder):
    (folder / "showq--xml.out").write_text('<Data><queue count="0" option="blocked"/></Data>')
    assert "no list of active or eligible" in read_saved(folder).schedule.incomplete


@pytest.mark.parametrize("text", ["", "ERROR: no\n", SHOWHOLD[:-20]])
def test_part_of_showhold_is_not_taken_for_all(text):
    with pytest.raises(CutOffError):
        parse_showhold(text)


class CutOff:
    """A Maui whose showq has room for one job, and which holds job 3."""

    def __init__(self, sim, *options):
        self.sim, self.commands, self.total = sim, [], 3
        for _ in range(3):
            sim.submit("alice", " ".join(("-h", *options)))
        sim.batch_hold("3")
        sim.cluster.scheduler.showq_room = 1
        self.maui = SCHEDULER.reader(SCHEDULER, Commands(self, 10))

    def run(self, argv, timeout, stdin=b""):
        self.commands.append(argv[0])
        if argv[0] == "showhold":
            return Result(argv, 0, showhold(self.sim.cluster.scheduler, []).encode())
        result = self.sim.run("root", *argv)
        output = result.stdout.replace(b"total_jobs = 3", b"total_jobs = %d" % self.total)
        return Result(argv, result.status, output, result.stderr)


def test_showhold_gives_the_holds_and_the_list_stays_incomplete(sim):
    schedule = CutOff(sim).maui.read(0)
    assert schedule.jobs.keys() == {"1", "3"}
    assert schedule.jobs["3"].scheduler_holds == {"batch"}
    assert schedule.incomplete


def test_showhold_is_not_run_where_it_could_overflow_maui(sim):
    cut = CutOff(sim)
    cut.total = 30_000
    assert "jobs that Maui holds may be missing" in cut.maui.read(0).incomplete
    assert "showhold" not in cut.commands
    assert cut.maui.read(0, only="3").jobs["3"].scheduler_holds == {"batch"}
    assert cut.maui.read(0, only="2").jobs["2"].holds == set()
    assert "9" not in cut.maui.read(0, only="9").jobs


def test_an_account_cannot_pass_for_checkjobs_error(sim):
    assert "3" in CutOff(sim, "-A 'cannot locate job'").maui.read(0).jobs
