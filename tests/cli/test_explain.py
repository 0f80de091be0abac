"""`explain`, on recordings and against the simulator."""

import pytest

from tests.cli.helpers import run
from tests.helpers import RECORDINGS, cli, failed_stage_in


@pytest.mark.parametrize(
    ("recording", "job", "words"),
    [
        ("stage-in", "1", "stage-in-failed"),
        ("stage-in", "2.head", "its start time, 2099-01-01"),
        ("stage-in", "4", "it is running on node0"),
        ("stage-in-held", "1", "an operator's hold"),
        ("arrays-healthy", "1[]", "3 held, 2 running"),
        ("arrays-healthy", "1[4]", "slot limit"),
        ("arrays-healthy", "3", "a dependency (afterok) on job 2, which is running"),
        ("array-routed", "1[]", "routing from queue feed"),
        ("scheduler-holds", "2", "a person may have set the hold"),
        ("scheduler-holds", "4", "qrls 4.head"),
        ("scheduler-holds", "7", "number 2 of 5 eligible"),
        ("never-fits", "8", "12 nodes"),
        ("rm-failure", "1", "the scheduler's defer hold: RMFailure"),
    ],
)
def test_explain(recording, job, words):
    result = cli("explain", job, "--from", RECORDINGS / "torque-6.1.3" / recording)
    assert words in result.stdout
    assert len(result.stdout.splitlines()) <= 24


def test_explain_reads_one_job_and_says_what_was_done(live, armed):
    failed_stage_in(live)
    array = live.submit("bob", "-t 1-2 -a 203701010000")
    live.cluster.lose_members(array)
    armed.watch(400)
    text = run(armed, "explain", "1").stdout
    assert "qhold -h o 1.head" in text
    assert "released in" in text
    assert "orphaned-array" in run(armed, "explain", "2[]").stdout
    assert run(armed, "explain", "99").exit_code == 2


def test_an_owner_can_explain_their_own_job(live, armed):
    failed_stage_in(live)
    live.user = "alice"
    text = run(armed, "explain", "1").stdout
    assert "a stage-in that failed" in text
    assert "no operator's rights" in text
