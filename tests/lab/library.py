"""The simulator behind the real worker's logic, in place of libtorque."""

import marshal
from dataclasses import dataclass

from torquewatch.cluster.ids import is_member, is_parent
from torquewatch.simulator import arrays
from torquewatch.simulator.cluster import SimulatedCluster
from torquewatch.simulator.listings import job_attributes
from torquewatch.simulator.reply import is_operator
from torquewatch.system.process import Result
from torquewatch.torque import worker
from torquewatch.torque.library import WORKER

LOADED = b"\tlibtorque.so.2 => /simulated/libtorque.so.2 (0x0)\n"


class SimulatedBinding(worker.Binding):
    def __init__(self, server, user):
        self.server, self.user = server, user

    def connect(self):
        if not self.server.up:
            raise worker.ServerError(111, "Connection refused")

    def _may_see(self, job):
        return is_operator(self.user) or job.owner == self.user

    def _jobs(self, hidden):
        return [j for j in self.server.jobs.values() if self._may_see(j) and not hidden(j.id)]

    def select(self, changed_since=None):
        return [j.id.encode() for j in self._jobs(is_parent) if j.mtime >= (changed_since or 0)]

    def stat(self, job_id, names, extend=""):
        if not job_id:
            jobs = self._jobs(is_member if extend else is_parent)
            for parent in (job for job in jobs if is_parent(job.id)):
                arrays.show_progress(self.server, parent)
        elif (job := self.server.jobs.get(job_id)) is None:
            raise worker.ServerError(15001, "Unknown Job Id Error")
        elif not self._may_see(job):
            raise worker.ServerError(15007, "Unauthorized Request")
        else:
            jobs = list(self.server.members(job)) if is_parent(job_id) else [job]
        return [self._record(job, [*names, "Walltime"]) for job in jobs]

    def parents(self):
        return [self._record(job) for job in self._jobs(lambda job_id: not is_parent(job_id))]

    def _record(self, job, names=None):
        fields = [job.id]
        for name, value in job_attributes(self.server, self.user, job).items():
            group = value.items() if isinstance(value, dict) else [("", value)]
            for member, text in group if names is None or name in names else ():
                if text is not None and text != "":
                    fields += f"{name}.{member}" if member else name, str(text)
        return "\0".join(fields).encode(errors="surrogateescape")


@dataclass(frozen=True)
class RunnerWithLibrary:
    cluster: SimulatedCluster
    user: str

    def run(self, argv, timeout, stdin=b""):
        if argv[0] == "env":
            return Result(argv, 0, LOADED)
        if WORKER not in argv:
            return self.cluster.runner(self.user).run(argv, timeout, stdin)
        if self.cluster.server.hung:
            return Result(argv, -9, cut="timeout")
        try:
            binding = SimulatedBinding(self.cluster.server, self.user)
            return Result(argv, 0, marshal.dumps(worker.answer(binding, marshal.loads(stdin))))
        except worker.ServerError as error:
            return Result(argv, 1, stderr=str(error).encode())
