"""Compares `fits` with what a real TORQUE and Maui do with generated requests.

    python -m tools.fits_against_real CONTROL [--requests 300] [--seed 1]

Exits 1 if a request that ran was called impossible.
"""

import argparse
import random
import shlex
import sys
import time
from collections import Counter

from tests.lab.real import RealLab
from torquewatch.diagnosis.submission import judge_submission
from torquewatch.settings.config import Config
from torquewatch.site import Site
from torquewatch.torque import qsub
from torquewatch.watchdog import Watchdog

SETUP = (
    "set server keep_completed = 3600",
    "set node node01 properties = fast",
    "set node node01 properties += big",
    "set node node02 properties = fast",
    "set node node03 np = 2",
    "create queue short queue_type=execution,enabled=true,started=true",
    "set queue short resources_max.walltime = 00:10:00",
    "set queue short resources_max.nodect = 2",
    "set queue short resources_max.mem = 8gb",
)
QUIET_FOR = 100  # longer than a defer


def generate(choose):
    def chunk():
        words = [choose([*"112234568", "12", "node01", "node03", "node09"])]
        words += choose([[], [], ["ppn=2"], ["ppn=3"], ["ppn=4"], ["ppn=5"]])
        return ":".join(words + choose([*[[]] * 6, ["fast"], ["big"], ["gpu"], ["gpus=1"]]))

    size = choose(
        [
            *[f"nodes={chunk()}"] * 6,
            f"nodes={chunk()}+{chunk()}",
            f"procs={choose([2, 9, 40])}",
            f"ncpus={choose([2, 8])}",
        ]
    )
    memory = [
        f"{name}={amount}gb" for name in ("mem", "pmem") for amount in (1, 7, 12, 20, 40, 100)
    ]
    more = choose(
        [*[""] * 10, *memory, "mem=30gb,pmem=1gb", "mem=2gb,pmem=30gb", "vmem=200gb", "feature=gpu"]
    )
    resources = filter(None, (size, more, f"walltime={choose(['00:01:00'] * 4 + ['01:00:00'])}"))
    return f"-l {','.join(resources)}{choose(['', '', '', ' -q short'])}"


def wait_until_quiet(lab):
    done, since = None, time.monotonic()
    while time.monotonic() - since < QUIET_FOR:
        if (now := lab.must("root", "qselect -s RC")) != done:
            done, since = now, time.monotonic()
        time.sleep(5)


def compare(lab, requests):
    watchdog = Watchdog(
        Site(Config(reader="commands"), {}), lab.runner("root"), identity="root@head"
    )
    snapshot = watchdog.cluster.look(None, None, ("nodes", "queues"))
    submitted = [
        (
            r,
            lab.run(
                "alice", "qsub", "-o", "/dev/null", "-j", "oe", *shlex.split(r), stdin="true\n"
            ),
        )
        for r in requests
    ]
    wait_until_quiet(lab)
    for request, answer in submitted:
        options, _ = qsub.parse_arguments(shlex.split(request))
        job = lab.job(answer.text().strip()) if answer.ok else None
        ran = job and job.state == "C" and job.exit_status is not None
        outcome = "ran" if ran else "never ran" if answer.ok else "refused"
        yield request, judge_submission(snapshot, *qsub.requested(options)).verdict, outcome
    lab.run("root", "qdel", "all")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("control")
    parser.add_argument("--requests", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    choose, requests = random.Random(options.seed).choice, set()
    while len(requests) < options.requests:
        requests.add(generate(choose))
    requests, lab = sorted(requests), RealLab(options.control)
    try:
        for line in SETUP:
            lab.must("root", f"qmgr -c '{line}'")
        time.sleep(15)
        results = list(compare(lab, requests[::2]))
        lab.must("root", "qmgr -c 'set server resources_available.nodect = 1000'")
        results += [(f"{r} (nodect raised)", *rest) for r, *rest in compare(lab, requests[1::2])]
    finally:
        lab.close()
    for request, verdict, outcome in results:
        if (verdict == "never") == (outcome == "ran"):
            print(f"{verdict:<8} {outcome:<10} {request}")
    table = Counter((verdict, outcome) for _, verdict, outcome in results)
    for (verdict, outcome), count in sorted(table.items()):
        print(f"{count:4} called {verdict}, and {outcome}")
    sys.exit(int(table["never", "ran"] > 0))


if __name__ == "__main__":
    main()
