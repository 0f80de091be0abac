"""What can go wrong with one command of the property test, or while it runs."""

from dataclasses import replace
from functools import partial

from tests.lab.watcher import Killed, is_change
from torquewatch.system.errors import JournalError
from torquewatch.system.process import Result

CLOCK_STEPS = {"clock steps forward": 86400, "clock steps back": -86400}
LATE_BY = {"works late": 90, "works very late": 1200}
MISHAPS = (
    "killed before", "killed after", "times out", "times out and works", "does nothing", "half",
    "prints nothing", "disk fills up", *CLOCK_STEPS, *LATE_BY,
)  # fmt: skip


class Mishaps:
    """Stands between torquewatch and the simulator, and has the referee judge each change."""

    def __init__(self, lab, watcher, referee):
        self.lab, self.watcher, self.referee = lab, watcher, referee
        self.next, self._after, self._at_change = None, 0, False
        self.disk_is_full = False
        self._late = []  # (when, argv)

    def expect(self, mishap, after, at_change):
        self.next, self._at_change = mishap, at_change
        self._after = after % 3 if at_change else after

    def intercept(self, argv, run):
        mishap = self._due(argv)
        if mishap == "killed before":
            raise Killed
        if is_change(argv):
            self.referee.judge(argv)
        if mishap in CLOCK_STEPS:
            self.referee.step_the_clock(CLOCK_STEPS[mishap])
        if mishap in LATE_BY and is_change(argv):
            self._late.append((self.referee.now + LATE_BY[mishap], argv))
        if mishap == "times out" or mishap in LATE_BY:
            return Result(argv, cut="timeout")
        if mishap == "does nothing" and is_change(argv):
            return Result(argv)
        result = self.referee.note_effect(argv, run) if is_change(argv) else run()
        if mishap == "killed after":
            raise Killed
        self.disk_is_full |= mishap == "disk fills up"
        if mishap in ("half", "prints nothing"):
            kept = len(result.stdout) // 2 if mishap == "half" else 0
            return replace(result, stdout=result.stdout[:kept])
        return Result(argv, cut="timeout") if mishap == "times out and works" else result

    def let_late_commands_land(self, all_of_them=False):
        for when, argv in list(self._late):
            if all_of_them or when <= self.referee.now:
                self._late.remove((when, argv))
                self.referee.note_effect(argv, partial(self.lab.run, "root", *argv))

    def on_this_disk(self, journal):
        save = type(journal).save

        def save_if_there_is_room(*arguments):
            if self.disk_is_full:
                raise JournalError("the disk is full")
            save(journal, *arguments)

        journal.save = save_if_there_is_room

    def _due(self, argv):
        if not self.next or (self._at_change and not is_change(argv)):
            return None
        self._after -= 1
        if self._after >= 0:
            return None
        mishap, self.next = self.next, None
        # It may have hit a job's command, or the look that follows one.
        last = argv if is_change(argv) else next(reversed(self.watcher.changes), None)
        if job := last and self.referee.job_of(last):
            self.referee.disturbed.add(job.id)
        return mishap
