"""A new scheduler is one file."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import torquewatch
from tests.helpers import cli
from tests.lab.watcher import write_site
from torquewatch.scheduler import kinds, known, wrote_comment

NEW_FILE = """
from torquewatch.scheduler.interface import Scheduler

class Other(Scheduler):
    kind = title = "other"
    def is_here(self, run):
        return True

SCHEDULER = Other()
"""
USE_IT = """
import sys, torquewatch.scheduler
torquewatch.scheduler.__path__.append(sys.argv[1])
from torquewatch.scheduler.connect import Connection
from torquewatch.settings.config import Config
from torquewatch.settings.toml_file import convert
from torquewatch.simulator.cluster import SimulatedCluster
from torquewatch.system.process import Commands

commands = Commands(SimulatedCluster("6.1.3", "none").runner("root"), 10)
print(Connection(commands, "auto").policy().kind)
print(convert({"scheduler": "other"}, Config, "").scheduler)
"""


def test_one_new_file_is_recognised_and_can_be_configured(tmp_path):
    (tmp_path / "other.py").write_text(NEW_FILE)
    printed = subprocess.check_output([sys.executable, "-c", USE_IT, tmp_path], text=True)
    assert printed.split() == ["other", "other"]


def test_no_other_file_compares_with_a_schedulers_name():
    package, names = Path(torquewatch.__file__).parent, {s.kind for s in known()}
    found = [
        f"{path}:{node.lineno}"
        for path in package.rglob("*.py")
        if path.parent.name not in ("scheduler", "simulator")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert found == []


@pytest.mark.parametrize("kind", kinds())
def test_every_name_works_in_the_config_and_in_an_example(tmp_path, kind):
    example = f'[[must_match]]\nscheduler = "{kind}"\njobs = [{{}}]\n'
    rule = f'description = "d"\nsummary = "s"\nadvice = "a"\n[when]\nstate = "Q"\n{example}'
    config = write_site(tmp_path, {"mine": rule}, scheduler=kind)
    assert cli("rules", "test", "mine", config=config).exit_code == 0


def test_a_misspelt_name_gets_the_nearest(tmp_path):
    result = cli("rules", "test", config=write_site(tmp_path, scheduler="pbs-sched"))
    assert (result.exit_code, "'pbs_sched'" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("comment", "by_a_scheduler"),
    [
        ("Not Running - PBS Error: Unknown node-attribute", True),
        ("Job started on Mon Jan 04 at 14:08", True),
        ("cannot start job - RM failure", True),
        ("19 nodes unavailable to start reserved job after 1 seconds", True),
        ("ask me first. Not Running: on purpose", False),
    ],
)
def test_a_comment_is_known_by_how_it_begins(comment, by_a_scheduler):
    assert wrote_comment(comment) is by_a_scheduler
