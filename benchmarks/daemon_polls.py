"""A daemon's polls of the live server, in a process of its own so that its memory can be told.

python -m benchmarks.daemon_polls CONFIG SERVER-PID USER
"""

import json
import resource
import sys
import time
from pathlib import Path

from benchmarks import load
from benchmarks.measure import cpu_seconds, require_planted
from torquewatch.daemon.metrics import Metrics
from torquewatch.site import load_site
from torquewatch.watchdog import Watchdog


def change_one_in_a_hundred(jobs, user, turn):
    """Holds or releases them. One job also comes, and one goes."""
    waiting = [job for job in jobs.in_states("QH") if job.name.startswith("step")]
    waiting = [job for job in waiting if "s" not in job.holds and "[]" not in job.id]
    chosen = waiting[turn :: max(1, 100 * len(waiting) // len(jobs))]
    for command, state in (("qhold", "Q"), ("qrls", "H")):
        if ids := [job.id for job in chosen if job.state == state]:
            load.run(command, *ids)
    if earlier := load.ids("-N", "passing"):
        load.run("qdel", "-p", *earlier)
    load.submit(user, "-N", "passing")
    load.fail_the_stage_ins()


def main(config, server, user):
    site = load_site(Path(config))
    watchdog, metrics = Watchdog(site), Metrics(site)

    def poll():
        before, started = cpu_seconds(server), time.perf_counter()
        result = watchdog.poll()
        metrics.update(site, result, time.time())
        assert not result.assessment.snapshot.failed, result.assessment.unknown
        return result.assessment, (time.perf_counter() - started, cpu_seconds(server) - before)

    assessment, first = poll()
    while assessment.snapshot.unread:  # the commands, in a very large queue
        assessment, cost = poll()
        first = [total + part for total, part in zip(first, cost, strict=True)]
    planted, costs = load.planted(), []
    for turn in range(watchdog.cluster.limits.refresh_every):  # so that one reads everything
        require_planted(
            planted, [(d.finding.subject, d.finding.rule.name) for d in assessment.decisions]
        )
        change_one_in_a_hundred(assessment.snapshot.jobs, user, turn)
        time.sleep(3)  # mtime is whole seconds, and real polls are further apart still
        assessment, cost = poll()
        costs.append(cost)
    both = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = sum(resource.getrusage(who).ru_maxrss for who in both) / 1024
    mean = [sum(column) / len(costs) for column in zip(*costs, strict=True)]
    print(json.dumps([first, [*mean, peak]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
