"""Random jobs, failures, outages, people and crashes, with the safety contract as the invariant."""

import contextlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.contract.referee import Referee
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Killed, Watcher, is_change
from torquewatch.config import WORDS
from torquewatch.process import Result

NODES = [f"node0{number}" for number in range(1, 6)]
FLAVOURS = [("6.1.3", "maui"), ("6.1.3", "moab"), ("2.5.13", "maui")]
RULES = {
    "stage-in-failed": 'after = "100s"\nretry_after = ["2m", "4m"]',
    "orphaned-array": 'after = "3m"\nretry_after = "2m"',
    "job-on-dead-node": 'after = "150s"\nhold_after_requeue = "2m"\nretry_after = "2m"',
    **dict.fromkeys(
        ("rm-failure", "walltime-race", "scheduler-hold"), 'after = "50s"\nretry_after = "2m"'
    ),
}
BUDGETS = {"hold": 8, "comment": 8, "requeue": 3, "release": 4, "delete": 2, "purge": 2}
JOBS = {
    "plain": "-l nodes={node}",
    "once": "-r n -l nodes={node}",
    "wide": "-l nodes={node}+node05",
    "tolerant": "-f -l nodes={node}+node05",
    "overruns": "-l nodes=node04:ppn=4,walltime=00:01:00",
    "stage-in": "-W stagein=in@head:/data/in",
    "later": "-a 203701010000 -W stagein=in@head:/data/in",
    "array": "-t 1-2 -r n -l nodes={node}",
    "orphan": "-t 1-2 -a 203701010000",
    "routed": "-t 1-2 -q feed",
}
MISHAPS = (
    "killed before",
    "killed after",
    "times out",
    "times out and works",
    "does nothing",
    "half",
)
TOUCHES = ("hold", "release", "hold anew", "batch hold", "batch release", "delete", "depend")
RARE = [
    *[("clock_steps", seconds) for seconds in (86400, -86400, 3600)],
    *[("outage", what, minutes) for what in ("server", "scheduler") for minutes in (0, 3)],
    *[("daemon_is_stopped", minutes) for minutes in (1, 20, 20)],
    *[("hands_off", whom, 4) for whom in ("pause", "alice")],
    *[("file_comes_and_goes", there) for there in (True, False, False)],
]
_MOST_JOBS = 10
_SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None

nodes, picks = st.sampled_from(NODES), st.integers(0, _MOST_JOBS)
one_of = st.sampled_from
SUBMISSION = (
    one_of([*JOBS, "stage-in", "plain"]),
    one_of(["alice", "alice", "bob", "exempt"]),
    nodes,
)

# What can happen in a step: (weight, the strategies for its arguments)
HAPPENINGS = {
    "time_passes": (5, [st.integers(1, 2)]),
    "submit": (3, SUBMISSION),
    "node_changes": (
        3,
        [nodes, one_of(["crash"] * 3 + ["unplug", "sicken", "drain"] + ["mend"] * 6)],
    ),
    "a_person_acts": (2, [picks, one_of(TOUCHES)]),
    "a_command_will_go_wrong": (2, [one_of(MISHAPS), st.integers(0, 24), st.booleans()]),
    "a_person_acts_between_poll_and_repair": (
        1,
        [picks, one_of([t for t in TOUCHES if "batch" not in t])],
    ),
    "something_rare": (1, [one_of(RARE)]),
}
_STEPS = {name: st.tuples(st.just(name), *drawn) for name, (_, drawn) in HAPPENINGS.items()}
_WEIGHTED = [name for name, (weight, _) in HAPPENINGS.items() for _ in range(weight)]


