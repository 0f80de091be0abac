"""What scenarios do to a cluster. Subclasses supply the commands and the faults."""

import re
import shlex

from torquewatch.torque.xml import parse_jobs, parse_nodes

NODES = ("node01", "node02", "node03")


class Lab:
    version: str
    scheduler: str

    @property
    def old(self):
        return self.version.startswith("2.")

    def must(self, user, command, stdin=""):
        result = self.run(user, *shlex.split(command), stdin=stdin)
        assert result.ok, result.problem
        return result.text().strip()

    def submit(self, user, options="", script="sleep 3000"):
        return self.must(user, f"qsub {options}", stdin=script + "\n")

    def start(self, user, options="", script="sleep 3000", on="node01"):
        """Submits a job, and waits until it has been tried on those nodes."""
        job_id = self.submit(user, options, script)
        self.dispatch(job_id, on)
        self.wait_until(lambda: self.job(job_id).state != "Q")
        return job_id

    def dispatch(self, job_id, on):
        if self.scheduler == "none":
            self.run("root", "qrun", "-H", on, job_id)

    def job(self, job_id):
        listing = self.run("root", "qstat", "-x", job_id).text(also_fine=[153])
        return parse_jobs(listing).get(job_id)

    def nodes(self):
        return parse_nodes(self.must("root", "pbsnodes -x"))

    def report_every(self, node, seconds):
        """Sets $status_update_time. A site must then raise node_check_rate, and so does this."""
        rate = int(re.search(r"node_check_rate = (\d+)", self.must("root", "qstat -B -f"))[1])
        self.must("root", f"qmgr -c 'set server node_check_rate = {max(rate, 2 * seconds)}'")
        self._report_every(node, seconds)

    def wait_until(self, condition, limit=300):
        deadline = self.clock.monotonic() + limit
        while not condition():
            assert self.clock.monotonic() < deadline, "it did not happen in time"
            self.clock.sleep(1)

    def batch_hold(self, job_id):
        """As an administrator would set it."""
        name = job_id.partition(".")[0]
        command = "sethold -b" if self.scheduler == "maui" else "mjobctl -h batch"
        self.wait_until(lambda: "ERROR" not in self.run("root", *command.split(), name).said)
