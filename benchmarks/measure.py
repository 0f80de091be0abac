"""Timing a command or a poll, with the CPU time that it costs pbs_server."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

TORQUEWATCH = [sys.executable, "-m", "torquewatch"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    server_seconds: float | None = None
    megabytes: float | None = None  # of the largest process

    def __str__(self):
        server = "" if self.server_seconds is None else f"{self.server_seconds:.2f}"
        memory = "" if self.megabytes is None else f"{self.megabytes:,.0f}"
        return f"{self.seconds:9.3f} {server:>9} {memory:>7}"


def print_heading(title):
    print(f"\n{title:<52} {'wall s':>9} {'server s':>9} {'MB':>7}", flush=True)


def print_row(name, cost, remark=""):
    print(f"{name:<52} {cost}  {remark}".rstrip(), flush=True)


def cpu_seconds(pid):
    if pid is None:
        return 0
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def require_planted(planted, findings):
    """A figure counts only if every planted fault was found, each by its own rule."""
    if missed := set(planted.items()) - set(findings):
        sys.exit(f"Planted faults were missed: {sorted(missed)[:10]}")


def time_command(argv, runs, server=None, env=None, before_each=lambda: None, check=None):
    """The median of each figure. Exit status 1 is fine: it means that something is stuck."""
    costs = []
    for _ in range(runs):
        before_each()
        before, started = cpu_seconds(server), time.perf_counter()
        child = subprocess.Popen(
            [*map(str, argv)], stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env
        )
        output, complaint = child.stdout.read(), child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1) or b"Traceback" in complaint:
            sys.exit(f"{argv} exited {child.returncode}: {complaint.decode(errors='replace')}")
        if check:
            check(output)
        costs.append((seconds, cpu_seconds(server) - before, usage.ru_maxrss / 1024))
    seconds, on_server, megabytes = map(statistics.median, zip(*costs, strict=True))
    return Cost(seconds, on_server if server else None, megabytes)
