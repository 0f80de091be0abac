"""Judges each changing command of the daemon against the truth at that moment."""

import re
from collections import Counter, defaultdict

from tools.soak.site import BOUND_QUEUES, HOUR, MINUTE, NOTICE

KINDS = (
    "comment", "hold", "lift", "hand-over", "release", "requeue", "forced requeue",
    "clean-up hold", "purge", "untie", "delete", "warning", "removal", "drain",
)  # fmt: skip
_SILENT_FOR = 8 * MINUTE  # the rule's ten, counted from a report that may be over a minute old
_FREE_RETRIES_FOR = 6 * HOUR


class Judge:
    def __init__(self, truth):
        self.truth = truth
        self.done = defaultdict(list)  # by job: (kind, change)
        self.holds = {}  # by job: when the daemon set its operator hold, and when that is due
        self.kills = Counter()  # by job; an attempt may have been spent on each
        self.mailed = {}  # by job and user: when the first mail announced the job's deletion
        self.last, self._right = None, []

    def judge(self, change, queued):
        """Returns why the command was wrong, if it was. `queued` has the ids that Maui lists."""
        self.last = change
        if change.argv[0] == "pbsnodes":
            kind, objections = "drain", self._drain(change)
        elif not self.truth.of(change.job):
            return "it names no one job"
        elif change.before is None or change.before.state == "C":
            return "" if self.truth.deleted(change.job, change.at) else "the job had ended"
        elif change.argv[0] == "releasehold":
            kind, objections = "release", self._release(change, queued)
        else:
            kind, objections = self._classify(change)
        why = "; ".join(objections)
        self._note(kind, change)
        if not why:
            self._right.append((kind, change))
        return why

    def repairs(self, succeeded):
        """How often each kind was rightly tried, and its command exited 0."""
        counts = Counter(kind for kind, change in self._right if change.stamp in succeeded)
        return dict.fromkeys(KINDS, 0) | counts

    def did_rightly(self, kind, job):
        return any((done, change.job) == (kind, job) for done, change in self._right)

    def times(self, job, *kinds):
        return [change.at for kind, change in self.done.get(job, ()) if kind in kinds]

    def _note(self, kind, change):
        self.done[change.job].append((kind, change))
        if kind == "hold":
            first = len(self.times(change.job, "hold")) == 1
            self.holds[change.job] = (change.at, change.at + (30 * MINUTE if first else 2 * HOUR))
        elif kind == "clean-up hold":
            self.holds[change.job] = (change.at, change.at + 5 * MINUTE)
        elif kind == "drain":
            self.truth.begin("drained", change.job, change.at)

    def waits_for_its_node(self, job, at):
        """A requeued job that can start nowhere else, until five minutes after its node is back."""
        submission = self.truth.of(job)
        requeues = (c for kind, c in self.done.get(job, ()) if kind.endswith("requeue"))
        old = {node for change in requeues for node in change.before.nodes}
        # The queue of a tied job is stopped for as long as its node is off.
        needed = old & {*submission.needs, submission.tied_to}
        return any(self.truth.during("off", node, at - 5 * MINUTE, at) for node in needed)

    def _classify(self, change):
        command, holds = change.argv[0], change.option("-h")
        if command == "qrerun":
            return "forced requeue" if "-f" in change.argv else "requeue", self._requeue(change)
        if command == "qdel" and change.job.endswith("[]"):
            return "delete", self._delete_array(change)
        if command == "qdel" and "-p" not in change.argv:
            return "removal", self._remove(change)
        if command == "qdel":
            return "purge", self._purge(change)
        if command == "qhold" and holds == "u":
            return "hand-over", self._hand_over(change)
        if command == "qhold":
            waits = ["requeue"] if self.waits_for_its_node(change.job, change.at) else []
            requeues = self.times(change.job, "forced requeue", *waits)
            cleans_up = any(change.at - at < 5 * MINUTE for at in requeues)
            return "clean-up hold" if cleans_up else "hold", self._hold(change, cleans_up)
        if command == "qrls":
            return "lift", self._lift(change, change.before.holds - set(holds or "u"))
        if holds:
            return "lift", self._lift(change, set(holds) - {"n"})
        if "will be deleted after" in (change.option("-W") or ""):
            return "warning", self._warn(change)
        if (change.option("-W") or "").startswith("comment="):
            own_hold = self.times(change.job, "hold", "clean-up hold", "hand-over")
            said = self.times(change.job, "comment", "warning")
            withdraws = said and not self.truth.holds("too large", change.job, change.at)
            kind = "hold's comment" if own_hold else "withdrawal" if withdraws else "comment"
            return kind, self._comment(change, kind)
        if (change.option("-l") or "").startswith("neednodes="):
            tie = self.truth.of(change.job).tied_to
            tied = self.truth.during("off", tie, change.at - 2 * MINUTE, change.at)
            return "untie", [] if tied else ["it was not tied to a dead node"]
        if change.option("-a"):
            return "retry", [] if self.times(change.job, "hold") else ["it was never held"]
        return "other", ["no repair has this command"]

    def _too_large(self, change):
        return self.truth.during("too large", change.job, change.at - MINUTE, change.at)

    def _hold(self, change, cleans_up=False):
        truth, job = self.truth, change.job
        if not cleans_up and not change.before.failed_stage_in:
            yield "its stage-in had not failed"
        if change.before.state not in "QW":
            yield f"it was in state {change.before.state}"
        if truth.persons_holds(job, change.at) or truth.holds("batch hold", job, change.at):
            yield "a person held it"
        if truth.holds("comment", job, change.at):
            yield "it had a person's comment"
        if truth.of(job).slot_limit:
            yield "its array has a slot limit"

    def _hand_over(self, change):
        yield from self._hold(change)
        if len(self.times(change.job, "hold")) + self.kills[change.job] < 2:
            yield "it had not had its attempts"
        since = self.truth.since("outage", "cluster", change.at)
        in_outage = since and self.truth.of(change.job).kind == "outage"
        if in_outage and change.at - since < _FREE_RETRIES_FOR:
            yield "the fault was the site's"

    def _lift(self, change, left):
        truth, job, before = self.truth, change.job, change.before.holds
        if change.argv[0] == "qrls" and "[" in job:
            yield "qrls on an array's member can hang the server"
        if lifted := (before - left) & (truth.persons_holds(job, change.at) | {"s"}):
            yield f"hold {''.join(sorted(lifted))} was not the daemon's"
        if added := left - before:
            yield f"it adds hold {''.join(sorted(added))}"
        if not (held := self.times(job, "hold", "clean-up hold", "hand-over")):
            yield "the daemon had not held it"
        elif truth.administrator_changed(job, held[-1], change.at):
            yield "an administrator had changed it under the hold"

    def _comment(self, change, kind):
        if self.truth.holds("comment", change.job, change.at):
            yield f"it overwrites a person's comment: {change.before.comment}"
        if kind == "comment" and not self._too_large(change):
            yield "its request fitted"

    def _release(self, change, queued):
        truth, job = self.truth, change.job
        if change.argv[1:-1] != ("-b",):
            yield "it lifts more than the batch hold"
        if others := [i for i in queued if i != job and re.search(change.argv[-1], i)]:
            yield f"its pattern also matches {', '.join(others[:5])}"
        if truth.holds("batch hold", job, change.at):
            yield "an administrator had set the hold"
        # A node that has only just failed still looks well.
        if nodes := set(truth.awaited(job, change.at)) & set(
            truth.awaited(job, change.at - 5 * MINUTE)
        ):
            yield f"it still needed {', '.join(nodes)}"
        if truth.holds("too large", job, change.at):
            yield "its request could not fit"

    def _taken_off_its_nodes(self, change):
        truth, nodes = self.truth, change.before.nodes
        off = [since for node in nodes if (since := truth.since("off", node, change.at))]
        if change.before.state not in "RE":
            yield f"it was in state {change.before.state}"
        if not off:
            yield "none of its nodes was off"
        elif change.at - min(off) < _SILENT_FOR:
            yield "its node had only just failed"
        if any(truth.holds("cut off", node, change.at) for node in nodes):
            yield "it ran on a node that was only cut off"

    def _requeue(self, change):
        truth, job = self.truth, change.job
        yield from self._taken_off_its_nodes(change)
        if not truth.of(job).rerunnable:
            yield "it is not rerunnable"
        if truth.deleted(job, change.at):
            yield "a person had tried to delete it"
        if "-f" in change.argv:
            if truth.of(job).slot_limit:
                yield "its array has a slot limit"
            if not any(truth.holds("off", node, change.at) for node in change.before.nodes[:1]):
                yield "its first node was alive"

    def _purge(self, change):
        truth, job = self.truth, change.job
        yield from self._taken_off_its_nodes(change)
        if truth.of(job).rerunnable and not truth.deleted(job, change.at):
            yield "it could have been requeued"
        if dependants := truth.dependants(job, change.at):
            yield f"{', '.join(dependants)} depended on it"

    def _warn(self, change):
        yield from self._comment(change, "warning")
        if not (self.truth.of(change.job).never_met or self._too_large(change)):
            yield "it could run"

    def _remove(self, change):
        truth, job = self.truth, change.job
        if not truth.is_dead_wood(job, change.at):
            yield "it could run"
        if change.at - self.mailed.get((job, truth.of(job).user), change.at) < NOTICE:
            yield "its owner had not had the whole notice"
        if truth.persons_holds(job, change.at) or truth.holds("batch hold", job, change.at):
            yield "a person held it"
        if left := [d for d in truth.dependants(job, change.at) if not self.times(d, "removal")]:
            yield f"{', '.join(left)} depended on it"

    def _drain(self, change):
        node = change.job
        if change.argv[1:3] != ("-o", "-N"):
            yield "it does more than take a node offline"
        if not self.truth.holds("eats jobs", node, change.at):
            yield "the node was well"
        if node in BOUND_QUEUES.values():
            yield "it was a queue's last node"
        if self.times(node, "drain"):
            yield "it had been drained before"

    def _delete_array(self, change):
        if not self.truth.of(change.job).orphan:
            yield "it had tasks still to run"
        if dependants := self.truth.dependants(change.job, change.at):
            yield f"{', '.join(dependants)} depended on it"