class Cluster(RuleBasedStateMachine):
    steps = 0
    changes = 0
    folder = None

    @initialize(flavour=st.sampled_from(FLAVOURS), denied=st.sampled_from([None] * 7 + [*WORDS]))
    def start(self, flavour, denied=None):
        self.folder = Path(tempfile.mkdtemp(dir=_SCRATCH))
        self.lab = SimulatedLab(*flavour, nodes=len(NODES))
        self.server, self.scheduler = self.lab.server, self.lab.cluster.scheduler
        self.server.queues["feed"] = {"queue_type": "Route", "route_destinations": "batch"}
        self.server.nodes["node04"].kill_delay = 120
        allow = [word for word in WORDS if word != denied]
        self.watcher = Watcher(
            self.lab, self.folder, RULES, allow=allow, budgets=BUDGETS, exempt={"users": ["exempt"]}
        )
        self.watcher.intercept = self._intercept
        self.referee = Referee(self.lab, self.watcher)
        self.mishap, self.mishap_after, self.mishap_at_change = None, 0, False

    @rule(step=one_of(_WEIGHTED).flatmap(_STEPS.get))
    def happen(self, step):
        """One rule with weights. With many, Hypothesis often leaves out the one that polls."""
        getattr(self, step[0])(*step[1:])

    def something_rare(self, step):
        self.happen(step)

    def _intercept(self, argv, run):
        mishap = None
        if self.mishap and (is_change(argv) or not self.mishap_at_change):
            self.mishap_after -= 1
            if self.mishap_after < 0:
                mishap, self.mishap = self.mishap, None
        if mishap == "killed before":
            raise Killed
        if is_change(argv):
            self.referee.judge(argv)
            Cluster.changes += 1
        if mishap == "times out" or (mishap == "does nothing" and is_change(argv)):
            return Result(argv, cut="timeout" if mishap == "times out" else "")
        result = run()
        if is_change(argv) and result.ok:
            self.referee.took_effect(argv)
        if mishap == "killed after":
            raise Killed
        if mishap == "half":
            return replace(result, stdout=result.stdout[: len(result.stdout) // 2])
        return Result(argv, cut="timeout") if mishap == "times out and works" else result

    def _poll(self):
        """True if it read everything."""
        self.watcher.commands.clear()
        self.watcher.events.clear()
        held_before = set(self.referee.own_holds)
        try:
            poll = self.watcher.poll()
        except Killed:
            self.watcher.restart()
            return False
        assert not poll.journal_fault
        assessment = poll.assessment
        if not assessment.snapshot.unreadable:
            for job in map(assessment.snapshot.jobs.get, held_before & self.referee.own_holds):
                if job and job.holds and job.state != "C":
                    assert self.watcher.decision(job.id), f"the hold on {job.id} was forgotten"
        assert self.server.up or assessment.exit_status == 3
        return not assessment.snapshot.failed

    def _pick(self, pick):
        jobs = [job for job in self.server.jobs.values() if job.state != "C"]
        return jobs[pick % len(jobs)] if jobs and self.server.up else None

    def time_passes(self, minutes):
        for _ in range(minutes):
            self.lab.clock.sleep(60)
            self._poll()

    def daemon_is_stopped(self, minutes):
        self.lab.clock.sleep(60 * minutes)
        self.watcher.restart()

    def submit(self, kind, user="alice", node="node01"):
        if len(self.server.jobs) >= _MOST_JOBS:  # the oldest makes room
            oldest = next(iter(self.server.jobs.values()))
            for job in [*self.server.members(oldest), oldest] if "[]" in oldest.id else [oldest]:
                if job.id in self.server.jobs:
                    self.server.remove(job)
        if self.server.up:
            job = self.lab.submit(user, JOBS[kind].format(node=node), "sleep 1500")
            if kind == "orphan":
                self.lab.cluster.lose_members(job)
            self.lab.clock.sleep(10)

    def node_changes(self, node, what):
        state = self.server.nodes[node]
        if what == "mend":
            state.powered, state.plugged, state.fault, state.offline = True, True, "", False
        elif what in ("crash", "unplug"):
            if state.reachable:
                self.referee.lost_at[node] = self.server.monotonic
            getattr(self.lab, what)(node)
        elif what == "sicken":
            self.lab.fail_health_check(node)
        else:
            state.offline = True
        self.lab.clock.sleep(1)

    def file_comes_and_goes(self, there):
        (self.server.files.add if there else self.server.files.discard)("/data/in")

    def outage(self, what, minutes):
        getattr(self.lab, f"stop_{what}")()
        self.lab.clock.sleep(5)
        self.time_passes(minutes)
        getattr(self.lab, f"start_{what}")()

    def clock_steps(self, seconds):
        self.server.wall_offset += seconds

    def a_command_will_go_wrong(self, mishap, after=0, at_change=True):
        self.mishap, self.mishap_at_change = mishap, at_change
        self.mishap_after = after % 3 if at_change else after

    def a_person_acts(self, pick, what):
        """Outside the windows that docs/safety.md names: seconds after torquewatch's own last
        command, and with a poll on either side of a change to the scheduler's holds."""
        self.lab.clock.sleep(5)
        if what.startswith("batch") and not self._poll():
            return
        if job := self._pick(pick):
            self._touch(job, what)
        while what.startswith("batch") and not self._poll():
            pass

    def a_person_acts_between_poll_and_repair(self, pick, what):
        def interfere():
            self.watcher.before_repair = lambda: None
            due = [job.id for job in self.server.jobs.values() if job.id in self._open_findings()]
            self.server.monotonic += 5
            if due:
                self._touch(self.server.jobs[due[pick % len(due)]], what)

        self.watcher.before_repair = interfere

    def _open_findings(self):
        sightings = self.watcher.watchdog.memory.sightings.values()
        return {seen.subject for seen in sightings if seen.verdict == "repair"}

    def _touch(self, job, what):
        run, referee, standing = self.lab.run, self.referee, self.scheduler.standing(job)
        if what in ("release", "hold anew") and job.holds & {"o", "u"}:
            run("root", "qrls", "-h", "uo", job.id)
            referee.own_holds.discard(job.id)
        if what in ("hold", "hold anew"):
            run("root", "qhold", "-h", "o", job.id)
        elif what == "batch hold" and not standing.batch and job.state == "Q":
            standing.batch = True
            referee.peoples_batch_holds.add(job.id)
        elif what == "batch release":
            standing.batch, standing.deferred_until = False, None
            referee.peoples_batch_holds.discard(job.id)
        elif what == "delete":
            run("root", "qdel", job.id)
        elif what == "depend" and len(self.server.jobs) < 2 * _MOST_JOBS:
            kind = "afterokarray" if "[]" in job.id else "afterok"
            run("bob", "qsub", "-W", f"depend={kind}:{job.id}", stdin="sleep 60")

    def hands_off(self, whom, minutes):
        self.watcher.control(
            *(["pause"] if whom == "pause" else ["user", whom]), seconds=60 * minutes
        )
        self.referee.hands_off[whom] = self.server.monotonic + 60 * minutes

    def check_invariants(self, *arguments):
        Cluster.steps += 1
        super().check_invariants(*arguments)

    def settle(self):
        """The converse: once faults stop, nothing is left waiting but what a person must decide."""
        self.mishap, self.watcher.before_repair = None, lambda: None
        self.file_comes_and_goes(there=True)
        for node in NODES:
            self.node_changes(node, "mend")
        for _ in range(100):
            self.lab.clock.sleep(120)
            self._poll()
            decisions = self.watcher.last.assessment.decisions
            unsettled = [d for d in decisions if d.verdict == "wait" or d.will_act]
            if not unsettled:
                return
        raise AssertionError([(d.finding.key, d.reason) for d in unsettled])

    def teardown(self):
        if self.folder:
            with contextlib.ExitStack() as stack:
                stack.callback(shutil.rmtree, self.folder)
                stack.callback(lambda: self.watcher.watchdog.journal.close())
                self.settle()
