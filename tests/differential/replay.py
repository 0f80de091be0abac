"""Runs a trace's steps on the simulator, at the same times, and lists what differs."""

from tests.differential.record import samples_used
from tests.differential.trace import NEVER_ANSWERED
from tests.differential.view import LEFT, TIMES, USED, Viewer, changes, steady
from tests.lab.simulated import SimulatedLab

_SLACK = 15
_USED_LAGS_BY = 360  # pbs_server asks after a job every 300 s, and pbs_mom measures it every 45 s


def differences(trace):
    """Yields (number of the step, what differs)."""
    lab = SimulatedLab(trace.version, trace.scheduler)
    lab.server.wall_offset = trace.began - lab.server.monotonic
    viewer, view = Viewer(lab, trace.began), {}

    excuses = _Races(lab.old)

    def go_to(moment):
        while (left := trace.began + moment - lab.clock.wall()) > 0:
            lab.clock.sleep(min(left, 2) if trace.scheduler == "maui" else left)

    for number, step in enumerate(trace.steps):
        go_to(step.at)
        if (status := step.perform(lab, lab.run)) != step.status:
            yield number, f"exit status: real {step.status}, simulated {status}"
        if NEVER_ANSWERED in (status, step.status):
            if step.status != NEVER_ANSWERED:
                return
            continue
        go_to(step.seen)
        before, view = view, steady(view, viewer.look(), samples_used(step))
        for text in _compare(step, changes(before, view), excuses.for_step(step, before, view)):
            yield number, text
        if sorted(log := viewer.new_log_lines()) != sorted(step.log):
            yield number, f"log: real {step.log}, simulated {log}"


class _Races:
    """The changes that the real server makes at moments of its own."""

    def __init__(self, old):
        self._old, self._reported = old, set()

    def for_step(self, step, before, view):
        excused = set()
        # On 2.5, qsig moves mtime only if a report from pbs_mom has come since the last save.
        if self._old and " qsig " in step.do:
            excused.add((step.do.split()[-1], "mtime"))
        for name, real in step.changes.items():
            was, job = before.get(name, {}), view.get(name, {})
            if not real or "start_time" not in was or was["start_time"] != job.get("start_time"):
                continue
            # start_time is set twice, a moment apart. A restart brings back the one on disk.
            if (
                step.do == "restart"
                and abs((real.get("start_time") or 0) - was["start_time"]) < _SLACK
            ):
                excused.add((name, "start_time"))
            # The mtime that qsig may have moved on 2.5 was never written to disk.
            if step.do == "restart" and self._old and job["job_state"] == "S":
                excused.add((name, "mtime"))
            # 2.5 saves a job once in each run, when it first learns the session id from pbs_mom.
            run = name, job["start_count"]
            unasked = "mtime" in real and job["job_state"] in "RS" and was["mtime"] == job["mtime"]
            if self._old and unasked and run not in self._reported:
                self._reported.add(run)
                excused.add((name, "mtime"))
        return excused


def _compare(step, simulated, excused):
    for subject in step.changes | simulated:
        real, ours = step.changes.get(subject, {}), simulated.get(subject, {})
        if real is None or ours is None:
            if real is not ours:
                side = "real" if real is None else "simulated"
                yield f"{subject} has gone only from the {side} one"
            continue
        for name in real | ours:
            pair = [side.get(name, "unchanged") for side in (real, ours)]
            if not _agree(step, name, *pair) and (subject, name) not in excused:
                yield f"{subject} {name}: real {pair[0]}, simulated {pair[1]}"


def _agree(step, name, real, simulated):
    """Two times agree if they are no further apart than the step was long, or 90 s in a wait."""
    if name == USED:  # none at all, if the node was lost before its first report
        lag = [value if isinstance(value, int) else 0 for value in (real, simulated)]
        return abs(lag[0] - lag[1]) <= _USED_LAGS_BY
    if not (isinstance(real, int) and isinstance(simulated, int)):
        return real == simulated
    assert name in (*TIMES, LEFT)
    length = step.seen - step.at
    return abs(real - simulated) <= (min(length, 90) if "wait" in step.do else length) + _SLACK
