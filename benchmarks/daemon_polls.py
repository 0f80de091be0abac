"""A daemon's polls of the live server, in a process of its own so that its memory can be told.

python -m benchmarks.daemon_polls CONFIG SERVER-PID POLLS
"""

import json
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import cpu_seconds
from torquewatch.daemon.metrics import Metrics
from torquewatch.site import load_site
from torquewatch.watchdog import Watchdog


def warm_up(watchdog, poll):
    """Reads every job first, as a daemon will have after running for a while."""
    usual = watchdog.cluster.sampler.limits
    watchdog.cluster.sampler.limits = replace(usual, routine=5000)
    while "details" in poll().assessment.snapshot.unknown:
        pass
    watchdog.cluster.sampler.limits = usual


def change_one_in_a_hundred(states, turn):
    chosen = [job_id for job_id in states if "[]" not in job_id][turn::100]
    for command, state in (("qhold", "Q"), ("qrls", "H")):
        if ids := [job_id for job_id in chosen if states[job_id] == state]:
            subprocess.run([command, *ids], check=True)


def main(config, server, polls):
    site = load_site(Path(config))
    watchdog, metrics = Watchdog(site), Metrics(site)

    def poll():
        result = watchdog.poll()
        metrics.update(site, result, time.time())
        assert not result.assessment.snapshot.failed, result.assessment.unknown
        return result

    warm_up(watchdog, poll)
    states, seconds, on_server = poll().assessment.snapshot.states, 0, 0
    for turn in range(int(polls)):
        change_one_in_a_hundred(states, turn)
        time.sleep(3)  # mtime is whole seconds, and real polls are further apart still
        before, started = cpu_seconds(server), time.perf_counter()
        states = poll().assessment.snapshot.states
        seconds += time.perf_counter() - started
        on_server += cpu_seconds(server) - before
    # A child's figure starts at its parent's size, so the larger of the two counts.
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(json.dumps([seconds / int(polls), on_server / int(polls), peak / 1024]))


if __name__ == "__main__":
    main(*sys.argv[1:])
