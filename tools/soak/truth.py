"""What the driver knows to be true, because it made it so."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tools.soak.site import HOUR, MINUTE


@dataclass
class Submission:
    """One qsub: a plain job or a whole array."""

    id: str
    user: str
    kind: str
    tasks: list  # the ids of an array's members, or the job's own
    rerunnable: bool = True
    slot_limit: bool = False
    needs: tuple = ()  # nodes without which it cannot start
    waits_for: str = ""
    tied_to: str = ""  # a node that `neednodes` names, although the owner did not ask for it
    orphan: bool = False  # all its tasks were made, and its parent will stay
    fails: bool = False  # its script exits 1 at once
    never_met: bool = False  # its dependency, or one further up its chain


@dataclass(frozen=True)
class Act:
    at: float
    who: str
    text: str


@dataclass
class Truth:
    started: float
    submissions: dict = field(default_factory=dict)
    acts: dict = field(default_factory=lambda: defaultdict(list))  # people's commands, by job
    periods: dict = field(default_factory=lambda: defaultdict(list))  # see `begin`

    def of(self, job):
        """The submission that a job, member or parent belongs to."""
        return self.submissions.get(job) or self.submissions.get(job.partition("[")[0] + "[]")

    def begin(self, state, subject, at):
        """Notes that a state now holds.

        Of a node: off, cut off, drained, eats jobs. Of the site: restart, outage.
        Of a job: deleted, too large, and a person's comment, batch hold, hold u or hold o.
        """
        self.periods[state, subject].append([at, math.inf])

    def end(self, state, subject, at):
        if self.holds(state, subject, at):
            self.periods[state, subject][-1][1] = at

    def since(self, state, subject, at):
        periods = self.periods.get((state, subject), ())
        return next((start for start, end in periods if start <= at < end), None)

    def holds(self, state, subject, at):
        return self.since(state, subject, at) is not None

    def during(self, state, subject, start, end):
        return any(a <= end and start < b for a, b in self.periods.get((state, subject), ()))

    def silent(self, node, at):
        return self.holds("off", node, at) or self.holds("cut off", node, at)

    def awaited(self, job, at):
        """The nodes that a job needs and cannot have."""
        needs = self.of(job).needs
        return [node for node in needs if self.silent(node, at) or self.holds("drained", node, at)]

    def deleted(self, job, at):
        return self.holds("deleted", job, at) or self.holds("deleted", self.of(job).id, at)

    def is_dead_wood(self, job, at):
        return self.of(job).never_met or self.holds("too large", job, at)

    def persons_holds(self, job, at):
        return {kind for kind in "uo" if self.holds(f"hold {kind}", job, at)}

    def administrator_changed(self, job, start, end):
        return any(act.who == "root" and start <= act.at <= end for act in self.acts[job])

    def dependants(self, job, at):
        names = (job, self.of(job).id)
        waiting = (s.id for s in self.submissions.values() if s.waits_for in names)
        return [other for other in waiting if not self.deleted(other, at)]

    def when(self, at):
        """The time into the day, and the time to look for in the logs."""
        hours, rest = divmod(int(at - self.started), HOUR)
        return f"{hours}h{rest // MINUTE:02} ({time.strftime('%m/%d %H:%M:%S', time.gmtime(at))})"
