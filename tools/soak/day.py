"""The schedule, and the loop that runs its stories and looks at the cluster."""

import heapq
import itertools
import json
import random
import time
from collections import Counter

from tests.lab.base import NODES
from tools.soak import faults, workload
from tools.soak.counts import FAULTS, UNANSWERED, Counts
from tools.soak.people import People
from tools.soak.site import HOUR, MINUTE, SLOT_LIMIT, CommandError
from tools.soak.truth import Truth

ROUND = 4 * HOUR
_LOOK_EVERY = MINUTE
_HUNG_AFTER = 3  # looks in a row


def one_round(day, number):
    """Yields the minute and story of everything in four hours. Node faults never overlap."""
    first, second, third = day.random.sample(NODES, 3)
    yield 1, faults.orphan(day)
    yield 8, workload.file_never_comes(day)
    yield 8, workload.file_never_comes(day, "-t 1-2")
    yield 9, workload.unmade_tasks(day)
    yield 9, workload.never_fits(day)
    yield 10, workload.file_comes_back(day, "-t 1-2")
    yield 10, workload.owner_holds_it_too(day, "-t 1-1")
    yield 20, faults.crash(day, first)
    yield 75, faults.drain(day)
    yield 80, workload.limited_array_fails(day)
    yield 125, faults.partition(day, second)
    yield 120, _slot_limit(day, 100 * MINUTE)
    yield 122, workload.file_comes_back(day, "-t 1-2")
    yield 163, faults.restart(day)
    yield 178, faults.crash(day, third)
    yield 220, _quick_failures(day, number)
    if number % 2 == 0:
        yield (165 if number % 4 else 92), workload.large_array(day)
    if number == 0:  # later dead wood would not reach the end of its notice
        for minute in (8, 65, 110):
            yield minute, workload.never_fits_for_good(day)
            yield minute, workload.dead_chain(day)
            yield minute, workload.dead_chain_is_held(day)
            yield minute, workload.dead_chain_grows(day)
    if number == 2:
        yield 12, workload.outage(day)
    for story in (
        workload.chain,
        workload.held_on_purpose,
        workload.over_the_user_limit,
        workload.file_comes_back,
        workload.owner_mends_the_path,
        workload.owner_adds_a_dependant,
        workload.owner_holds_it_too,
        workload.administrator_holds_it_too,
        workload.administrator_comments_on_the_hold,
        workload.administrator_comments_first,
        workload.owner_alters_first,
    ):
        yield day.random.randint(8, 150), story(day)


def _quick_failures(day, number):
    """No queue is bound to node01, so it alone may be drained, and only once in a day."""
    stories = (
        faults.broken_program(day, "node01", ("alice", "bob")),
        faults.black_hole(day, "node01"),
        faults.black_hole(day, "node03"),
        faults.black_hole(day, "node01"),
        faults.black_hole(day, "node02"),
    )
    return stories[number % len(stories)]


def _slot_limit(day, seconds):
    day.people.set_slot_limit(SLOT_LIMIT)
    yield seconds
    day.people.set_slot_limit(0)


