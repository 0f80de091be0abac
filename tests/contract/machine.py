"""Random jobs, failures, outages, people and crashes, with the safety contract as the invariant."""

import contextlib
import math
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.contract.mishaps import MISHAPS, Mishaps
from tests.contract.owed import owed_repairs
from tests.contract.referee import Referee, never_fits
from tests.daemon.post import Post
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import Killed, Watcher, raising_breaches
from torquewatch.plan.offers import Offer, make_offers
from torquewatch.reading.tracker import ReadLimits
from torquewatch.settings.config import WORDS
from torquewatch.system.errors import JournalError
from torquewatch.watchdog import Watchdog

NODES = [f"node0{number}" for number in range(1, 6)]
FLAVOURS = [("6.1.3", "maui"), ("6.1.3", "moab"), ("2.5.13", "maui")]
RULES = {
    "stage-in-failed": 'after = "100s"\nretry_after = ["2m", "4m"]',
    "orphaned-array": 'after = "3m"\nretry_after = "2m"',
    "job-on-dead-node": 'after = "150s"\nhold_after_requeue = "2m"\nretry_after = "2m"',
    **dict.fromkeys(
        ("rm-failure", "walltime-race", "scheduler-hold"), 'after = "50s"\nretry_after = "2m"'
    ),
    "dependency-never-met": 'after = "1m"\ndelete_after = "4m"',
    "never-fits": 'delete_after = "4m"',
}
BUDGETS = {
    "hold": 8, "comment": 16, "requeue": 3, "release": 4, "delete": 6, "purge": 2, "drain": 1,
}  # fmt: skip
AS_IN_A_LARGE_QUEUE = ReadLimits(small_queue=0, catch_up=2)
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
    "unmade": "-t 1-3 -i 1 -a 203701010000",
    "members": "-t 1-2",
    "limited": "-t 1-3%1 -l nodes={node}",
    "member stage-in": "-t 1-2 -W stagein=in@head:/data/in",
    "limited stage-in": "-t 1-4%2 -W stagein=in@head:/data/in",
    "routed": "-t 1-2 -q feed",
    "never fits": "-l nodes=1:ppn=64",
    "dead chain": "-h",
}
TOUCHES = (
    "hold", "release", "hold anew", "batch hold", "batch release", "delete", "depend", "comment",
    "owner renames", "depend anyhow", "owner mends",
)  # fmt: skip
RARE = [
    *[("clock_steps", seconds) for seconds in (86400, -86400, 3600)],
    *[("outage", what, minutes) for what in ("server", "scheduler") for minutes in (0, 3)],
    *[("daemon_is_stopped", minutes) for minutes in (1, 20, 20)],
    *[("a_person_runs_repair", minutes) for minutes in (0, 1)],
    *[("a_person_deletes_dead_wood", minutes) for minutes in (0, 1)],
    *[("jobs_fail_at_once", node, why) for node in NODES[1:3] for why in ("node", "program")],
    *[("sendmail_exits", status) for status in (0, 0, 1, 75)],
    *[("hands_off", whom, 4) for whom in ("pause", "alice")],
    *[("file_comes_and_goes", there) for there in (True, False, False)],
]
_MOST_JOBS = 10
_DEFER_TIME = 90  # with polls further apart, a defer can pass unseen
_SETTLING_POLL = 80
_HOURS_TO_SETTLE = 5  # the budgets above make eight purges take four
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
        [nodes, one_of(["crash"] * 3 + ["unplug", "sicken", "drain", "note"] + ["mend"] * 6)],
    ),
    "a_person_acts": (2, [picks, one_of(TOUCHES)]),
    "a_command_will_go_wrong": (2, [one_of(MISHAPS), st.integers(0, 24), st.booleans()]),
    "a_person_acts_between_poll_and_repair": (
        1,
        [picks, one_of([t for t in TOUCHES if "batch" not in t])],
    ),
    "something_rare": (2, [one_of(RARE)]),
}
_STEPS = {name: st.tuples(st.just(name), *drawn) for name, (_, drawn) in HAPPENINGS.items()}
_WEIGHTED = [name for name, (weight, _) in HAPPENINGS.items() for _ in range(weight)]


