import shutil
import tempfile
import weakref
from functools import partial
from pathlib import Path

from tests.lab.base import Lab
from tests.lab.library import RunnerWithLibrary
from torquewatch.simulator.cluster import SimulatedCluster


class SimulatedLab(Lab):
    def __init__(self, version="6.1.3", scheduler="maui", nodes=3):
        self.version, self.scheduler = version, scheduler
        cluster = self.cluster = self.clock = SimulatedCluster(version, scheduler, nodes)
        self.server = cluster.server
        self.torque_home = tempfile.mkdtemp(prefix="torquewatch-simulated-")
        weakref.finalize(self.server, shutil.rmtree, self.torque_home, ignore_errors=True)
        self.server.log_folder = Path(self.torque_home, "server_logs")
        self.server.log_folder.mkdir()
        self.server.log_version()
        self.run, self.runner = cluster.run, partial(RunnerWithLibrary, cluster)
        self.crash, self.boot = cluster.crash, cluster.boot
        self.unplug, self.plug = cluster.unplug, cluster.plug

    def read_all(self, commands):
        """The time, and what each command prints for root."""
        outputs = [self.run("root", *command.split()).stdout.decode() for command in commands]
        return self.clock.wall(), outputs

    def stop_server(self):
        self.server.up = False

    def start_server(self):
        self.server.restart()

    def stop_scheduler(self):
        self.cluster.scheduler.up = False

    def start_scheduler(self):
        self.cluster.scheduler.up = True

    def pause_scheduler(self):
        self.cluster.scheduler.pause()

    def set_defer_time(self, seconds):
        self.cluster.scheduler.defer_time = seconds

    def create_file(self, path):
        self.server.files.add(path)

    def fail_health_check(self, node):
        self.server.nodes[node].fault = "ERROR scratch is full"

    def _report_every(self, node, seconds):
        self.server.nodes[node].report_every = seconds

    def fail_prologue(self, node):
        self.server.nodes[node].prologue_fails = True

    def eat_jobs(self, node):
        self.server.nodes[node].eats_jobs = True

    def ignore_walltime(self, node):
        self.server.nodes[node].kill_delay = 10**6

    def hang_stage_out(self, node):
        self.server.nodes[node].stage_out_hangs = True

    def lose_members(self, parent):
        self.cluster.lose_members(parent)
        self.server.restart()

    def runs_of(self, job_id):
        """Each (node, run) that really has a process of this job."""
        nodes = self.server.nodes.values()
        return {(node.name, run) for node in nodes for job, run in node.processes if job == job_id}

    def script_on_every_node(self):
        return "sleep 3000"
