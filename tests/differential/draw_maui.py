"""Steps for a cluster with Maui, chosen so that Maui's decisions do not depend on timing.

Every job names its node, and no node is asked for more cores than it has. No stage-in fails:
Maui then sometimes stands still for five minutes and defers the job, and sometimes does neither.
"""

import re

from tests.differential.draw import FOR_EVER, Drawer
from tests.differential.trace import Step
from tests.lab.base import NODES

_CORES = 4


class MauiDrawer(Drawer):
    def opening(self):
        """With defers that outlast the sequence, each one is seen. Short ones end in a hold."""
        self.defers_end = self.random.random() < 0.4
        return [*super().opening(), Step(f"defertime {60 if self.defers_end else 90000}")]

    def weights(self):
        return {
            self.submit: 18, self.submit_to_a_dying_node: 4, self.hold: 6, self.release: 8,
            self.alter: 4, self.delete: 7, self.rerun: 6, self.node_fault: 6, self.restart: 1,
            self.wait: 2, self.site_change: 4, self.scheduler_hold: 7, self.scheduler_release: 20,
        }  # fmt: skip

    def room_on(self, node):
        return _CORES - sum(node in self.view[job]["-l nodes"] for job in self.jobs("QHWRS"))

    def submit(self, node=None):
        plain, node = bool(node), node or self.random.choice(NODES)
        number = self.view["server"]["next_job_number"]
        options = {
            f"-W stagein=/tmp/s{number}@head:/etc/hostname": 0.15,
            "-h": 0.15,
            "-r n": 0.1,
            f"-t {self.one_of('1-2', '1-3%2', '1-2%1')}": 0.2,
        }
        chosen = [text for text, odds in options.items() if self.random.random() < odds]
        chosen = [] if plain else chosen
        if self.room_on(node) < (3 if any(text.startswith("-t") for text in chosen) else 1):
            return None
        self.scripts[number] = FOR_EVER
        words = [self.one_of("alice", "bob"), f"qsub -l nodes={node},walltime=30:00:00", *chosen]
        return Step(" ".join(words), FOR_EVER)

    def submit_to_a_dying_node(self):
        """Maui tries the node before pbs_server has missed it."""
        node = self.random.choice(NODES)
        if self.faults or self.view[node]["state"] != "free" or not (step := self.submit(node)):
            return None
        self.faults[node] = "crash"
        return Step(f"crash {node}; {step.do}", step.script)

    def node_fault(self):
        """No cut-off nodes: Maui stands still for as long as pbs_server waits for one."""
        step = super().node_fault()
        self.faults = dict.fromkeys(self.faults, "crash")
        return Step(step.do.replace("unplug", "crash"))

    def _maui_command(self, words, jobs):
        if not jobs:
            return None
        return Step(f"root {words} '^{re.escape(self.random.choice(jobs))}$'")

    def scheduler_hold(self):
        return self._maui_command("sethold -b", self.jobs("QHW"))

    def scheduler_release(self):
        held = [job for job in self.jobs("QHW") if self.view[job].get("checkjob")]
        return self._maui_command(f"releasehold {self.one_of('-a', '-a', '-b')}", held)
