"""What is compared: the cluster as its own commands and its log show it."""

import re
from pathlib import Path

from lxml import etree

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.units import parse_clock
from torquewatch.torque.records import JOB_ATTRIBUTES, RESOURCE_PREFIX
from torquewatch.torque.xml import parse_nodes

USED, LEFT = "resources_used.walltime", "Walltime.Remaining"
TIMES = ("ctime", "mtime", "etime", "start_time", "comp_time", "Execution_Time")

_ATTRIBUTES = {*JOB_ATTRIBUTES, "job_array_request", "job_array_id"}
_READS = [
    "qstat -x -t", "qstat -x", "pbsnodes -x", "qstat -B -f",
    *(f"qselect -s {state}" for state in "HRWC"), "qselect -h o",
]  # fmt: skip
_WHO_DID_WHAT = re.compile(
    r";Job;([\d\[\]]+)\.head;(Holds \w+ (?:set|released|cannot)|Job (?:Modified|deleted|Rerun|Run)"
    r"|purging)(?:.*? (\w+)@head)?"
)
_FRESH = 25


class Viewer:
    """A view has an entry for each job and node, and one for the server."""

    def __init__(self, lab, began):
        self._lab, self._began = lab, began
        self._lines_seen = 0

    def look(self):
        now, (members, parents, nodes, server, *selected) = self._lab.read_all(_READS)
        view = self._jobs(parents, now) | self._jobs(members, now)
        for command, ids in zip(_READS[4:], selected, strict=True):
            for job in filter(None, (view.get(short_id(job_id)) for job_id in ids.split())):
                job["qselect"] = job.get("qselect", "") + command[-1]
        for name, node in parse_nodes(nodes).items():
            view[name] = {
                "state": node.state,
                "jobs": " ".join(f"{short_id(job)}x{n}" for job, n in sorted(node.jobs.items())),
                "note": node.note,
                "power_state": node.power_state,
                "rectime": node.rectime and ("fresh" if now - node.rectime < _FRESH else "old"),
            }
        view["server"] = dict(re.findall(r"(total_jobs|next_job_number) = (\d+)", server))
        if self._lab.scheduler == "maui":
            self._add_scheduler(view)
        return {
            subject: {key: value for key, value in record.items() if value not in (None, "")}
            for subject, record in view.items()
        }

    def _jobs(self, listing, now):
        jobs = {}
        for text in re.findall("<Job>.*?</Job>", listing, re.DOTALL):
            element = etree.fromstring(text)
            found = {child.tag: child.text for child in element}
            found |= {f"{group.tag}.{one.tag}": one.text for group in element for one in group}
            job = jobs[short_id(found["Job_Id"])] = {
                name.replace(RESOURCE_PREFIX, "-l "): value
                for name, value in found.items()
                if name in _ATTRIBUTES or name.startswith(RESOURCE_PREFIX)
            }
            if job.get("Hold_Types") == "n":  # a member with no hold may have no Hold_Types at all
                del job["Hold_Types"]
            job |= {name: int(job[name]) - self._began for name in TIMES if name in job}
            if LEFT in job:
                job[LEFT] = int(now) + int(job[LEFT]) - self._began  # when it runs out
            job[USED] = parse_clock(job.get(USED))
        return jobs

    def _add_scheduler(self, view):
        waiting = [name for name, job in view.items() if job.get("job_state", "?") in "QHW"]
        waiting = [name for name in waiting if "[]" not in name]
        _, (showq, *checks) = self._lab.read_all(["showq", *(f"checkjob {n}" for n in waiting)])
        for name, state in re.findall(r"(?m)^([\d\[\]]+) +\w+ +(\w+) ", showq):
            view.setdefault(name, {})["showq"] = state
        for name, text in zip(waiting, checks, strict=True):
            view[name]["checkjob"] = " ".join("".join(re.findall(r"(?m)^Holds:(.*)", text)).split())

    def new_log_lines(self):
        files = sorted(Path(self._lab.torque_home, "server_logs").iterdir())
        lines = _WHO_DID_WHAT.findall("".join(path.read_text(errors="replace") for path in files))
        new, self._lines_seen = lines[self._lines_seen :], len(lines)
        return [" ".join(line).strip() for line in new]


def changes(before, after):
    """What is new in each entry. None stands for an entry or an attribute that has gone."""
    found = dict.fromkeys(sorted(before.keys() - after.keys()))
    for subject, record in after.items():
        old = before.get(subject, {})
        if changed := {k: record.get(k) for k in old | record if old.get(k) != record.get(k)}:
            found[subject] = changed
    return found


def steady(before, after, sample_used):
    """Keeps the two running clocks of a job from showing as a change at every step.

    Walltime.Remaining is read a moment after the clock. resources_used comes with a node's
    occasional report on the job, so it is taken only of running jobs, after a long wait.
    """
    for subject, record in after.items():
        old = before.get(subject, {})
        if LEFT in old and LEFT in record and abs(old[LEFT] - record[LEFT]) < 20:
            record[LEFT] = old[LEFT]
        if not (sample_used and record.get("job_state") == "R"):
            record.pop(USED, None)
    for record in before.values():
        record.pop(USED, None)
    return after
