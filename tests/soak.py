"""An armed daemon on a real cluster, under load and faults, with an outside count of its changes.

    python -m tests.soak CONTROL TORQUEWATCH FOLDER [--minutes 60] [--kill-one-in N]

CONTROL is the lab's control program. TORQUEWATCH is the program as the lab's head node sees it.
FOLDER must be new, and the same on the head node and here. Exits 1 after any wrong change.
With --kill-one-in, the daemon gets SIGKILL just before or after one changing command in N.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.lab.base import NODES
from tests.lab.real import RealLab
from tests.lab.watcher import CHANGING, write_site
from torquewatch.config import WORDS
from torquewatch.errors import ReadError
from torquewatch.torque.xml import parse_jobs

USERS = ("alice", "bob")
RULES = {
    "stage-in-failed": 'after = "15s"\nretry_after = ["30s", "60s"]',
    "job-on-dead-node": 'after = "45s"\nhold_after_requeue = "150s"',
    "orphaned-array": 'after = "60s"',
    **dict.fromkeys(("rm-failure", "scheduler-hold"), 'after = "15s"\nretry_after = "60s"'),
}

# Stands in front of each changing command, so that the count does not rest on the journal.
SPY = """#!/bin/bash
moment=$(( {kill_one_in} ? RANDOM % (2 * {kill_one_in}) : 2 ))
kill_daemon() {{ echo "$1" >> {folder}/kills; kill -9 $PPID; }}
if [ $moment = 0 ]; then kill_daemon before; exit; fi
for job; do :; done
job=${{job//\\\\/}}
printf '%s\\t%s\\t%s\\t%s\\t%s\\n' {command} "$1 $2" "$job" "$(ls {folder}/off | xargs)" \\
    "$(qstat -x "$job" | tr -d '\\n')" >> {folder}/changes
if [ $moment = 1 ]; then {real} "$@"; kill_daemon after; exit; fi
exec {real} "$@"
"""


class Soak:
    def __init__(self, lab, program, folder, seed, kill_one_in):
        self.lab, self.folder, self.random = lab, folder, random.Random(seed)
        self.kinds, self.twice, self.forgotten, self.faults = {}, set(), set(), Counter()
        self.undo = []  # (when, action)
        (folder / "off").mkdir(parents=True)
        (folder / "bin").mkdir()
        (folder / "kills").touch()
        for command in CHANGING:
            real = lab.shell("head", f"command -v {command}").strip()
            spy = SPY.format(command=command, real=real, folder=folder, kill_one_in=kill_one_in)
            self._script(f"bin/{command}", spy)
        self._script("confirm-off", f'#!/bin/sh\ntest -e {folder}/off/"$1"\n')
        config = write_site(
            folder, RULES, allow=WORDS, confirm_off=f"{folder}/confirm-off", poll_interval="5s",
            command_timeout="15s", command_path=[f"{folder}/bin"], budgets={"purge": 50},
        )  # fmt: skip
        start = (
            f"status=137; while [ $status = 137 ]; do {program} run -c {config} & "
            f"echo $! > {folder}/pid; wait $!; status=$?; done 2> {folder}/log; exit $status"
        )
        self.daemon = subprocess.Popen(
            [lab.control_program, "on", "head", "root", "bash", "-c", start]
        )
        self.program, self.config = program, config

    def ask(self, *words):
        argv = [self.program, "-c", str(self.config), *words, "--format", "json"]
        return json.loads(self.lab.run("root", *argv).text(also_fine=[1]))

    def _script(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def on_daemon(self, command):
        return self.lab.shell("head", command.format(pid=(self.folder / "pid").read_text().strip()))

    def memory_mb(self):
        return round(int(self.on_daemon("awk '/VmRSS/ {{print $2}}' /proc/{pid}/status")) / 1024, 1)

    def submit(self):
        lab, user, seconds = self.lab, self.random.choice(USERS), self.random.randint(60, 240)
        marked = f"exec -a run-of-$PBS_JOBID-$RANDOM sleep {seconds}"
        wide = lab.script_on_every_node().replace("3000", str(seconds))
        path = f"{lab.folder}/in{len(self.kinds)}"
        kind, options, script = self.random.choice(
            [
                *[("plain", "", marked)] * 3,
                ("wide", "-l nodes=2:ppn=3", wide),
                ("pinned", f"-l nodes={self.random.choice(NODES)}", marked),
                ("once", "-r n", marked),
                ("array", "-t 1-3%2", "sleep 20"),
                ("stage-in", f"-W stagein={path}.copy@head:{path}", "sleep 10"),
                ("spare", "-a 203701010000", marked),
                ("spare", "-h", marked),
                ("admin-held", "-h", marked),
            ]
        )
        job = lab.submit(user, f"-S /bin/bash -o /dev/null -j oe {options}", script)
        self.kinds[job.partition(".")[0].partition("[")[0]] = kind
        if kind == "stage-in" and self.random.random() < 0.7:
            self.later(self.random.randint(20, 90), lambda: lab.create_file(path))
        if kind == "admin-held":
            lab.batch_hold(job)
            lab.must(user, f"qrls {job}")
        if kind in ("spare", "admin-held", "stage-in"):
            self.later(600, lambda: lab.run("root", "qdel", job))

    def later(self, seconds, action):
        self.undo.append((time.monotonic() + seconds, action))

    def fault(self):
        """Returns how long it lasts. One at a time, so that the cluster keeps working."""
        lab, node = self.lab, self.random.choice(NODES)
        kind = min(
            ("crash", "partition", "crash again", "server restart"), key=self.faults.__getitem__
        )
        self.faults[kind] += 1
        seconds = 20 if kind == "server restart" else self.random.randint(150, 220)
        if kind == "server restart":
            lab.stop_server()
            self.later(seconds, lab.start_server)
        elif kind == "partition":
            lab.unplug(node)
            self.later(seconds, lambda: lab.plug(node))
        else:
            lab.crash(node)
            (self.folder / "off" / node).touch()
            self.later(seconds, lambda: ((self.folder / "off" / node).unlink(), lab.boot(node)))
        return seconds

    def look_for_second_copies(self):
        def running():
            listing = "pgrep -af '^run-of-' | cut -d' ' -f2"
            on = [node for node in NODES if not (self.folder / "off" / node).exists()]
            return {run for node in on for run in self.lab.shell(node, listing).split()}

        # Both must be there twice over, since the nodes are not asked at the same instant.
        jobs = Counter(run.rpartition("-")[0] for run in running() & running())
        self.twice |= {job for job, copies in jobs.items() if copies > 1}

    def look_for_forgotten_holds(self):
        """Nobody else sets an operator's hold here, so each must be in the daemon's sight."""

        def held():
            # A job that was deleted keeps its holds for as long as it is listed.
            listing = self.lab.run("root", "qselect", "-h", "o", "-s", "QHWRE")
            return set(listing.stdout.decode().split())

        if before := held():
            with suppress(ReadError):  # the server is down
                known = {finding["subject"] for finding in self.ask("report")["findings"]}
                self.forgotten |= (before & held()) - known

    def run(self, minutes):
        end, next_fault = time.monotonic() + minutes * 60, time.monotonic() + 90
        while (now := time.monotonic()) < end:
            for due in [due for due in self.undo if due[0] <= now]:
                self.undo.remove(due)
                due[1]()
            if now >= next_fault:
                next_fault = now + self.fault() + self.random.randint(50, 80)
            try:
                if len(self.lab.must("root", "qselect -s Q").split()) < 10:
                    self.submit()
            except (AssertionError, ReadError):
                pass  # the server is down
            self.look_for_second_copies()
            self.look_for_forgotten_holds()
            time.sleep(4)

    def judge(self):
        """Each change, against what this driver knows to have been true."""
        wrong, commands = [], Counter()
        for line in (self.folder / "changes").read_text().splitlines():
            command, options, job_id, off, record = line.split("\t")
            commands[command] += 1
            kind = self.kinds.get(job_id.partition(".")[0].partition("[")[0])
            job = next(iter(parse_jobs(record).values()), None)
            on_dead_node = job and job.state == "R" and set(job.nodes) & set(off.split())
            ours = kind in ("stage-in", "wide")
            right = {
                "qrerun": on_dead_node and kind != "once",
                "qdel": on_dead_node and kind == "once" and options.startswith("-p"),
                "releasehold": options.startswith("-b"),
                "qhold": ours and job is not None and not job.holds and job.state in "QW",
                "qrls": ours and job is not None and job.holds == options[-1],
            }.get(command, ours)
            if not right or kind in ("spare", "admin-held"):
                wrong.append(f"{command} {options} {job_id} ({kind})")
        return commands, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("control", "torquewatch", "folder"):
        parser.add_argument(name)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kill-one-in", type=int, default=0)
    options = parser.parse_args()
    lab = RealLab(options.control)
    try:
        folder = Path(options.folder)
        soak = Soak(lab, options.torquewatch, folder, options.seed, options.kill_one_in)
        time.sleep(20)
        memory_at_start = soak.memory_mb()
        soak.run(options.minutes)
        memory_at_end = soak.memory_mb()
        soak.on_daemon("kill {pid}")
        exit_status = soak.daemon.wait(60)
        events = soak.ask("history", "-n", "1000000")
    finally:
        lab.close()
    commands, wrong = soak.judge()
    results = {
        "jobs": len(soak.kinds),
        "faults": soak.faults,
        "kills": Counter((folder / "kills").read_text().split()),
        "commands": commands,
        "intents in the journal": sum(event["kind"] == "intent" for event in events),
        "repairs": Counter(event["rule"] for event in events if event["kind"] == "repaired"),
        "handed over": sum(event["kind"] == "handed-over" for event in events),
        "left to a person": sum(event["kind"] == "left" for event in events),
        "wrong changes": wrong,
        "ran twice at once": sorted(soak.twice),
        "forgotten holds": sorted(soak.forgotten),
        "memory in MB": [memory_at_start, memory_at_end],
        "daemon's exit status": exit_status,
    }
    print(json.dumps(results, indent=2))
    sys.exit(int(bool(wrong or soak.twice or soak.forgotten or exit_status)))


if __name__ == "__main__":
    main()
