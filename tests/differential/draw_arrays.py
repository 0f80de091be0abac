"""Steps that crowd round arrays' slot limits, where the counts leak and qrls can hang."""

from tests.differential.draw import FOR_EVER, MISSING, Drawer
from tests.differential.trace import Step


class ArrayDrawer(Drawer):
    """One array at a time, for about a dozen steps."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._releases = 0

    def weights(self):
        if not any("[]" in name for name in self.view):
            return {self.submit: 1}
        return {
            self.start: 60 // (1 + self._releases), self.hold: 10, self.release: 20, self.alter: 4,
            self.delete: 1, self.rerun: 3, self.make_room: 4 + 10 * (self._releases > 4),
        }  # fmt: skip

    def submit(self):
        number = self.view["server"]["next_job_number"]
        lazy = [] if self.lab.old else ["1-6%2 -i 3"]
        tasks = self.one_of("1-6%2", "1-5%3", "1-4%2", "0-3%2", "0-2%1", "1-3%1", *lazy)
        stage_in = self.one_of(*[f" -W stagein=/tmp/s{number}@head:{MISSING}"] * 6, "")
        self.scripts[number], self._releases = FOR_EVER, 0
        return Step(f"alice qsub -l walltime=30:00:00 -t {tasks}{stage_in}", FOR_EVER)

    def make_room(self):
        """Purges the array. 2.5 only deletes its members, so there it ends by their purges."""
        jobs = self.jobs() if self.lab.old else [name for name in self.view if "[]" in name]
        return Step("; ".join(f"root qdel -p {job}" for job in jobs) or "wait 1")

    def release(self):
        """Also of members with no such hold, since the server recounts all the same."""
        if not (members := self.jobs("QHWR") + self.jobs("W")):
            return None
        self._releases += 1
        return Step(f"root qrls -h {self.one_of('o', 'uo')} {self.random.choice(members)}")

    def alter(self):
        if self.random.random() < 0.5:
            return self.command("qalter -h n", self.jobs("H"), by_operator=True)
        return super().alter()
