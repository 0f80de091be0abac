"""Runs another Python reader of the queue: python peers.py NAME [SAVED-QSTAT-F]

The peers are not part of this project. Name a Python that can import them with --peer-python,
and any folders that it needs with --peer-path.
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def listing():
    if len(sys.argv) > 2:
        return Path(sys.argv[2]).read_text()
    return subprocess.run(["qstat", "-f", "-t"], capture_output=True, text=True, check=True).stdout


def aiida():
    from aiida.schedulers.plugins.torque import TorqueScheduler

    return TorqueScheduler()._parse_joblist_output(0, listing(), "")


def vsc():
    from vsc.pbs.qstat import QstatParser

    return QstatParser(defaultdict(lambda: 1)).parse(listing())


PEERS = {"aiida": "aiida.schedulers.plugins.torque", "vsc": "vsc.pbs.qstat"}


def add_options(parser):
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peer-path", action="append", default=[])


def available(options):
    """Each peer that can be imported, as (name, command, environment)."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(options.peer_path)}
    for name, module in PEERS.items():
        probe = [options.peer_python, "-c", f"import {module}"]
        if subprocess.run(probe, env=env, capture_output=True).returncode == 0:
            yield name, [options.peer_python, "-P", __file__, name], env


if __name__ == "__main__":
    if not {"aiida": aiida, "vsc": vsc}[sys.argv[1]]():
        raise RuntimeError("the peer read no jobs")
