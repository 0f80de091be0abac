"""`status` and `history`, against the simulator."""

from tests.cli.helpers import run
from tests.helpers import failed_stage_in


def test_status_does_not_call_a_cluster_healthy_that_it_cannot_see(live, armed):
    armed.poll()
    assert run(armed, "status").stdout.endswith("for a person  nothing\n")
    live.stop_server()
    armed.poll()
    assert run(armed, "status").stdout.endswith("nothing that is known\n")


def test_history_tells_the_whole_story(live, armed):
    failed_stage_in(live)
    armed.watch(400)
    story = run(armed, "history", "1").stdout
    parts = (
        "evidence: state=W",
        "decided: hold",
        "intent: qhold -h o 1.head",
        "before: state=W",
        "command: exited 0",
        "after: state=H",
    )
    assert sorted(parts, key=story.index) == list(parts)
    assert "hold 1999/2000" in run(armed, "status").stdout
