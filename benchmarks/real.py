"""Fills an installed TORQUE with jobs, and times torquewatch beside its peers.

Run it as root on the head node of a test cluster with no scheduler. It submits up to 100,000
jobs, holds and releases some of them, and leaves them in the queue.
"""

import argparse
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peers
from benchmarks.measure import TORQUEWATCH, Cost, print_heading, print_row, time_command
from torquewatch.torque import pbs_python

NAME = "benchmark"
_POLLS = 10  # so that one of them is a survey
_ARRAY = 500


def ids(*options):
    return subprocess.run(
        ["qselect", *options], capture_output=True, text=True, check=True
    ).stdout.split()


def load(size, mix, user):
    account, present = pwd.getpwnam(user), len(ids())
    if present != len(ids("-u", user)):
        sys.exit("This server has other users' jobs. Use a test cluster.")

    def submit(number, *options):
        request = f"nodes={1 + number % 3}:ppn={1 + number % 4},walltime={1 + number % 7}:00:00"
        environment = ["-v", ",".join(f"V{n}={'x' * 95}" for n in range(30))]
        large = mix == "environments" or number % 4 == 0
        command = [
            "qsub",
            "-N",
            NAME,
            "-l",
            request,
            *options,
            *environment * large,
            *["-h"] * (number % 5 == 0),
        ]
        subprocess.run(
            command,
            input=b"sleep 1\n",
            stdout=subprocess.DEVNULL,
            check=True,
            user=user,
            group=account.pw_gid,
            cwd=account.pw_dir,
        )

    if mix == "arrays":
        while present + _ARRAY <= size - size // 10:
            submit(present // _ARRAY + 1, "-t", f"1-{_ARRAY}")
            present += _ARRAY
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(submit, range(present, size)))


def measure(size, folder, server, options):
    runs = 3 if size <= 20_000 else 1
    print_heading(f"{len(ids()):,} jobs, {options.mix}")
    costs = {
        name: time_command(command, runs, server, env)
        for name, command, env in peers.available(options)
    }
    for name, cost in costs.items():
        print_row(f"peer: {name}", cost)
    best = min(costs.values(), key=lambda cost: cost.seconds, default=None)

    def row(name, cost):
        ratio = f"{best.seconds / cost.seconds:.1f}x the fastest peer" if best else ""
        print_row(name, cost, ratio)

    for reader in ["commands", *["pbs_python"] * pbs_python.is_installed()]:
        config = folder / f"{reader}-{size}.toml"
        config.write_text(f'reader = "{reader}"\nstate_dir = "{config.with_suffix("")}"\n')
        row(
            f"report, through {reader}",
            time_command([*TORQUEWATCH, "report", "-c", config], 3, server),
        )
        polls = [sys.executable, "-m", "benchmarks.daemon_polls", config, str(server), str(_POLLS)]
        row(f"daemon's poll, through {reader}", Cost(*json.loads(subprocess.check_output(polls))))
    torquewatch, capture = (
        [*TORQUEWATCH, "-c", folder / f"commands-{size}.toml"],
        folder / "capture",
    )
    for words in (
        ["explain", ids("-s", "Q")[-1]],
        ["fits", "-l", "nodes=2:ppn=4"],
        ["capture", capture],
    ):
        cost = time_command(
            [*torquewatch, *words],
            3,
            server,
            before_each=lambda: shutil.rmtree(capture, ignore_errors=True),
        )
        print_row(words[0], cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--user", required=True, help="the account that submits the jobs")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 20_000, 100_000])
    parser.add_argument("--mix", choices=["queued", "arrays", "environments"], default="queued")
    parser.add_argument("--load-only", action="store_true")
    peers.add_options(parser)
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("Run this as root.")
    server = int(subprocess.check_output(["pgrep", "-ox", "pbs_server"]))
    with tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            load(size, options.mix, options.user)
            if not options.load_only:
                measure(size, Path(folder), server, options)


if __name__ == "__main__":
    main()
