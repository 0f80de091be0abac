"""The priority of each line, when stderr leads to journald."""

import os
import socket
import subprocess
import sys

import pytest

from tests.helpers import CHECKOUT

PROGRAM = """
from torquewatch.daemon.log import log, start_logging
start_logging(False)
log.error("a\\n<6>b"), log.warning("c"), log.info("d")
"""


@pytest.mark.parametrize(
    ("variable", "value", "prefixed"),
    [("JOURNAL_STREAM", "", True), ("NOTIFY_SOCKET", "", True), ("JOURNAL_STREAM", "1:1", False)],
    ids=["named", "systemd-219", "inherited"],
)
def test_lines_carry_their_priority_only_for_journald(variable, value, prefixed):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        status = os.fstat(theirs.fileno())
        env = {variable: value or f"{status.st_dev}:{status.st_ino}"}
        argv = [sys.executable, "-c", PROGRAM]
        subprocess.run(argv, stderr=theirs, env=env, cwd=CHECKOUT, check=True)
        lines = ours.recv(9999).decode().splitlines()
    if prefixed:
        assert lines == ["<3>error: a\\n<6>b", "<4>warning: c", "<6>info: d"]
    else:
        assert [line[:4].isdecimal() for line in lines] == [True] * 3
