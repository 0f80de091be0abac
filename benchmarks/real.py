"""Fills an installed TORQUE with jobs, and times torquewatch beside its peers.

Run it as root on the head node of a test cluster with no scheduler. It submits up to 100,000
jobs, starts, holds and releases some of them, and leaves them in the queue.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import load, peers
from benchmarks.measure import (
    TORQUEWATCH,
    Cost,
    print_heading,
    print_row,
    require_planted,
    time_command,
)

READERS = ("libtorque", "pbs_python", "commands")


def measure(size, folder, server, options):
    runs, planted = 3 if size <= 20_000 else 1, load.planted()
    print_heading(f"{len(load.ids()):,} jobs, {options.mix}")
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

    def check(output):
        require_planted(
            planted, [(f["subject"], f["rule"]) for f in json.loads(output)["findings"]]
        )

    for reader in options.readers:
        load.fail_the_stage_ins()
        config = folder / f"{reader}-{size}.toml"
        config.write_text(f'reader = "{reader}"\nstate_dir = "{config.with_suffix("")}"\n')
        report = [*TORQUEWATCH, "report", "-c", config, "--format", "json"]
        times = runs if reader == "commands" else 3
        row(f"report, through {reader}", time_command(report, times, server, check=check))
        polls = [sys.executable, "-m", "benchmarks.daemon_polls", config, str(server), options.user]
        first, later = json.loads(subprocess.check_output(polls))
        row(f"daemon's first poll, through {reader}", Cost(*first))
        row(f"daemon's later polls, through {reader}", Cost(*later))
    if "libtorque" in options.readers:
        measure_other_commands(folder / f"libtorque-{size}.toml", server, planted)


def measure_other_commands(config, server, planted):
    capture, by_rule = config.with_name("capture"), {rule: job for job, rule in planted.items()}
    for name, words in {
        "explain, a healthy job": ["explain", load.ids("-s", "Q")[-2].partition(".")[0]],
        "explain, a job that never fits": ["explain", by_rule["never-fits"]],
        "explain, a failed stage-in": ["explain", by_rule["stage-in-failed"]],
        "fits": ["fits", "-l", "nodes=2:ppn=4"],
        "the submit filter": ["fits", "--filter", "-l", "nodes=2:ppn=4"],
        "capture": ["capture", capture],
    }.items():
        command = [*TORQUEWATCH, "-c", config, *words]
        cost = time_command(command, 3, server, before_each=lambda: shutil.rmtree(capture, True))
        print_row(name, cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--user", required=True, help="the account that submits the jobs")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 20_000, 100_000])
    parser.add_argument("--mix", choices=load.MIXES, default=load.MIXES[0])
    parser.add_argument("--running", type=int, default=300, help="jobs to start on the free nodes")
    parser.add_argument("--readers", nargs="*", choices=READERS, default=["libtorque", "commands"])
    peers.add_options(parser)
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("Run this as root.")
    server = int(subprocess.check_output(["pgrep", "-ox", "pbs_server"]))
    with tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            load.load(size, options.mix, options.user, options.running)
            measure(size, Path(folder), server, options)


if __name__ == "__main__":
    main()
