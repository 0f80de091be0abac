"""Keeps a real cluster busy with varied, healthy work, and prints every finding that it raises.

python -m tools.healthy CONTROL [--hours H] [--seed N]
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.lab.real import RealLab
from tests.lab.watcher import Watcher

_MOST_JOBS = 45
_SETUP = """
set node node03 properties = fat
create queue feed queue_type=route,route_destinations=short
create queue short queue_type=execution,enabled=true,started=true,max_user_queuable=3
set queue short resources_default.walltime = 00:30:00
set queue feed enabled = true
set queue feed started = true
create queue fat queue_type=execution,enabled=true,started=true,resources_default.neednodes=fat
set queue fat resources_default.walltime = 01:00:00
"""
_KINDS = (
    "", "", "-l nodes=1:ppn=4", "-l nodes=3:ppn=4", "-l nodes=2:ppn=2", "-l mem=15gb", "-q fat",
    "-q feed", "-q feed", "-t 1-6%2", "-t 1-4", "-l walltime=20:00:00", "-l nodes=1:fat",
    "-l nodes=node02", "-l vmem=2gb", "-W stagein=/tmp/in-{user}@head:/etc/hostname",
)  # fmt: skip


def submit_some(lab, draw, to_release):
    user = draw.choice(["alice", "bob"])
    script = f"sleep {draw.choice([5, 60, 200, 500])}; exit {draw.choice([0] * 9 + [1])}"
    options = f"-o /dev/null -e /dev/null {draw.choice(_KINDS).format(user=user)}"
    if draw.random() < 0.1:
        options += f" -a {time.strftime('%Y%m%d%H%M', time.gmtime(lab.clock.wall() + 900))}"
    job = lab.submit(user, f"-h {options}", script)
    if draw.random() < 0.3 and "-q feed" not in options:
        held = draw.random() < 0.4
        depend = f"-W depend=afterany{'array' * ('[' in job)}:{job} {'-h' * held}"
        waiting = lab.submit(user, f"-o /dev/null -e /dev/null {depend}", "sleep 30")
        to_release += [(lab.clock.wall() + 1500, user, waiting)] * held
    lab.must(user, f"qrls '{job}'")


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.healthy", description=__doc__)
    parser.add_argument("control", metavar="CONTROL")
    parser.add_argument("--hours", type=float, default=4, help="by the cluster's clock")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    draw, findings, to_release, polls = random.Random(options.seed), Counter(), [], 0
    with closing(RealLab(options.control)) as lab, tempfile.TemporaryDirectory() as folder:
        lab.must("root", "qmgr", _SETUP)
        lab.must("root", "changeparam DEFERTIME 1:00:00")
        lab.must("root", f"setres -n maint -s +{int(options.hours) + 1}:00:00 -d 1:00:00 ALL")
        watcher = Watcher(lab, Path(folder), allow=[], reader="auto")
        end = lab.clock.monotonic() + options.hours * 3600
        while lab.clock.monotonic() < end:
            snapshot, polls = watcher.poll().assessment.snapshot, polls + 1
            for event in (event for event in watcher.last.events if event.kind == "found"):
                print(f"{event.subject} {event.rule}: {event.text}", flush=True)
                findings[event.rule] += 1
            for _ in range(2 if snapshot.size < _MOST_JOBS else 0):
                submit_some(lab, draw, to_release)
            while to_release and to_release[0][0] < lab.clock.wall():
                _, user, job = to_release.pop(0)
                lab.run(user, "qrls", job)
            lab.clock.sleep(50)
    print(f"{polls} polls, {snapshot.server.next_job_number - 1} submissions: {dict(findings)}")
    sys.exit(int(bool(findings)))


if __name__ == "__main__":
    main()
