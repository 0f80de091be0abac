import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from torquewatch.cli import torquewatch

CHECKOUT = Path(__file__).parent.parent
RECORDINGS = CHECKOUT / "tests/data/recordings"
NO_CONFIG = CHECKOUT / "examples/torquewatch.toml"


def cli(*words, stdin=None, config=NO_CONFIG):
    arguments = ["--config", str(config), *map(str, words)]
    return CliRunner().invoke(torquewatch, arguments, input=stdin, catch_exceptions=False)


def report_from(folder, **options):
    return json.loads(cli("report", "--from", folder, "--format", "json", **options).stdout)


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        reason = f"{', '.join(missing)} is not installed"
        assert not os.environ.get("TORQUEWATCH_REQUIRE_PROGRAMS"), reason
        pytest.skip(reason)


def failed_stage_in(lab, user="alice"):
    return lab.start(user, "-W stagein=in.dat@head:/data/in.dat")
