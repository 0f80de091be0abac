"""A real TORQUE, driven through a control program. docs/contributing.md has its interface."""

import os
import re
import shlex
import sys
import time
import uuid
from dataclasses import dataclass, replace

from tests.lab.base import NODES, Lab
from torquewatch.cluster.units import clock_text
from torquewatch.simulator.cluster import CONFIRM_OFF
from torquewatch.system.clock import Clock
from torquewatch.system.process import Result, SystemRunner

_NOT_FOUND = 127


class LabClock(Clock):
    """The head node's clock, which may run a whole number of times too fast."""

    def __init__(self, read):
        first = self._sample(read)
        time.sleep(2)
        self._here, self._there = self._sample(read)
        self.speed = round((self._there - first[1]) / (self._here - first[0]))

    @staticmethod
    def _sample(read):
        """The quickest of a few readings, since a slow one is off by its delay."""
        readings = [(time.monotonic(), read(), time.monotonic()) for _ in range(5)]
        _, there, here = min(readings, key=lambda reading: reading[2] - reading[0])
        return here, there

    def wall(self):
        return self._there + self.monotonic()

    def monotonic(self):
        return (time.monotonic() - self._here) * self.speed

    def sleep(self, seconds):
        time.sleep(seconds / self.speed)


class RealLab(Lab):
    def __init__(self, control):
        self.control_program, self._system = control, SystemRunner()
        self.folder = f"/tmp/torquewatch-lab-{uuid.uuid4().hex[:8]}"
        self.control("up")
        self.clock = LabClock(lambda: float(self.must("root", "date +%s.%N")))
        self.version = re.search(r"pbs_version = (\S+)", self.must("root", "qstat -B -f"))[1]
        self.scheduler = "maui" if self.run("root", "showq", "--version").ok else "none"
        self.home_inside = self.shell("head", "pgrep -a pbs_server").split(" -d ")[1].split()[0]
        self.torque_home = self.control("home").strip()  # as this machine sees it
        self.shell("head", f"mkdir -m 1777 {self.folder}")
        self.wait_until(lambda: all(node.usable and node.rectime for node in self.nodes().values()))
        self.clock.sleep(6)  # until the scheduler has seen them too

    def close(self):
        self._on("head", "root", ["rm", "-r", self.folder])
        self.control("down")

    def control(self, *words):
        result = self._system.run([self.control_program, *words], 120)
        assert result.ok, result.problem
        return result.text()

    def _on(self, host, user, argv, stdin=b"", timeout=60):
        result = self._system.run([self.control_program, "on", host, user, *argv], timeout, stdin)
        return replace(
            result, argv=argv, cut="missing" if result.status == _NOT_FOUND else result.cut
        )

    def shell(self, host, script):
        return self._on(host, "root", ["bash", "-c", script]).text(also_fine=[1])

    def run(self, user, *argv, stdin=""):
        return self._on("head", user, argv, stdin.encode())

    def runner(self, user):
        return _Runner(self, user)

    def read_all(self, commands):
        """The time, and what each command prints for root. One shell is quicker than several."""
        script = "; printf '\\0'; ".join(["set -f; date +%s", *commands])
        now, *outputs = self.shell("head", f"{script}; true").split("\0")
        return int(now), outputs

    def is_on(self, node):
        return self._on(node, "root", ["true"]).ok

    def crash(self, node):
        self.control("crash", node)

    def boot(self, node):
        self.control("boot", node)

    def unplug(self, node):
        self.control("unplug", node)

    def plug(self, node):
        self.control("plug", node)

    def _kill(self, program):
        """The head node has a process namespace of its own, so this finds only the lab's."""
        self.shell("head", f"kill -9 $(pgrep -x {program})")
        self.clock.sleep(2)

    def stop_server(self):
        self._kill("pbs_server")

    def start_server(self):
        self.control("start", "pbs_server")
        self.wait_until(lambda: self.run("root", "qstat", "-B").ok)

    def stop_scheduler(self):
        self._kill("maui")

    def start_scheduler(self):
        self.control("start", "maui")

    def pause_scheduler(self):
        self.must("root", "schedctl -s")

    def set_defer_time(self, seconds):
        self.must("root", f"changeparam DEFERTIME {clock_text(seconds)}")

    def create_file(self, path):
        self.shell("head", f"echo data > {shlex.quote(path)}")

    def _mom_file(self, node, name, text):
        path = f"{self.home_inside}/mom_priv/{name}"
        self.shell(node, f"echo {shlex.quote(text)} >> {path}; chmod 755 {path}")
        return path

    def _configure_mom(self, node, lines):
        self._mom_file(node, "config", lines)
        self.shell(node, "kill -HUP $(pgrep -ox pbs_mom)")

    def fail_health_check(self, node):
        self.must("root", "qmgr -c 'set server down_on_error = true'")
        check = self._mom_file(node, "check", "#!/bin/sh\necho ERROR scratch is full")
        self._configure_mom(
            node, f"$node_check_script {check}\n$node_check_interval 1\n$down_on_error 1"
        )

    def _report_every(self, node, seconds):
        self._configure_mom(node, f"$status_update_time {seconds}")

    def fail_prologue(self, node):
        self._mom_file(node, "prologue", "#!/bin/sh\nexit 3")

    def eat_jobs(self, node):
        self._mom_file(node, "prologue", "#!/bin/sh\nexit 1")

    def ignore_walltime(self, node):
        self.must("root", "qmgr -c 'set server job_stat_rate = 5'")
        self._configure_mom(node, "$ignwalltime true")

    def hang_stage_out(self, node):
        """Its copy of a job's output is made by a program that never ends."""
        self.shell(
            node,
            f"printf '#!/bin/sh\\nsleep 3000\\n' > {self.folder}/cp; chmod 755 {self.folder}/cp",
        )
        self.shell(node, f"mount --bind {self.folder}/cp /bin/cp")

    def lose_members(self, parent):
        self.wait_until(lambda: self.must("root", f"qstat -t {shlex.quote(parent)}"))
        self.stop_server()
        self.shell("head", f"rm {self.home_inside}/server_priv/jobs/{parent.partition('[')[0]}-*")
        self.start_server()

    def runs_of(self, job_id):
        """Each (node, run) that really has a process of this job."""
        listing = f"pgrep -af '^run-of-{job_id}-' | cut -d' ' -f2"
        return {
            (node, run)
            for node in NODES
            if self.is_on(node)
            for run in self.shell(node, listing).split()
        }

    def script_on_every_node(self):
        rank = 'exec -a "$0" sleep 3000'
        pbsdsh = self.shell("head", "command -v pbsdsh").strip()
        return f"{pbsdsh} -u /bin/bash -c '{rank}' run-of-$PBS_JOBID-$RANDOM"


@dataclass(frozen=True)
class _Runner:
    lab: RealLab
    user: str

    def run(self, argv, timeout, stdin=b""):
        if argv[0] == CONFIRM_OFF:
            return Result(argv, int(self.lab.is_on(argv[1])))
        if argv[0] == sys.executable and (path := os.environ.get("PYTHONPATH")):
            argv = ["env", f"PYTHONPATH={path}", *argv]  # for pbs_python
        return self.lab._on("head", self.user, argv, stdin, timeout)
