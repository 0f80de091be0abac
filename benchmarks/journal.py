"""Times the commands that read the journal, on one that is filled with a simulated site's events.

Each kind of trouble is played once on the simulator, and its real entries are then repeated with
other jobs, users and nodes over four weeks.
"""

import argparse
import itertools
import json
import resource
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec

from benchmarks.measure import TORQUEWATCH, print_heading, print_row, time_command
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Watcher
from torquewatch.journal.store import Journal
from torquewatch.journal.tallies import keep_tallies
from torquewatch.system.clock import Clock

SITES = ("armed", "dry-run", "0.1.1")
_DAYS = 28
_RUNS = 5
_COMMANDS = (
    "summary --since 30d",
    "history",
    "history 4711",
    "history --user user7",
    "history --node node7",
    "status",
)


def failed_stage_in(lab, watcher):
    job = lab.start("alice", "-W stagein=in.dat@head:/data/in.dat")
    watcher.watch(400)
    lab.create_file("/data/in.dat")
    watcher.watch(2400)
    return job


def dead_node(lab, watcher):
    job = lab.start("alice", "-l nodes=1:ppn=4", on="node03:ppn=4")
    lab.crash("node03")
    watcher.watch(1500)
    return job


def failed_dependency(lab, watcher):
    first = lab.start("alice")
    job = lab.submit("alice", f"-W depend=afterok:{first}")
    lab.cluster.server.jobs.pop(first)
    watcher.watch(4000)
    return job


def play(trouble, site):
    """The job's entries as rows, with `@id` in place of its id. The job ends up deleted."""
    lab = SimulatedLab()
    with tempfile.TemporaryDirectory() as folder:
        watcher = Watcher(lab, Path(folder), **({"allow": []} if site == "dry-run" else {}))
        job = trouble(lab, watcher)
        lab.run("root", "qdel", "-p", job)
        watcher.watch(200)
        events = watcher.watchdog.journal.events(job, 1000)
        watcher.watchdog.journal.close()
    rows = []
    for event in events:
        old = site == "0.1.1" and event.kind == "found"
        detail = {"evidence": event.detail["evidence"]} if old else event.detail
        detail = detail | ({"since": "@since"} if "since" in detail else {})
        texts = (text.replace(job, "@id") for text in (event.text, _json(detail)))
        rows.append((event.at - events[0].at, event.kind, event.rule, *texts))
    return rows


def _json(value):
    return msgspec.json.encode(value).decode()


def repeated(stories, entries):
    jobs = entries * len(stories) // sum(map(len, stories))
    for number, story in zip(range(1, jobs + 1), itertools.cycle(stories)):
        began, job = time.time() - 86400 * (1 + _DAYS * (1 - number / jobs)) + 600, f"{number}.head"
        for after, kind, rule, *texts in story:
            text, detail = (
                text.replace("@id", job)
                .replace('"@since"', f"{began:.1f}")
                .replace("alice", f"user{number % 200}")
                .replace("node03", f"node{number % 499}")
                for text in texts
            )
            yield began + after, kind, rule, job, text, detail, str(number)


def fill(folder, site, entries):
    """Returns the config, and how many jobs the journal has."""
    stories = [play(t, site) for t in (failed_stage_in, dead_node, failed_dependency)]
    with closing(Journal(folder / "state", Clock())) as journal:
        journal.save(journal.load())
    with closing(sqlite3.connect(journal.path)) as database, database:
        insert = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        database.executemany(insert, repeated(stories, entries))
        (jobs,) = database.execute("SELECT count(DISTINCT lookup) FROM events").fetchone()
    config = folder / "torquewatch.toml"
    config.write_text(f'state_dir = "{journal.path.parent}"\n')
    return config, jobs


def time_journal(site, entries):
    with tempfile.TemporaryDirectory() as name:
        config, jobs = fill(Path(name), site, entries)
        size = (Path(name) / "state/journal.sqlite").stat().st_size >> 20
        print_heading(f"{site}: {entries:,} entries, {jobs:,} jobs, {size} MB")

        def counts_every_job(output):
            assert json.loads(output)["total"]["stuck"] == jobs

        summary = [*TORQUEWATCH, "-c", config, "summary", "--format", "json"]
        print_row("summary, no tallies", time_command(summary, 1, check=counts_every_job))
        with closing(Journal(Path(name) / "state", Clock())) as journal:
            keep_tallies(journal)  # as the daemon does after each poll
        time_command(summary, 1, check=counts_every_job)
        for words in _COMMANDS:
            before = _cpu_seconds()
            cost = time_command([*TORQUEWATCH, "-c", config, *words.split()], _RUNS)
            print_row(words, cost, f"CPU {(_cpu_seconds() - before) / _RUNS:.2f} s")


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--sites", nargs="+", choices=SITES, default=SITES)
    options = parser.parse_args()
    for site in options.sites:
        time_journal(site, options.entries)


if __name__ == "__main__":
    main()
