"""The group lists and completes its commands without importing them."""

import subprocess
import sys

import pytest
from click.shell_completion import ShellComplete

from tests.helpers import CHECKOUT
from torquewatch.cli import SUMMARIES, load_command, torquewatch


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_list_of_commands_says_what_each_command_says(name):
    assert load_command(name).help.partition("\n")[0] == SUMMARIES[name]


def test_help_imports_no_command_and_no_library_but_click():
    command = [sys.executable, "-X", "importtime", "-m", "torquewatch", "--help"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"apscheduler", "lxml", "msgspec", "torquewatch.cli.common"}


@pytest.mark.parametrize(
    ("before", "typed", "offered"),
    [([], "rep", ["repair", "report"]), (["report"], "--th", ["--thorough"])],
)
def test_commands_and_their_options_are_completed(before, typed, offered):
    shell = ShellComplete(torquewatch, {}, "torquewatch", "_TORQUEWATCH_COMPLETE")
    assert [item.value for item in shell.get_completions(before, typed)] == offered
