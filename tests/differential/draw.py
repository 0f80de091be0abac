"""Draws the next step, from a seed and from what the real cluster now shows."""

import random
import time

from tests.differential.trace import Step
from tests.lab.base import NODES

MISSING = "/tmp/in"
FOR_EVER = "sleep 99999"
KEEP_COMPLETED = 400
_MOST_JOBS = 12


class Drawer:
    """For a cluster with no scheduler, where jobs start by qrun alone."""

    def __init__(self, seed, lab, longest_wait):
        self.random, self.lab, self.longest_wait = random.Random(seed), lab, longest_wait
        self.faults = {}  # node: "crash" or "unplug"
        self.scripts = {}  # by job number
        self.view = {}
        self.defers_end = self.queue_is_limited = False
        # At a restart, 2.5.13 garbles the depend of a job that a whole array waits for. So a
        # sequence on that version has either restarts or such arrays.
        self.restarts = not lab.old or seed % 3 != 0

    def opening(self):
        settings = [f"keep_completed = {KEEP_COMPLETED}"] + ["max_slot_limit = 2"] * (
            self.random.random() < 0.3
        )
        return [Step(f"root qmgr -c 'set server {setting}'") for setting in settings]

    def weights(self):
        return {
            self.submit: 18, self.start: 26, self.hold: 9, self.release: 10, self.alter: 11,
            self.delete: 5, self.rerun: 7, self.signal: 3, self.node_fault: 6, self.restart: 2,
            self.wait: 3, self.site_change: 2,
        }  # fmt: skip

    def next(self, view):
        self.view = view
        weights = self.weights()
        while True:
            if step := self.random.choices(list(weights), list(weights.values()))[0]():
                return step

    def one_of(self, *choices):
        return self.random.choice(choices)

    def jobs(self, states="QHWRSC", parents=False):
        return [
            name
            for name, job in self.view.items()
            if job.get("job_state", "?") in states and (parents or "[]" not in name)
        ]

    def command(self, words, jobs, by_operator=False):
        """On a job from `jobs`, though now and then on any job, or by someone with no right."""
        if self.random.random() < 0.12:
            jobs = self.jobs()
        if not jobs:
            return None
        job = self.random.choice(jobs)
        owner = self.view[job]["Job_Owner"].partition("@")[0]
        users = ["root", "watcher"] * 4 + [owner] * (1 if by_operator else 8) + ["bob"]
        return Step(f"{self.random.choice(users)} {words} {job}")

    def later(self, *seconds):
        moment = self.lab.clock.wall() + self.random.choice(seconds)
        return time.strftime("%Y%m%d%H%M.%S", time.gmtime(moment))

    def submit(self):
        if len(self.jobs("QHWRS")) >= _MOST_JOBS:
            return self.delete()
        number = self.view["server"]["next_job_number"]
        script = self.one_of(FOR_EVER, FOR_EVER, FOR_EVER, "exit 0", "exit 3", "sleep 200")
        walltime = "00:04:00" if script == FOR_EVER and self.random.random() < 0.1 else "30:00:00"
        source = self.one_of(MISSING, MISSING, "/etc/hostname")
        lazy = [] if self.lab.old else ["1-4 -i 2"]
        options = {
            f"-W stagein=/tmp/s{number}@head:{source}": 0.35,
            f"-a {self.later(150, 900, 90000)}": 0.12,
            "-h": 0.12,
            "-r n": 0.15,
            "-l nodes=2": 0.15,
            f"-t {self.one_of('1-2', '1-3', '1-4%2', '1-5%2', '0-2%1', '1-3%1', *lazy)}": 0.25,
            self.dependency(): 0.25,
        }
        chosen = [text for text, odds in options.items() if self.random.random() < odds and text]
        if self.lab.old and self.restarts and any(text.startswith("-t") for text in chosen):
            chosen = [text for text in chosen if "depend" not in text]
        self.scripts[number] = script
        user = self.one_of("alice", "alice", "bob")
        return Step(" ".join([user, "qsub -l", f"walltime={walltime}", *chosen]), script)

    def dependency(self):
        if not (jobs := [job for job in self.jobs(parents=True) if "[" not in job or "[]" in job]):
            return ""
        job, kind = self.random.choice(jobs), self.one_of("afterok", "afterok", "afterany")
        return f"-W depend={kind}{'array' * ('[]' in job)}:{job}.head"

    def start(self):
        if not (step := self.command("qrun", self.jobs("Q"), by_operator=True)):
            return None
        user, _, job = step.do.split()
        if "s" in self.view[job].get("Hold_Types", ""):
            return None  # a restart would show it as held again, while its processes run on
        nodes = [node for node in NODES if "job-exclusive" not in self.view[node]["state"]]
        if self.random.random() < 0.9:
            nodes = [node for node in nodes if self.view[node]["state"] == "free"]
        if len(nodes) < (count := int(self.view[job]["-l nodect"])):
            return None
        return Step(f"{user} qrun -H {'+'.join(self.random.sample(nodes, count))} {job}")

    def hold(self):
        kind = self.one_of("u", "o", "o")
        jobs = self.jobs("QHWR", parents=True) + self.jobs("W") * 3
        return self.command(f"qhold -h {kind}", jobs, kind == "o")

    def release(self):
        kind = self.one_of("u", "o", "o", "uo")
        held = [j for j in self.jobs() if set(kind) & set(self.view[j].get("Hold_Types", ""))]
        parents = [job.partition("[")[0] + "[]" for job in held if "[" in job]
        parents = [job for job in parents[:1] if job in self.view]
        return self.command(f"qrls -h {kind}", held + parents, kind != "u")

    def alter(self):
        if self.random.random() < 0.12:
            parents = [job for job in self.view if "[]" in job]
            job = parents and self.random.choice(parents)
            return job and Step(f"root qalter -t %{self.one_of(1, 2, 3, 4)} {job}")
        change = self.one_of(
            "-W comment=note", "-W comment=other", "-W comment=", "-N renamed", "-h n", "-h u",
            "-h o", f"-a {self.later(-60, 100)}", f"-a {self.later(-60, 900)}",
            "-W stagein=/tmp/mended@head:/etc/hostname", "-l walltime=29:00:00",
        )  # fmt: skip
        jobs = self.jobs("QHW", parents=True) + self.jobs("W") * 2
        step = self.command(f"qalter {change}", jobs, "comment" in change)
        if step and self.lab.old and step.do.startswith("bob") and step.do.endswith("[]"):
            return None  # 2.5.13 stops answering after a qalter of another user's whole array
        if step and self.lab.old and " -a " in step.do and self._waits(step.do.split()[-1]):
            return None  # when 2.5.13 ends such a wait depends on its own timers too
        return step

    def _waits(self, job):
        names = [name for name in self.view if name == job or name.startswith(job[:-1])]
        return any(
            "Execution_Time" in self.view[name] for name in (names if "[]" in job else [job])
        )

    def on_lost_nodes(self):
        hosts = {job: self.view[job].get("exec_host", "") for job in self.jobs("RS")}
        return [job for job in hosts if any(node in hosts[job] for node in self.faults)]

    def delete(self):
        purge = self.random.random() < 0.3
        jobs = self.jobs("QHWRS", parents=True) + self.on_lost_nodes() * 3
        return self.command("qdel -p" if purge else "qdel", jobs, purge)

    def rerun(self):
        jobs = self.jobs("RS") + self.on_lost_nodes() * 4
        return self.command(self.one_of("qrerun", "qrerun -f"), jobs, by_operator=True)

    def signal(self):
        jobs = [j for j in self.jobs("RS") if self.scripts[j.partition("[")[0]] == FOR_EVER]
        if not jobs:
            return None
        job = self.random.choice(jobs + [job for job in jobs if job in self.jobs("S")] * 3)
        signal = "resume" if job in self.jobs("S") else "suspend"
        return Step(f"{self.one_of('root', 'root', 'watcher', 'alice')} qsig -s {signal} {job}")

    def node_fault(self):
        if self.faults and (len(self.faults) == 2 or self.random.random() < 0.55):
            node = self.random.choice(sorted(self.faults))
            return Step(f"{'boot' if self.faults.pop(node) == 'crash' else 'plug'} {node}")
        well = [node for node in NODES if node not in self.faults]
        node = self.random.choice(well + [node for node in well if "jobs" in self.view[node]] * 3)
        # A pbs_mom that waits for a cut-off node of a wide job falls silent itself, off and on.
        hosts = [self.view[job]["exec_host"] for job in self.jobs("RS")]
        shared = any("+" in text and node in text for text in hosts)
        self.faults[node] = self.one_of("crash", "crash", "crash" if shared else "unplug")
        return Step(f"{self.faults[node]} {node}")

    def restart(self):
        return Step("restart") if self.restarts else None

    def wait(self):
        seconds = self.one_of(100, 100, 250, 250, 500, 500, 1900, 1900, self.longest_wait)
        return Step(f"wait {min(seconds, self.longest_wait)}")

    def site_change(self):
        if self.random.random() < 0.25:
            return Step(f"create {MISSING}")
        if not self.lab.old and (self.queue_is_limited or self.random.random() < 0.15):
            self.queue_is_limited = not self.queue_is_limited
            verb, value = ("set", " = 12") if self.queue_is_limited else ("unset", "")
            return Step(f"root qmgr -c '{verb} queue batch max_queuable{value}'")
        drained = [node for node in NODES if "offline" in self.view[node]["state"]]
        if drained:
            return Step(f"root pbsnodes -c -N '' {drained[0]}")
        return Step(f"root pbsnodes -o -N disk {self.random.choice(NODES)}")
