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
BUDGETS = {"hold": 6, "comment": 6, "requeue": 3, "release": 4, "delete": 2, "purge": 2}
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
_MOST_JOBS = 10
_SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None

nodes, picks = st.sampled_from(NODES), st.integers(0, _MOST_JOBS)
users = st.sampled_from(["alice", "alice", "bob", "exempt"])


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

    @rule(minutes=st.integers(1, 4))
    def time_passes(self, minutes):
        for _ in range(minutes):
            self.lab.clock.sleep(60)
            self._poll()

    @rule(minutes=st.sampled_from([1, 5, 20]))
    def daemon_is_stopped(self, minutes):
        self.lab.clock.sleep(60 * minutes)
        self.watcher.restart()

    @rule(kind=st.sampled_from([*JOBS, "stage-in", "plain"]), user=users, node=nodes)
    def submit(self, kind, user="alice", node="node01"):
        if self.server.up and len(self.server.jobs) < _MOST_JOBS:
            job = self.lab.submit(user, JOBS[kind].format(node=node), "sleep 1500")
            if kind == "orphan":
                self.lab.cluster.lose_members(job)
            self.lab.clock.sleep(10)

    @rule(
        node=nodes,
        what=st.sampled_from(["crash", "crash", "unplug", "sicken", "drain", "mend", "mend"]),
    )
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

    @rule(there=st.booleans())
    def file_comes_and_goes(self, there):
        (self.server.files.add if there else self.server.files.discard)("/data/in")

    @rule(what=st.sampled_from(["server", "scheduler"]), minutes=st.integers(0, 4))
    def outage(self, what, minutes):
        getattr(self.lab, f"stop_{what}")()
        self.lab.clock.sleep(5)
        self.time_passes(minutes)
        getattr(self.lab, f"start_{what}")()

    @rule(seconds=st.sampled_from([86400, -86400, 3600, -3600]))
    def clock_steps(self, seconds):
        self.server.wall_offset += seconds

    @rule(mishap=st.sampled_from(MISHAPS), after=st.integers(0, 24), at_change=st.booleans())
    def a_command_will_go_wrong(self, mishap, after=0, at_change=True):
        self.mishap, self.mishap_at_change = mishap, at_change
        self.mishap_after = after % 3 if at_change else after

    @rule(pick=picks, what=st.sampled_from(TOUCHES))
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

    @rule(pick=picks, what=st.sampled_from(["hold", "release", "hold anew", "delete", "depend"]))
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

    @rule(whom=st.sampled_from(["pause", "alice"]), minutes=st.integers(1, 6))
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
