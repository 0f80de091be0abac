"""The short form of events, in `history` and in the daemon's log."""

import json
import logging
import shlex

import pytest

from tests.helpers import cli, failed_stage_in
from torquewatch.daemon.log import log_poll
from torquewatch.outputs.history import event_line, short_lines
from torquewatch.system.process import Result


@pytest.fixture
def held(sim, watch):
    """A watcher whose last poll has held a job."""
    watcher = watch(sim)
    failed_stage_in(sim)
    watcher.until(lambda: watcher.changes)
    return watcher


def history(watcher, *words):
    return cli("history", *words, config=watcher.config_path).stdout


def test_a_hold_is_one_line_with_every_command(held):
    (line,) = short_lines(held.last.events)
    assert line.startswith("1.head [stage-in-failed] decided: hold: stage-in failed")
    assert line.split("; ran: ")[1:] == [shlex.join(argv) for argv in held.changes]


def test_history_is_short_unless_asked(held):
    found, hold = history(held).splitlines()
    assert "found: stage-in failed" in found
    assert "; wait: " in found
    assert history(held, "-n", 1) == f"{hold}\n"
    assert len(history(held, "--all").splitlines()) == len(held.events) == 9
    assert len(json.loads(history(held, "--format", "json"))) == 9
    assert all(event_line(event) in history(held, "1") for event in held.events)


@pytest.mark.parametrize(("every_event", "lines"), [(False, 1), (True, 7)])
def test_the_log_is_short_unless_asked(held, caplog, every_event, lines):
    caplog.set_level(logging.INFO, "torquewatch")
    log_poll(held.last, every_event)
    assert sum(line.startswith("1.head") for line in caplog.messages) == lines


@pytest.mark.parametrize("command", ["qhold", "qalter"])
@pytest.mark.parametrize(("status", "takes_effect"), [(0, False), (1, False), (1, True)])
def test_a_command_that_went_wrong_keeps_its_events(sim, watch, command, status, takes_effect):
    def go_wrong(argv, run):
        if argv[0] != command:
            return run()
        if takes_effect:
            run()
        return Result(argv, status)

    watcher = watch(sim)
    watcher.intercept = go_wrong
    failed_stage_in(sim)
    watcher.watch(600)
    first = next(n for n, event in enumerate(watcher.events) if event.text.startswith(command))
    lines = short_lines(watcher.events)
    assert all(event_line(event) in lines for event in watcher.events[first : first + 2])
    for event in watcher.events:
        if event.kind == "intent" or event.detail.get("outcome") == "failed":
            assert any(event.text in line for line in lines)


def test_a_command_that_a_crash_cut_off_is_not_shown_as_run(held):
    _, intent = short_lines(held.last.events[:2])
    assert intent.endswith("intent: qhold -h o 1.head")
