import contextlib
import json
import os
import shutil
import socket
import time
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


def orphan(lab, watch, options="-t 1-2 -a 203701010000"):
    """An array that lost its members after a poll with the same journal had seen them all."""
    parent = lab.submit("alice", options)
    earlier = watch(lab)
    earlier.poll()
    earlier.watchdog.journal.close()
    lab.cluster.lose_members(parent)
    return parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, limit=60):
    deadline = time.monotonic() + limit
    while True:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