class Cluster(RuleBasedStateMachine):
    steps = 0
    folder = None

    @initialize(
        flavour=one_of(FLAVOURS),
        denied=one_of([None] * 14 + [*WORDS]),
        large=st.booleans(),
        reader=one_of(["libtorque", "commands"]),
    )
    def start(self, flavour, denied=None, large=False, reader="commands"):
        self.folder = Path(tempfile.mkdtemp(dir=_SCRATCH))
        self.lab = SimulatedLab(*flavour, nodes=len(NODES))
        self.server, self.scheduler = self.lab.server, self.lab.cluster.scheduler
        self.server.queues["feed"] = {"queue_type": "Route", "route_destinations": "batch"}
        self.server.nodes["node04"].kill_delay = 120
        self.scheduler.defer_time = _DEFER_TIME
        allow = [word for word in WORDS if word != denied]
        self.limits = AS_IN_A_LARGE_QUEUE if large else None
        with patch("torquewatch.diagnosis.rules._SHORTEST_WARNING", 0):
            self.watcher = Watcher(
                self.lab,
                self.folder,
                RULES,
                limits=self.limits,
                reader=reader,
                allow=allow,
                budgets=BUDGETS,
                exempt={"users": ["exempt"]},
                mail={"owners": True, "owner_digest_every": "1m"},
            )
        self.post = Post(self.watcher)
        self.referee = Referee(self.lab, self.watcher)
        self.mishaps = Mishaps(self.lab, self.watcher, self.referee)
        self.watcher.intercept = self.mishaps.intercept
        self.polled_at = self.referee.now
        self._start_daemon()

    @rule(step=one_of(_WEIGHTED).flatmap(_STEPS.get))
    def happen(self, step):
        """One rule with weights. With many, Hypothesis often leaves out the one that polls."""
        getattr(self, step[0])(*step[1:])

    def something_rare(self, step):
        self.happen(step)

    def _start_daemon(self):
        try:
            self.watcher.restart()
        except Killed:  # while it looked for libtorque
            self._start_daemon()
        self.mishaps.on_this_disk(self.watcher.watchdog.journal)
        self.post.reopen()

    def _poll(self):
        """True if it read and saved everything."""
        self.watcher.commands.clear()
        self.watcher.events.clear()
        self.mishaps.let_late_commands_land()
        self.mishaps.disk_is_full = False
        if self.referee.now - self.polled_at >= _DEFER_TIME:
            self.referee.lose_sight()
        started, held_before = self.referee.now, set(self.referee.own_holds)
        changed_before = set(self.referee.unvetted)
        try:
            poll = self.watcher.poll()
        except Killed:
            self._start_daemon()
            return False
        assert self.mishaps.disk_is_full or not poll.journal_fault
        assert not self.server.hung, "pbs_server hangs"
        self.referee.check_the_deleted()
        self.post.send(poll)
        while self.post.mails:
            self.referee.note_mail(*self.post.mails.pop(), taken=self.post.status == 0)
        assessment = poll.assessment
        if not assessment.snapshot.unreadable:
            for job in map(assessment.snapshot.jobs.get, held_before & self.referee.own_holds):
                if job and job.holds and job.state != "C":
                    assert self.watcher.decision(job.id), f"the hold on {job.id} was forgotten"
        assert self.server.up or assessment.exit_status == 3
        if complete := not assessment.snapshot.failed and not poll.journal_fault:
            self.polled_at = started
            self.referee.unvetted -= changed_before
        return complete

    def _pick(self, pick):
        jobs = [job for job in self.server.jobs.values() if job.state != "C"]
        return jobs[pick % len(jobs)] if jobs and self.server.up else None

    def time_passes(self, minutes):
        for _ in range(minutes):
            self.lab.clock.sleep(60)
            self._poll()

    def daemon_is_stopped(self, minutes):
        self.lab.clock.sleep(60 * minutes)
        self._start_daemon()

    def a_person_runs_repair(self, minutes_at_the_prompt):
        self._run_repair(
            minutes_at_the_prompt, lambda shown: [Offer([d for d in shown.decisions if d.will_act])]
        )

    def a_person_deletes_dead_wood(self, minutes_at_the_prompt):
        def say_yes(shown):
            offers, _ = make_offers(self.watcher.site.config, shown, shown.stuck, may_ask=True)
            offers = [offer for offer in offers if "deleted for good" in offer.question]
            self.referee.vouched = {d.finding.subject for o in offers for d in o.decisions}
            return offers

        self._run_repair(minutes_at_the_prompt, say_yes)
        self.referee.vouched = set()

    def _run_repair(self, minutes_at_the_prompt, accept):
        site, clock = self.watcher.site, self.lab.clock
        try:
            person = Watchdog(site, self.watcher, clock, "root@head", self.limits)
        except Killed:  # while it looked for libtorque
            return
        self.mishaps.on_this_disk(person.journal)
        self.lab.clock.sleep(30)
        with contextlib.closing(person.journal), contextlib.suppress(Killed, JournalError):
            shown = person.prepare()
            self.time_passes(minutes_at_the_prompt)
            with raising_breaches():
                person.repair(shown, accept(shown), "root")

    def submit(self, kind, user="alice", node="node01"):
        if len(self.server.jobs) >= _MOST_JOBS:  # the oldest makes room
            oldest = next(iter(self.server.jobs.values()))
            for job in [*self.server.members(oldest), oldest] if "[]" in oldest.id else [oldest]:
                if job.id in self.server.jobs:
                    self.server.remove(job)
        if self.server.up:
            self._submit(kind, user, node)

    def _submit(self, kind, user, node):
        job = self.lab.submit(user, JOBS[kind].format(node=node), "sleep 1500")
        if kind == "orphan":
            if self._poll():
                self.referee.seen_whole.add(job)
            self.lab.cluster.lose_members(job)
        elif kind == "unmade" and not self.server.old:
            self.lab.cluster.lose_members(job)
        elif kind == "dead chain":
            self._doom_a_chain(job, user)
        self.lab.clock.sleep(10)

    def _doom_a_chain(self, lost, user):
        first = self.lab.submit(user, f"-W depend=afterok:{lost}")
        second = self.lab.submit("bob", f"-W depend=afterok:{first}")
        self.lab.submit(user, f"-W depend=afterany:{first}:{second}")
        self.server.remove(self.server.jobs[lost])

    def jobs_fail_at_once(self, node, at_fault):
        """Two users' jobs, on one node. Other jobs then work elsewhere."""
        if not self.server.up:
            return
        self.referee.has_seen_jobs_fail = True
        if at_fault == "node":
            self.lab.eat_jobs(node)
            self.referee.ate_jobs_until[node] = math.inf
        for user in ("alice", "bob") * 2:
            job = self.lab.submit(user, f"-h -N app -l nodes={node}", "exit 1")
            if not self.lab.run("root", "qrun", "-H", node, job).ok:
                self.server.remove(self.server.jobs[job])
        self.lab.clock.sleep(10)
        for user in ("alice", "bob"):
            self.lab.submit(user, "-l nodes=node05", "sleep 100")
        for _ in range(4 if self.limits else 1):  # the commands then read two new jobs a poll
            self._poll()

    def sendmail_exits(self, status):
        self.post.status = status

    def node_changes(self, node, what):
        state = self.server.nodes[node]
        if what == "mend":
            self.lab.boot(node)
            state.plugged, state.fault, state.offline = True, "", False
            if state.eats_jobs:
                self.referee.ate_jobs_until[node] = self.referee.now
            state.eats_jobs, state.note = False, ""
        elif what in ("crash", "unplug"):
            if state.reachable:
                self.referee.lost_at[node] = self.server.monotonic
            getattr(self.lab, what)(node)
        elif what == "sicken":
            self.lab.fail_health_check(node)
        elif what == "note":
            state.note = "see ticket 7"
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
        if what == "server":
            self.referee.restart_the_server()

    def clock_steps(self, seconds):
        self.referee.step_the_clock(seconds)

    def a_command_will_go_wrong(self, mishap, after=0, at_change=True):
        self.mishaps.expect(mishap, after, at_change)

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
        sightings = self.watcher.watchdog.state.findings.values()
        return {seen.subject for seen in sightings if seen.verdict == "repair"}

    def _touch(self, job, what):
        run, referee, standing = self.lab.run, self.referee, self.scheduler.standing(job)
        if what not in ("depend", "depend anyhow", "owner renames", "owner mends"):
            referee.disturbed.add(job.id)
        if "[]" in job.id and not what.startswith("depend"):  # the command reaches every member
            referee.disturbed.update(member.id for member in self.server.members(job))
        if what in ("release", "hold anew") and job.holds & {"o", "u"}:
            lift = ["qalter", "-h", "n"] if "[" in job.id else ["qrls", "-h", "uo"]
            run("root", *lift, job.id)
            referee.own_holds.discard(job.id)
            referee.peoples_holds.discard(job.id)
        if what in ("hold", "hold anew"):
            run("root", "qhold", "-h", "o", job.id)
            referee.peoples_holds.add(job.id)
        elif what == "comment" and job.state in "QHW":
            run("root", "qalter", "-W", "comment=see ticket 7", job.id)
        elif what == "owner renames" and job.state in "QHW":
            run(job.owner, "qalter", "-N", "renamed", job.id)
            if "[" in job.id:  # after a restart too, its holds cannot be told apart
                members = [job, *self.server.members(job)] if "[]" in job.id else [job]
                referee.unvetted.update(member.id for member in members)
                referee.disturbed.update(m.id for m in members if "l" in m.holds)
        elif what == "owner mends" and job.state in "QH" and never_fits(job):
            run(job.owner, "qalter", "-l", "nodes=1", job.id)
        elif what == "batch hold" and not standing.batch and job.state == "Q":
            standing.batch = True
            referee.peoples_batch_holds.add(job.id)
        elif what == "batch release":
            standing.batch, standing.deferred_until = False, None
            referee.peoples_batch_holds.discard(job.id)
        elif what == "delete":
            referee.check_the_deleted()
            run("root", "qdel", job.id)
            referee.forget_the_revived()
            members = self.server.members(job) if "[]" in job.id else []
            referee.deleted.update([job.id, *(member.id for member in members)])
        elif what.startswith("depend") and len(self.server.jobs) < 2 * _MOST_JOBS:
            kind = ("afterok" if what == "depend" else "afterany") + "array" * ("[]" in job.id)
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
        """The converse: once faults stop, what is owed is repaired, and the rest is told."""
        self.mishaps.next, self.watcher.before_repair = None, lambda: None
        self.mishaps.let_late_commands_land(all_of_them=True)
        self.file_comes_and_goes(there=True)
        self.sendmail_exits(0)
        self._recover()
        # Whatever the run has left in the journal, new faults must be repaired too.
        if not self.referee.has_seen_jobs_fail:
            self.jobs_fail_at_once("node03", "node")
            self.referee.drain_is_owed = "node03"
            self._poll_until_none(lambda: owed_repairs(self.referee))
            self.node_changes(self.referee.drain_is_owed, "mend")
            self.referee.drain_is_owed = None
        for kind in ("plain", "once", "orphan", "never fits"):
            self._submit(kind, "bob", "node01")
        self.file_comes_and_goes(there=False)
        self._submit("stage-in", "bob", "node02")
        self.node_changes("node01", "crash")
        self.file_comes_and_goes(there=True)
        self._recover(polls_before_nodes_return=4)

    def _recover(self, polls_before_nodes_return=0):
        # A third dead node would count as many.
        dead = [name for name, node in self.server.nodes.items() if not node.powered][:2]
        for node in NODES:
            self.server.nodes[node].offline = False
            if node not in dead:
                self.node_changes(node, "mend")
        self._poll_until_none(lambda: owed_repairs(self.referee))
        for _ in range(polls_before_nodes_return):  # in which defers turn into a batch hold
            self.lab.clock.sleep(_SETTLING_POLL)
            self._poll()
        for node in dead:
            self.node_changes(node, "mend")
        self._poll_until_none(lambda: owed_repairs(self.referee) or self._undecided())

    def _undecided(self):
        decisions = self.watcher.last.assessment.decisions
        return [
            (d.finding.key, d.reason)
            for d in decisions
            if d.verdict == "wait" or d.takes is not None or d.will_act
            if d.verdict != "tell" or d.finding.subject not in self.referee.unwarned
        ]

    def _poll_until_none(self, left):
        for _ in range(_HOURS_TO_SETTLE * 3600 // _SETTLING_POLL):
            self.lab.clock.sleep(_SETTLING_POLL)
            self._poll()
            if not left():
                return
            self.watcher.restart_stopped_rules()
            for node in self.server.nodes.values():  # a drain can come after its node was mended
                node.offline &= node.eats_jobs
        raise AssertionError(f"not settled: {left()}")

    def teardown(self):
        if self.folder:
            with contextlib.ExitStack() as stack:
                stack.callback(shutil.rmtree, self.folder)
                stack.callback(lambda: self.watcher.watchdog.journal.close())
                stack.callback(lambda: self.post.notices.close())
                self.settle()
