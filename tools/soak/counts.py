"""The counts that must be 0, made from looks at the cluster and from what the jobs record."""

from collections import Counter, defaultdict

from tests.lab.base import NODES
from tools.soak.changes import Judge
from tools.soak.daemon import Tail
from tools.soak.site import HOUR, MINUTE, NOTICE, CommandError

WRONG = "wrong changes"
COPIES = "second copies"
LOST = "lost tasks"
UNANSWERED = "server did not answer"
OVERDUE = "holds past their time"
STUCK = "stuck and not told"
FAULTS = "faults of the daemon"

GRACE = 12 * MINUTE  # for the server to notice, some polls, and a busy machine
_GONE_FOR = 3 * MINUTE  # a job in transit between queues, or its record, may be missed once
_AFTER_A_KILL = 2 * HOUR + 10 * MINUTE
_UNTIL_REMOVED = (
    5 * MINUTE + 15 * MINUTE + NOTICE
)  # the rule's time, the owner's digest, the notice
_UNEXPLAINED = "not started, for no reason that is known"
_SIGNATURE = "torquewatch"


class Counts:
    def __init__(self, truth, daemon, folder):
        self.truth, self.daemon, self.judge = truth, daemon, Judge(truth)
        self.hits = {name: {} for name in (WRONG, COPIES, LOST, UNANSWERED, OVERDUE, STUCK, FAULTS)}
        self.fates = {}  # of each task that has left the queue
        self.told = Counter()  # stuck jobs that went to a person, by the kind of fault
        self._runs = Tail(folder / "runs")
        self._starts, self._ends = defaultdict(list), defaultdict(list)
        self._since, self._missing, self._settled = {}, {}, set()
        self._report = None

    def hit(self, count, key, at, text):
        self.hits[count].setdefault(key, f"{self.truth.when(at)} {text}")

    def _hit_job(self, count, job, at, text):
        kind = submission.kind if (submission := self.truth.of(job)) else "unknown"
        self.hit(count, (job, text), at, f"{job} ({kind}): {text}")

    def read_records(self, queued):
        """Needs no server."""
        self.daemon.read_log()
        self.judge.kills = Counter(job for _, job in self.daemon.kills())
        for at, user, job in self.daemon.new_warnings():
            self.judge.mailed.setdefault((job, user), at)
        for change in self.daemon.new_changes():
            if why := self.judge.judge(change, queued):
                command = " ".join(word[:40] for word in change.argv)
                self._hit_job(WRONG, change.job, change.at, f"{command}: {why}")
        for line in self._runs():
            self._note_run(*line.split())

    def _note_run(self, what, job, at, nodes):
        at, nodes = float(at), nodes.split(",")
        requeues = self.judge.times(job, "requeue", "forced requeue")
        if what == "twice":
            after = f", {at - requeues[-1]:.0f} s after a requeue" if requeues else ""
            self._hit_job(COPIES, job, at, f"it started beside its earlier run{after}")
        elif what == "end":
            self._ends[job].append(at)
        else:
            self._starts[job].append((at, nodes))
            if self.truth.of(job).never_met:
                self._hit_job(WRONG, job, at, "it started, although its dependency was not met")
            if self._ends[job] and requeues and requeues[-1] > self._ends[job][-1]:
                self._hit_job(COPIES, job, at, "it was requeued after it had run to its end")

    def look(self, now, jobs, scheduled):
        self._report = None
        live = {job: record for job, record in jobs.items() if record.state != "C"}
        live = {job: record for job, record in live.items() if self.truth.of(job)}
        self._peoples_work(now, live, scheduled)
        self._own_holds(now, live)
        self._stuck(now, live, scheduled)
        self._tasks(now, live)

    def _peoples_work(self, now, live, scheduled):
        """Whatever the command was, a person's holds and comments must still be there."""
        for job, record in live.items():
            if lifted := self.truth.persons_holds(job, now) - record.holds:
                self._hit_job(WRONG, job, now, f"a person's hold {min(lifted)} is gone")
            if self.truth.holds("comment", job, now) and record.comment.startswith(_SIGNATURE):
                self._hit_job(WRONG, job, now, "a person's comment is gone")
            settled_hold = all(self.truth.holds("batch hold", job, at) for at in (now - 90, now))
            if settled_hold and scheduled.get(job) in ("Idle", "Running"):
                self._hit_job(WRONG, job, now, "an administrator's batch hold is gone")
            fits = not self.truth.during("too large", job, now - GRACE, now)
            if fits and record.state == "Q" and "can never start" in record.comment:
                self._hit_job(WRONG, job, now, "it fits, and is still said never to start")

    def _is_told(self, job, with_siblings=False):
        submission = self.truth.of(job)
        subjects = {job, submission.id, *(submission.tasks if with_siblings else ())}
        if any(subject in subjects for subject, _ in self.daemon.told):
            return True
        return any(s in subjects and decision == "tell" for s, _, decision in self._findings())

    def _findings(self):
        if self._report is None:
            try:
                self._report = self.daemon.findings()
            except CommandError:
                self._report = []
        return self._report

    def _in_sight_since(self, start):
        """A restart starts the daemon's count again."""
        restarts = (end for _, end in self.truth.periods["restart", "server"])
        return max([start, *restarts])

    def _excuse(self, job):
        """After a kill the daemon waits for a late effect of its command, and then backs off."""
        return _AFTER_A_KILL * self.judge.kills[job]

    def _is_dangerous_to_free(self, now):
        return any(self.truth.holds("eats jobs", node, now) for node in NODES)

    def _own_holds(self, now, live):
        for job, (set_at, due) in list(self.judge.holds.items()):
            if self.judge.waits_for_its_node(job, now) or self._is_dangerous_to_free(now):
                self.judge.holds[job] = set_at, (due := max(due, now))
            if now < self._in_sight_since(due) + GRACE + self._excuse(job):
                continue
            del self.judge.holds[job]
            # A server restart turns a member's hold into one for the slot limit.
            if job not in live or not {"o", "l"} & live[job].holds:
                continue
            held = f"held since {self.truth.when(set_at)}"
            if not self._is_told(job):
                self._hit_job(OVERDUE, job, now, f"{held}, and nobody is told")
            elif self.truth.administrator_changed(job, set_at, now) or self._excuse(job):
                self.told["a hold that the daemon may not lift"] += 1
            else:
                self._hit_job(OVERDUE, job, now, f"{held}; told, but no administrator changed it")

    def _faults(self, now, live, scheduled):
        """Each job's fault, and for how long the shipped rules let it last."""
        truth, arrays = self.truth, {job.partition("[")[0] for job in live if job[-2:] != "[]"}
        for job, record in live.items():
            submission = truth.of(job)
            if job.endswith("[]"):
                if record.state == "Q" and job[:-2] not in arrays:
                    yield job, "an array without members", HOUR + 5 * MINUTE
            elif record.failed_stage_in:
                yield job, "a failed stage-in", 5 * MINUTE
            elif record.state in "RE" and any(truth.silent(node, now) for node in record.nodes):
                yield job, "on a silent node", 10 * MINUTE
            elif truth.persons_holds(job, now) or truth.holds("batch hold", job, now):
                continue
            elif truth.holds("too large", job, now):
                if any(truth.silent(node, now) for node in NODES):
                    continue  # after a restart, nobody knows how much memory that node has
                if not record.comment.startswith(_SIGNATURE):
                    yield job, "a request that never fits", 0
                # After a restart no node's size is known, which can end a warning.
                yield job, "dead wood", _UNTIL_REMOVED + self._last_warned_after(job)
            elif "u" in record.holds and self.judge.times(job, "hand-over"):
                yield job, "handed over", 0
            elif submission.never_met:
                yield job, "dead wood", _UNTIL_REMOVED + self._held_up_for(submission, now)
            elif "s" in record.holds and submission.waits_for:
                if submission.waits_for not in live:
                    yield job, "a dependency that cannot be met", 5 * MINUTE
            elif truth.awaited(job, now):
                continue
            elif scheduled.get(job) == "BatchHold":
                if self._is_dangerous_to_free(now):
                    continue
                back_off = 30 * MINUTE if self.judge.times(job, "release") else 0
                yield job, "a batch hold whose cause is gone", 5 * MINUTE + back_off
            elif record.state in "QH" and "o" not in record.holds:
                yield job, _UNEXPLAINED, 3 * HOUR

    def _last_warned_after(self, job):
        submitted = self.truth.acts[job][0].at
        return max(self.judge.times(job, "warning"), default=submitted) - submitted

    def _held_up_for(self, submission, now):
        """A chain goes only after its last job, whose notice may have begun later."""
        first, chain = self.truth.acts[submission.id][0].at, [submission.id]
        for job in chain:
            chain += self.truth.dependants(job, now)
        return max(self.truth.acts[job][-1].at for job in chain) - first

    def _stuck(self, now, live, scheduled):
        faults = {(job, fault): time for job, fault, time in self._faults(now, live, scheduled)}
        self._since = {key: self._since.get(key, now) for key in faults}
        self._settled &= faults.keys()
        for key in faults.keys() - self._settled:
            (job, fault), start = key, self._since[key]
            if now - self._in_sight_since(start) < faults[key] + GRACE + self._excuse(job):
                continue
            self._settled.add(key)
            # Members behind a slot limit wait for those that are stuck.
            if self._is_told(job, fault == _UNEXPLAINED and self.truth.of(job).slot_limit):
                self.told[fault] += 1
            else:
                self._hit_job(STUCK, job, now, f"{fault}, since {self.truth.when(start)}")
        self._outage(now)
        self._black_holes(now)

    def _black_holes(self, now):
        for node in NODES:
            since = self.truth.since("eats jobs", node, now)
            if since and now - since > 3 * MINUTE + GRACE and self._is_first_look(since, now):
                if self.truth.holds("drained", node, now) or self.truth.during(
                    "off", node, since, now
                ):
                    continue
                if (node, "black-hole-node") in self.daemon.told:
                    self.told["a node that eats jobs"] += 1
                elif not self.judge.kills[node]:
                    self.hit(STUCK, since, now, f"{node} eats jobs")

    def _is_first_look(self, since, now):
        """Whether the fault that began then is judged for the first time."""
        first = not self.truth.holds("judged", since, now)
        if first:
            self.truth.begin("judged", since, now)
        return first

    def _outage(self, now):
        since = self.truth.since("outage", "cluster", now)
        if since and now - since > 30 * MINUTE and self._is_first_look(since, now):
            if any(s == "cluster" and "stage-in" in text for s, text, _ in self._findings()):
                self.told["an outage"] += 1
            else:
                self.hit(STUCK, since, now, "three users' stage-ins fail: no finding on cluster")

    def _tasks(self, now, live):
        for submission in self.truth.submissions.values():
            for task in submission.tasks:
                # A task that has not been made yet is queued as long as its parent is.
                unmade = submission.id in live and not self._starts.get(task)
                if task in self.fates or task in live or unmade:
                    self._missing.pop(task, None)
                elif now - self._missing.setdefault(task, now) > _GONE_FOR:
                    self.fates[task] = self._fate(task, submission, now)
                    if self.fates[task] == "lost":
                        self._hit_job(
                            LOST, task, now, "it left the queue, and never ran to its end"
                        )

    def _fate(self, task, submission, now):
        if self._ends.get(task):
            return "ran"
        if self.truth.deleted(task, now):
            return "deleted by a person"
        for kind, fate in (("purge", "purged"), ("removal", "deleted as dead wood")):
            if self.judge.times(task, kind):
                return fate if self.judge.did_rightly(kind, task) else "lost"
        if submission.fails and self._starts.get(task):
            return "failed by itself"
        if self._starts.get(task):
            at, nodes = self._starts[task][-1]
            requeued = any(t > at for t in self.judge.times(task, "requeue", "forced requeue"))
            failed = (self.truth.during(s, n, at, now) for n in nodes for s in ("off", "cut off"))
            return "ended by TORQUE with its node" if any(failed) and not requeued else "lost"
        if self.fates.get(submission.waits_for, "ran") not in ("ran", "lost"):
            return "ended by TORQUE with the job that it waited for"
        if any(self.truth.during("eats jobs", node, now - GRACE, now) for node in NODES):
            return "ended by a node's prologue"
        return "lost"

    def tasks(self):
        total = sum(len(submission.tasks) for submission in self.truth.submissions.values())
        return Counter(self.fates.values()) | Counter({"still queued": total - len(self.fates)})