class Day:
    def __init__(self, site, daemon, folder, seed):
        self.site, self.daemon, self.folder = site, daemon, folder
        self.random, self.truth = random.Random(seed), Truth(site.now())
        self.people = People(site, self.truth, folder)
        self.counts = Counts(self.truth, daemon, folder)
        self.jobs, self.scheduled = {}, {}  # as of the last look
        self.inputs, self.troubles, self.memory = [], [], []
        self.withheld = None  # during an outage: the input files that appear when it ends
        self._stories, self._order = [], itertools.count()
        self._looks = self._unanswered = 0

    def start(self, story, at=0):
        heapq.heappush(self._stories, (at or self.site.now(), next(self._order), story))

    def attempt(self, action, *arguments, **options):
        """A step that fails is noted, and the day goes on."""
        try:
            return action(*arguments, **options)
        except Exception as error:
            self.troubles.append(f"{self.truth.when(self.site.now())} {error!r}"[:400])
            return None

    def until(self, job, condition, limit):
        deadline = self.site.now() + limit
        while not (job in self.jobs and condition(self.jobs[job])) and self.site.now() < deadline:
            yield 30

    def insist(self, script):
        """Maui answers nobody while it starts many jobs."""
        while self.attempt(self.site.do, "root", script) is None:
            yield MINUTE

    def release(self, job):
        self.truth.end("batch hold", job, self.site.now())
        if job in self.jobs:
            self.people.note("root", job, "releasehold -a")
            yield from self.insist(f"releasehold -a '^{job}$'")

    def provide(self, path):
        if self.withheld is None:
            self.site.create_file(path)
        else:
            self.withheld.append(path)

    def delete_if_queued(self, job):
        if job in self.jobs and self.jobs[job].state != "C":
            self.people.delete(job)

    def restart_server(self, meanwhile="true"):
        self.people.note("fault", "server", "restart")
        self.truth.begin("restart", "server", self.site.now())
        try:
            self.site.stop_server()
            self.attempt(self.site.do, "root", meanwhile)
            self.site.clock.sleep(MINUTE)
            self.site.start_server()
        finally:
            self.truth.end("restart", "server", self.site.now())

    def run(self, hours):
        began = self.truth.started
        self.start(workload.background(self))
        for number in range(int(hours * HOUR // ROUND) + 1):
            for minute, story in one_round(self, number):
                self.start(story, began + number * ROUND + minute * MINUTE)
        next_look, next_progress = began, began + 5 * MINUTE
        while (now := self.site.now()) < began + hours * HOUR:
            if self.daemon.process.poll() is not None:
                break
            if now >= next_look:
                self.attempt(self._look)
                next_look = self.site.now() + _LOOK_EVERY
            elif now >= next_progress:
                self.attempt(self._write_progress)
                next_progress = began + ((now - began) // HOUR + 1) * HOUR
            elif self._stories[0][0] <= now and not self._unanswered:
                story = heapq.heappop(self._stories)[2]
                if (wait := self.attempt(next, story, None)) is not None:
                    self.start(story, self.site.now() + wait)
            else:
                time.sleep(0.1)

    def _look(self):
        self.counts.read_records(self.scheduled)
        try:
            self.jobs = self.site.jobs()
        except CommandError as error:
            self._no_answer(error)
            return
        now, self._unanswered = self.site.now(), 0
        self._looks += 1
        # If Maui does not answer, its old list proves nothing.
        scheduled = self.attempt(self.site.scheduler_states)
        self.scheduled = scheduled or self.scheduled
        self.counts.look(now, self.jobs, scheduled or {})

    def _no_answer(self, error):
        now = self.site.now()
        last = self.counts.judge.last
        after = f"; the daemon's last change: {' '.join(last.argv)[:80]}" if last else ""
        self.counts.hit(UNANSWERED, now, now, f"{error}{after}")
        self._unanswered += 1
        if self._unanswered % _HUNG_AFTER == 0:
            self.restart_server()

    def _write_progress(self):
        self.memory.append(self.attempt(self.daemon.memory_mb))
        results = self.results()
        (self.folder / "progress.json").write_text(json.dumps(results, indent=2) + "\n")
        with (self.folder / "progress").open("a") as log:
            print(results["time"], results["counts"], results["repairs"], file=log)
        self.site.save_logs(self.folder)

    def finish(self):
        self.attempt(self._look)
        self.attempt(self._write_progress)
        if (status := self.attempt(self.daemon.stop)) != 0:
            self.counts.hit(FAULTS, "exit", self.site.now(), f"its exit status was {status}")
        self.attempt(self.counts.read_records, self.scheduled)
        history = self.attempt(self.daemon.save_history) or ()
        return self.results() | {
            "intents in the journal": sum(event["kind"] == "intent" for event in history)
        }

    def results(self):
        counts, truth = self.counts, self.truth
        hits = {name: list(found.values()) for name, found in counts.hits.items()}
        hits[FAULTS] += self.daemon.faults
        repairs = counts.judge.repairs(self.daemon.succeeded())
        commands = (c.argv[0] for done in counts.judge.done.values() for _, c in done)
        return {
            "time": truth.when(self.site.now()),
            "counts": {name: len(found) for name, found in hits.items()},
            "repairs": repairs,
            "repairs that never happened": [kind for kind, count in repairs.items() if not count],
            "hits": {name: found for name, found in hits.items() if found},
            "told to a person": counts.told,
            "submissions": len(truth.submissions),
            "tasks": counts.tasks(),
            "faults": Counter(
                state
                for (state, _), periods in truth.periods.items()
                for _ in periods
                if state in ("off", "cut off", "drained", "eats jobs", "restart", "outage")
            ),
            "looks": self._looks,
            "commands": Counter(commands),
            "kills": Counter(moment for moment, _ in self.daemon.kills()),
            "failed reads of the daemon": self.daemon.failed_reads,
            "events in the daemon's log": self.daemon.events,
            "memory in MB, each hour": self.memory,
            "steps of the driver that failed": self.troubles,
        }
