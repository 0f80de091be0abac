"""Times torquewatch on generated output. It needs no TORQUE; the simulator's time is left out."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from prometheus_client import generate_latest

from benchmarks import peers
from benchmarks.journal import time_journal
from benchmarks.measure import (
    TORQUEWATCH,
    Cost,
    print_heading,
    print_row,
    require_planted,
    time_command,
)
from tests.lab.library import RunnerWithLibrary
from torquewatch.daemon.metrics import Metrics
from torquewatch.settings.config import Config
from torquewatch.simulator.cluster import SimulatedCluster
from torquewatch.simulator.listings import job_attributes
from torquewatch.site import Site, load_rules
from torquewatch.watchdog import Watchdog

MIXES = ("pipeline", "arrays", "environments", "requests", "findings")
_TIMES = ("ctime", "mtime", "qtime", "etime", "start_time", "Execution_Time")
_POLLS = 30  # so that one reads everything
_OTHER_ATTRIBUTES = {
    "Checkpoint": "u", "Error_Path": "head:/home/user/job.e", "Join_Path": "n", "Keep_Files": "n",
    "Mail_Points": "a", "Output_Path": "head:/home/user/job.o", "Priority": 0, "egroup": "users",
    "queue_type": "E", "submit_args": "job.sh", "job_radix": 0, "submit_host": "head",
}  # fmt: skip


def make_cluster(size, mix):
    cluster = SimulatedCluster(scheduler="none", nodes=size // 20)
    server, environment = cluster.server, ["-v", ",".join(f"V{n}={'x' * 95}" for n in range(30))]
    nodes, planted, job = list(server.nodes), {}, None
    while (number := len(server.jobs)) < size:
        options = [
            "-l",
            f"nodes={1 + number % 3}:ppn={1 + number % 4},walltime={1 + number % 97}:00:00",
        ]
        options += environment * (mix == "environments" or number % 4 == 0)
        options += ["-l", f"mem={number + 1}kb"] * (mix == "requests")
        if waits := mix == "pipeline" and number % 10 >= 7:
            options += ["-W", f"depend=afterok:{job.id}"]
        fails = number % 20 == 0 if mix == "findings" else number == size // 50 * 4
        options += ["-W", "stagein=in@head:/missing"] * fails
        options += ["-t", "1-500"] * (mix == "arrays" and number >= size // 10)
        job = server.jobs[
            cluster.run(f"user{number % 50}", "qsub", *options, stdin="sleep 9999").text().strip()
        ]
        if fails:
            server.start(job, {nodes[-1]: 1})
            planted[job.id] = "stage-in-failed"
        elif number < 3 * len(nodes) and "[" not in job.id and not waits:
            server.start(job, {nodes[number % (len(nodes) - 1)]: 1})
    too_large = cluster.run("user1", "qsub", "-l", "nodes=1:ppn=99", stdin="true").text().strip()
    return cluster, planted | {too_large: "never-fits"}


class Untimed:
    """Answers from the simulator, and adds up how long that took."""

    def __init__(self, cluster):
        self.runner, self.seconds = RunnerWithLibrary(cluster, "root"), 0

    def run(self, argv, timeout, stdin=b""):
        started = time.thread_time()
        result = self.runner.run(argv, timeout, stdin)
        self.seconds += time.thread_time() - started
        return result


def time_polls(cluster, planted, folder):
    site, runner = (
        Site(Config(scheduler="none", state_dir=folder), load_rules(None)),
        Untimed(cluster),
    )
    watchdog, metrics = Watchdog(site, runner, cluster, "root@head"), Metrics(site)
    seconds = []
    for turn in range(1 + _POLLS):
        for job in list(cluster.server.jobs.values())[turn + 1 :: 100]:
            if job.state == "Q" and "[]" not in job.id and job.id not in planted:
                cluster.run("root", "qhold", job.id)
        cluster.server.monotonic += 3
        runner.seconds, started = 0, time.process_time()
        metrics.update(site, poll := watchdog.poll(), 0)
        seconds.append(time.process_time() - started - runner.seconds)
        findings = (decision.finding for decision in poll.assessment.decisions)
        require_planted(planted, [(finding.subject, finding.rule.name) for finding in findings])
    started = time.perf_counter()
    generate_latest(metrics.registry)
    return Cost(seconds[0]), Cost(sum(seconds[1:]) / _POLLS), Cost(time.perf_counter() - started)


def save_as_text(cluster, path):
    def lines(name, value):
        if isinstance(value, dict):
            return "".join(lines(f"{name}.{key}", member) for key, member in value.items())
        if value is None or value == "":
            return ""
        line = f"    {name} = {time.ctime(value) if name in _TIMES else value}"
        return "\n\t".join(line[start : start + 78] for start in range(0, len(line), 78)) + "\n"

    with path.open("w") as file:
        for job in cluster.server.jobs.values():
            attributes = job_attributes(cluster.server, "root", job) | _OTHER_ATTRIBUTES
            file.write(f"Job Id: {attributes.pop('Job_Id')}\n")
            file.write("".join(lines(name, value) for name, value in attributes.items()) + "\n")
    (path.parent / "pbsnodes-x.out").write_bytes(cluster.run("root", "pbsnodes", "-x").stdout)
    (path.parent / "taken-at").write_text(str(cluster.server.now))


def time_saved_report(folder, planted):
    def check(output):
        findings = json.loads(output)["findings"]
        require_planted(planted, [(finding["subject"], finding["rule"]) for finding in findings])

    report = [*TORQUEWATCH, "report", "--from", folder, "--format", "json"]
    return time_command(report, 3, check=check)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--mixes", nargs="+", choices=MIXES, default=MIXES)
    peers.add_options(parser)
    options = parser.parse_args()
    print_heading("commands")
    print_row("--help", time_command([*TORQUEWATCH, "--help"], 9))
    for size in options.sizes:
        for mix in options.mixes:
            print_heading(f"{size:,} jobs, {mix}")
            with tempfile.TemporaryDirectory() as name:
                (cluster, planted), saved = make_cluster(size, mix), Path(name) / "qstat-f.out"
                save_as_text(cluster, saved)
                for peer, command, env in peers.available(options):
                    print_row(
                        f"peer on the saved qstat -f: {peer}",
                        time_command([*command, saved], 1, env=env),
                    )
                print_row("report --from", time_saved_report(name, planted))
                first, later, scrape = time_polls(cluster, planted, Path(name) / "state")
                print_row("daemon's first poll, own CPU time", first)
                print_row("daemon's later polls, own CPU time", later)
                print_row("scrape", scrape)
    for size in options.sizes:
        time_journal("armed", 10 * size)


if __name__ == "__main__":
    main()
