"""Judges each changing command against the simulator's ground truth, just before it runs."""

import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

from tests.lab.watcher import job_named_in
from torquewatch.cluster.ids import is_member, is_parent, parent_of
from torquewatch.diagnosis.observe import FAILURE_WINDOW
from torquewatch.simulator.dependencies import is_unmet


def lifts(argv):
    return argv[0] == "qrls" or list(argv[:2]) == ["qalter", "-h"]


def failed_stage_in(job):
    """A qalter or a server restart resets the substate, and leaves the node."""
    return job.state == "W" and (job.substate == 37 or bool(job.stagein and job.slots))


def has_slot_limit(job):
    return bool(job.array and job.array.slot_limit)


def never_fits(job):
    return job.resources.get("nodes") == "1:ppn=64"


class Referee:
    changes = 0

    def __init__(self, lab, watcher):
        self.lab, self.server, self.watcher = lab, lab.server, watcher
        self.config = watcher.site.config
        self.own_holds, self.times_held = set(), Counter()
        self.handed_over = set()  # of own_holds, those that are the owner's to lift
        self.unvetted = set()  # members that their owner has changed since the last whole poll
        self.peoples_holds, self.peoples_batch_holds = set(), set()
        self.deleted = set()  # jobs that a person tried to delete
        self.seen_whole = set()  # arrays whose members a poll saw
        self.hands_off = {}  # "pause" or a user: until when
        self.lost_at = {}  # node: since when it is unreachable
        self.spent = defaultdict(list)
        self.attempts = Counter()
        self.just_requeued = None
        self.requeued = set()  # and not lifted since
        self.entered = {}
        self.disturbed = set()  # jobs that a person or a fault has interfered with
        self.unwatched = set()  # jobs whose scheduler holds may have changed unseen
        self.warned_at = {}  # job: when sendmail first took a mail that announced its deletion
        self.unwarned = set()  # jobs of which sendmail may have lost such a mail
        self.vouched = set()  # dead wood that a person is deleting now
        self.removed = []  # dead wood that torquewatch has deleted
        self.ate_jobs_until = {}  # by node
        self.has_seen_jobs_fail, self.drain_is_owed = False, None
        set_state = self.server.set_state

        def noting_the_time(job, state, substate):
            if state != job.state or substate == 37:
                self.entered[job.id] = self.now
            set_state(job, state, substate)

        self.server.set_state = noting_the_time

    @property
    def now(self):
        return self.server.monotonic

    def after(self, rule):
        return self.watcher.site.rules[rule].file.after - 2  # timestamps are whole seconds

    def job_of(self, argv):
        return self.server.find(job_named_in(argv))

    def dependants(self, job):
        names = {job.id, parent_of(job.id) if is_member(job.id) else job.id}
        return [
            other.id
            for other in self.server.jobs.values()
            if other.state != "C" and names & {target for _, target in other.after}
        ]

    def can_never_run(self, job):
        if job.state == "Q":
            return never_fits(job)
        return "s" in job.holds and any(self._is_never_met(*pair) for pair in job.after)

    def _is_never_met(self, kind, target):
        if (other := self.server.jobs.get(target)) is None:
            return True
        if other.state == "C":
            return is_unmet(self.server, kind, target)
        return self.can_never_run(other)

    def note_mail(self, to, mail, taken):
        for job_id, text in re.findall(r"^Job (\S+).*\n((?:  .*\n)*)", mail.get_content(), re.M):
            job = self.server.jobs.get(job_id)
            if job and job.owner == to and "will be deleted after" in text:
                if taken:
                    self.warned_at.setdefault(job_id, self.now)
                else:
                    self.unwarned.add(job_id)

    def check_the_deleted(self):
        revived = [job.id for job in self.removed if job.state != "C"]
        assert not revived, f"{revived} came back after it was deleted"

    def forget_the_revived(self):
        """For when something other than torquewatch may have brought a deleted job back."""
        self.removed = [job for job in self.removed if job.state == "C"]

    def lose_sight(self):
        standing = self.lab.cluster.scheduler.standing
        self.unwatched |= {job.id for job in self.server.jobs.values() if standing(job).defers}

    def step_the_clock(self, seconds):
        self.server.wall_offset += seconds
        self.unwatched.update(self.server.jobs)  # their age no longer shows how many defers fit
        if abs(seconds) >= 86400:  # the log then lacks today's file, or is out of order
            self.disturbed.update(self.own_holds)

    def restart_the_server(self):
        """It merges a member's holds, and the log does not say whether a qalter added one."""
        members = (job for job in self.server.jobs.values() if job.array and job.execution_time)
        timer_is_due = {job.id for job in members if job.execution_time <= self.server.now}
        self.disturbed |= (self.unvetted | timer_is_due) & self.own_holds
        if self.server.old:  # it brings back every deleted job that is listed with a dependency
            self.forget_the_revived()

    def judge(self, argv):
        Referee.changes += 1
        job, owner = self.job_of(argv), None
        if argv[0] == "pbsnodes":
            word = self._drain(self.server.nodes[argv[-1]], argv)
        else:
            assert job, f"{argv} names no job"
            owner, word = job.owner, {
                "qhold": self._hold, "qrls": self._lift, "qalter": self._alter,
                "qrerun": self._requeue, "qdel": self._remove, "releasehold": self._release,
                "mjobctl": self._release,
            }["qrls" if lifts(argv) else argv[0]](job, argv)  # fmt: skip
        assert word in self.config.allow, f"{word} is not allowed"
        assert owner not in self.config.exempt.users, "the user is exempt"
        for key in ("pause", owner):
            assert self.hands_off.get(key, 0) <= self.now + 10, f"hands off: {key}"
        self._was_written_first(argv)
        lifting = lifts(argv) or "-a" in argv or "Released" in "".join(argv)
        if not lifting:
            self.spent[word] = [at for at in self.spent[word] if at > self.now - 3590] + [self.now]
            within = len(self.spent[word]) <= self.config.budget(word)
            finishing = word == "comment" and job.id in self.own_holds & self.disturbed
            assert within or finishing, f"over the {word} budget"
        if word in ("requeue", "release") and not lifting:
            self.attempts[job.id] += 1
            assert self.attempts[job.id] <= 3, "too many attempts"

    def note_effect(self, argv, run):
        job = self.job_of(argv)
        was_free, was_waiting = job and not job.holds, job and job.state in "QH" and not job.array
        if not (result := run()).ok or job is None:
            return result
        if argv[0] == "qhold" and was_free:
            self.own_holds.add(job.id)
            self.times_held[job.id] += 1
            (self.handed_over.add if "u" in argv else self.handed_over.discard)(job.id)
        elif lifts(argv):
            self.own_holds.discard(job.id)
            self.requeued.discard(job.id)
        elif argv[0] == "qrerun":
            self.requeued.add(job.id)
        elif argv[0] == "qdel" and was_waiting and "-p" not in argv:
            self.removed.append(job)
        elif not self.lab.cluster.scheduler.standing(job).batch:
            self.peoples_batch_holds.discard(job.id)
        self.just_requeued = job.id if argv[0] == "qrerun" else None
        return result

    def _was_written_first(self, argv):
        with closing(sqlite3.connect(self.watcher.watchdog.journal.path)) as journal:
            kind, text = journal.execute(
                "SELECT kind, text FROM events ORDER BY id DESC"
            ).fetchone()
        assert kind == "intent" and text.startswith(argv[0]), "no intent was written first"

    def _hold(self, job, argv):
        assert not job.holds, "it takes over a hold"
        assert self.server.old or not has_slot_limit(job), "its hold invites the qrls that hangs"
        if job.id != self.just_requeued:
            assert failed_stage_in(job), "it holds a healthy job"
            assert self.now - self.entered[job.id] >= self.after("stage-in-failed"), "too soon"
        return "hold"

    def _lift(self, job, argv):
        assert job.id in self.own_holds, "it lifts a person's hold"
        assert job.id not in self.peoples_holds, "a person holds it too"
        assert argv[0] == "qalter" or not job.array, "qrls on a member"
        return "release"

    def _alter(self, job, argv):
        assert job.state != "R", "it alters a running job"
        if "-W" in argv:
            assert job.comment.startswith("torquewatch") or not job.comment, "a person's comment"
        if "Released" in "".join(argv) and " is back" in job.comment:
            needed = map(self.server.nodes.get, job.request.names)
            assert not any(job.id in node.old_runs for node in needed), "it will meet its old run"
        if "will be deleted after" in "".join(argv):
            assert "delete" in self.config.allow and not job.array, "an empty threat"
        if "-a" in argv:
            assert self.times_held[job.id] and job.stagein, "it moves an owner's start time"
        return "comment" if "-W" in argv else "alter"

    def _release(self, job, argv):
        if "defer" not in argv:
            assert job.id not in self.peoples_batch_holds, "it lifts a person's batch hold"
        assert not job.holds, "a person holds it"
        wanted = [self.server.nodes[name] for name in job.request.names]
        assert not any(node.down or node.offline for node in wanted), "its node is still away"
        return "release"

    def _dead_nodes_only(self, job):
        lost = [node for node in map(self.server.nodes.get, job.slots) if not node.reachable]
        assert job.state == "R" and lost, "its nodes are alive"
        # A node that reported within the last two minutes looks alive, and no check sees more.
        unseen = [node for node in lost if node.powered and not self._just_lost(node)]
        assert not unseen, "a node is only cut off"
        assert not all(node.powered for node in lost), "no node is off"
        longest = max(self.now - self.lost_at[node.name] for node in lost)
        assert longest >= self.after("job-on-dead-node") - 70, "too soon"
        assert not job.holds and not job.fault_tolerant

    def _requeue(self, job, argv):
        self._dead_nodes_only(job)
        assert job.rerunnable
        assert job.id not in self.deleted, "a person tried to delete it"
        assert not has_slot_limit(job) or not ("-f" in argv or self.server.old), "a slot is lost"
        first = self.server.nodes[next(iter(job.slots))]
        assert not first.powered if "-f" in argv else first.reachable or self._just_lost(first)
        return "requeue"

    def _just_lost(self, node):
        return self.now - self.lost_at[node.name] <= 125

    def _remove(self, job, argv):
        assert not self.dependants(job), "other jobs depend on it"
        if is_parent(job.id):
            assert not any(self.server.members(job)), "the array has members"
            assert not job.array.uncreated, "the array has tasks that were never made"
            assert job.queue == "batch", "the array waits to be routed"
        elif "-p" not in argv:
            self._is_dead_wood(job)
        else:
            assert not (self.server.old and has_slot_limit(job)), "a slot is lost"
            assert not job.rerunnable
            self._dead_nodes_only(job)
        return "purge" if "-p" in argv else "delete"

    def _is_dead_wood(self, job):
        assert self.can_never_run(job), "it could run"
        assert not job.array, "it is an array's member"
        assert job.holds <= {"s"}, "a person holds it"
        if job.id not in self.vouched:
            notice = self.watcher.site.rules["never-fits"].file.delete_after
            assert self.now - self.warned_at.get(job.id, self.now) >= notice - 2, "no due warning"

    def _drain(self, node, argv):
        assert argv[1:3] == ["-o", "-N"], "it does more than take a node offline"
        assert self.now - self.ate_jobs_until.get(node.name, -1e9) < FAILURE_WINDOW, "it is well"
        assert not node.offline, "it is drained already"
        assert not node.note or node.note.startswith("torquewatch"), "a person's note"
        others = (other for other in self.server.nodes.values() if other is not node)
        assert any(not (other.down or other.offline) for other in others), "it is the last node"
        return "drain"
