"""Runs steps on a real cluster, and keeps them clear of the moments when it is not settled."""

from tests.differential.draw import KEEP_COMPLETED
from tests.differential.trace import NEVER_ANSWERED, Step, Trace
from tests.differential.view import LEFT, Viewer, changes, steady
from tests.lab.base import NODES

LONG_WAIT = 400
_SETTLE = {"crash": 70, "unplug": 70, "boot": 70, "plug": 100, "restart": 70}
_SETTLED_SUBSTATES = {"10", "11", "16", "20", "22", "30", "37", "42", "55", "59"}
# In seconds of this machine's clock. A hung server burns a core until it is restarted.
_PATIENCE = {"qrls": 5}
_USUAL_PATIENCE = 45


def samples_used(step):
    return step.do.startswith("wait ") and int(step.do.split()[1]) >= LONG_WAIT


class Recorder:
    def __init__(self, lab, drawer, seed):
        self.lab, self.drawer = lab, drawer
        self.trace = Trace(lab.version, lab.scheduler, seed, int(lab.clock.wall()))
        self.viewer = Viewer(lab, self.trace.began)
        self.view = {}
        self.restarts = []
        self.completed = {}  # job: when it was first seen to be complete

    @property
    def now(self):
        return int(self.lab.clock.wall()) - self.trace.began

    def record(self, count):
        """Yields after each step."""
        for step in self.drawer.opening():
            self.take(step)
        while len(self.trace.steps) < count:
            # A command may take a minute to give up on a node that is cut off.
            ahead = 150 if "unplug" in self.drawer.faults.values() else 20
            if self._timer_ends(self.view, ahead) > self.now:
                self.take(Step(f"wait {self._timer_ends(self.view, ahead) - self.now}"))
            else:
                self.take(self.drawer.next(self.view))
            yield

    def take(self, step):
        if step.do == "restart" and self.lab.old and not self.trace.steps[-1].do.startswith("wait"):
            # A start is on disk only after pbs_mom's first report on the job.
            self.take(Step("wait 60"))
        self.trace.steps.append(step)
        step.at = self.now
        step.status = step.perform(self.lab, self._run)
        if step.status == NEVER_ANSWERED:
            self.take(Step("restart"))
            return
        if step.do == "restart":
            self.restarts.append(step.at + 5)
        verb, _, rest = step.do.partition(" ")
        usual = 4 if self.lab.scheduler == "none" else 25
        self.lab.clock.sleep(int(rest) if verb == "wait" else _SETTLE.get(verb, usual))
        view = steady(self.view, self._settled_view(step), samples_used(step))
        step.changes, step.log = changes(self.view, view), self.viewer.new_log_lines()
        self.view = view
        self.completed = {
            name: self.completed.get(name, max(step.at, job["mtime"]))
            for name, job in view.items()
            if (job.get("job_state") == "C" or name in self.completed) and "[]" not in name
        }
        self.lab.clock.sleep(1)  # so that the next change has another mtime

    def _run(self, user, *argv, stdin):
        patience = _PATIENCE.get(argv[0], _USUAL_PATIENCE)
        return self.lab.runner(user).run(argv, patience, stdin.encode())

    def _settled_view(self, step):
        """Looks until no job is between two states and no timer is about to end."""
        give_up = self.now + 400
        while True:
            step.seen = self.now
            view = self.viewer.look()
            wait = max(self._timer_ends(self.view, 12), self._timer_ends(view, 12)) - step.seen
            busy = any(self._in_between(name, job) for name, job in view.items())
            busy |= any(self._is_stopping(step, name, job) for name, job in view.items())
            if wait <= 0 and (not busy or self.now > give_up):
                return view
            self.lab.clock.sleep(max(wait, 3))

    def _in_between(self, name, job):
        if name in NODES:
            return ("down" in job["state"]) != (name in self.drawer.faults)
        if "[]" in name or "substate" not in job:
            return False
        if self.lab.scheduler == "maui" and self._maui_is_behind(job):
            return True
        if "Defer" in job.get("checkjob", "") and self.drawer.defers_end:
            return True
        if job["substate"] == "60" and job["exec_host"].partition("/")[0] in self.drawer.faults:
            return False
        ends_at_once = job["job_state"] == "R" and self._script(name).startswith("exit")
        return job["substate"] not in _SETTLED_SUBSTATES or ends_at_once

    def _maui_is_behind(self, job):
        expected = {"Q": ("Deferred", "BatchHold"), "R": ("Running",), "C": (None,)}
        return job.get("showq") not in expected.get(
            job["job_state"], ("Hold", "Deferred", "BatchHold")
        )

    def _is_stopping(self, step, name, job):
        """Ending a job takes a while if it is suspended, or if one of its other nodes is lost."""
        words = step.do.split()
        if step.status or not {"qdel", "qrerun"} & set(words) or "exec_host" not in job:
            return False
        asked = words[-1] in (name, name.partition("[")[0] + "[]")
        reachable = job["exec_host"].partition("/")[0] not in self.drawer.faults
        same_run = job.get("start_count") == self.view.get(name, {}).get("start_count")
        return asked and reachable and same_run and job["job_state"] in "RS"

    def _script(self, name):
        return self.drawer.scripts.get(name.partition("[")[0], "")

    def _timer_ends(self, view, ahead):
        """When the timers that end within `ahead` seconds will surely have had their effect."""
        kept_since = [*self.completed.values(), *(job.get("comp_time") for job in view.values())]
        kept_since += self.restarts * bool(self.completed)
        timers = [(since + KEEP_COMPLETED - 10, 40) for since in kept_since if since]
        for name, job in view.items():
            if "Execution_Time" in job:
                timers.append((job["Execution_Time"], 15))
            if job.get("job_state") == "R" and LEFT in job:
                timers.append((job[LEFT], 110))
                if self._script(name).startswith("sleep"):
                    timers.append((job["start_time"] + int(self._script(name).split()[1]), 25))
        return max((due + lag for due, lag in timers if due <= self.now + ahead), default=0)
