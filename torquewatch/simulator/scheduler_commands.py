"""The simulated commands of Maui and Moab."""

import re
import time
from html import escape

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.units import clock_text
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal
from torquewatch.simulator.scheduler import SimScheduler

_SECTIONS = {"active": "ACTIVE JOBS", "eligible": "IDLE JOBS", "blocked": "BLOCKED JOBS"}


def _state(scheduler: SimScheduler, job: SimJob) -> tuple[str, str]:
    standing = scheduler.standing(job)
    if job.state in "RE":
        return "Running", "active"
    if standing.batch or standing.deferred_until:
        return "BatchHold" if standing.batch else "Deferred", "blocked"
    return ("Idle", "eligible") if job.state == "Q" else ("Hold", "blocked")


def _holds(scheduler: SimScheduler, job: SimJob) -> list[str]:
    standing = scheduler.standing(job)
    return ["Batch"] * standing.batch + ["Defer"] * bool(standing.deferred_until)


def showq(scheduler: SimScheduler, words: list[str]) -> str:
    rows: dict[str, list[str]] = {section: [] for section in _SECTIONS}
    order = list(_SECTIONS)
    known = sorted(scheduler.jobs()[:4096], key=lambda job: order.index(_state(scheduler, job)[1]))
    jobs = known[: scheduler.showq_room] if scheduler.kind == "maui" else known
    for job in jobs:
        state, section = _state(scheduler, job)
        rows[section].append(
            f"{short_id(job.id):<18} {job.owner:>8} {state:>10} {job.request.cores:>5} "
            f"{clock_text(job.walltime):>11}  {time.ctime(job.ctime)[:19]}\n"
        )
    columns = "JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME"
    tables = (
        f"{title:-<31}\n{columns}\n\n{''.join(rows[key])}\n" for key, title in _SECTIONS.items()
    )
    total = f"Total Jobs: {len(jobs)}   Active Jobs: {len(rows['active'])}\n"
    return "".join(tables) + total + "\nNOTE:  output truncated\n" * (len(jobs) < len(known))


def showhold(scheduler: SimScheduler, words: list[str]) -> str:
    holds = ((short_id(job.id), _holds(scheduler, job)) for job in scheduler.jobs()[:4096])
    rows = (f"{name:>16} {' '.join(kinds):>27}\n" for name, kinds in holds if kinds)
    return f"{'JOBNAME':>16} {'HOLDS':>10}\n\n{''.join(rows)}"


def checkjob(scheduler: SimScheduler, words: list[str]) -> str:
    job = scheduler.server.find(words[-1])
    if job is None or job.state == "C":
        raise Refusal(1, f"ERROR:    'checkjob' failed\nERROR:  cannot locate job '{words[-1]}'\n")
    standing, holds = scheduler.standing(job), _holds(scheduler, job)
    said = standing.messages[-1].text if standing.messages else ""
    reason = f"(hold reason:  {standing.reason})" if standing.reason else ""
    state = {"R": "Running", "E": "Running", "Q": "Idle"}.get(job.state, "Hold")
    account = job.account and f"account:{job.account}  "
    lines = [
        f"\n\nchecking job {short_id(job.id)} (RM job '{job.id}')\n",
        f"State: {state}{'  EState: Deferred' * ('Defer' in holds)}",
        f"Creds:  user:{job.owner}  {account}class:{job.queue}  qos:DEFAULT",
        f"Bypass: 0  StartCount: {job.start_count}",
        standing.requeued_at and f"SystemQueueTime: {time.ctime(standing.requeued_at)[:19]}\n",
        "Defer" in holds and f"job is deferred.  Reason:  {standing.reason}  ({said})",
        holds and f"Holds:    {'  '.join(holds)}  {reason}",
        said and "Defer" not in holds and f"Messages:  {said}",
        f"PE:  {job.request.cores}.00  StartPriority:  1\n\n",
    ]
    return "\n".join(line for line in lines if line and isinstance(line, str))


def showconfig(scheduler: SimScheduler, words: list[str]) -> str:
    settings = {
        "ADMIN1": "root watcher",
        "DEFERTIME": clock_text(scheduler.defer_time),
        "DEFERCOUNT": scheduler.defer_count,
        **scheduler.settings,
    }
    if scheduler.kind == "maui":
        settings.pop("USEJOBREGEX", None)
    return "".join(f"{name:<31} {value}\n" for name, value in settings.items())


def changeparam(scheduler: SimScheduler, words: list[str]) -> str:
    scheduler.settings[words[0]] = " ".join(words[1:])
    return "\nparameters modified\n"


def _matching(scheduler: SimScheduler, expression: str) -> list[SimJob]:
    """For Moab this takes the worst reading of its manual."""
    jobs = {short_id(job.id): job for job in scheduler.jobs()}
    if scheduler.kind == "maui":
        anchored = scheduler.settings.get("USEJOBREGEX") != "TRUE"
        matches = re.fullmatch if anchored else re.search
        return [job for name, job in jobs.items() if matches(expression, name)]
    pattern = "[" in expression or scheduler.settings["USEJOBREGEX"] == "TRUE"
    return [
        job
        for name, job in jobs.items()
        if name == expression or (pattern and re.search(expression, name))
    ]


def _change_holds(scheduler: SimScheduler, expression: str, kinds: str, hold: bool) -> bool:
    jobs = _matching(scheduler, expression)
    for standing in map(scheduler.standing, jobs):
        standing.batch = hold if "batch" in kinds else standing.batch
        if "defer" in kinds or (hold and scheduler.kind == "maui"):  # sethold replaces all holds
            standing.deferred_until = None
    return bool(jobs)


def _maui_hold_command(scheduler: SimScheduler, words: list[str], hold: bool) -> str:
    if _change_holds(scheduler, words[-1], "batch,defer" if "-a" in words else "batch", hold):
        return "\njob holds adjusted\n"
    return f"\nERROR:    invalid job expression received ({words[-1]})\n\n"


def sethold(scheduler: SimScheduler, words: list[str]) -> str:
    return _maui_hold_command(scheduler, words, hold=True)


def releasehold(scheduler: SimScheduler, words: list[str]) -> str:
    return _maui_hold_command(scheduler, words, hold=False)


def mjobctl(scheduler: SimScheduler, words: list[str]) -> str:
    if words[0] == "-q":
        jobs = [job for job in scheduler.jobs() if words[2] in ("ALL", short_id(job.id))]
        return f"<Data>{''.join(_job_element(scheduler, job) for job in jobs)}</Data>\n"
    if not _change_holds(scheduler, words[-1], words[1], hold=words[0] == "-h"):
        raise Refusal(1, f"ERROR:  invalid job specified ({words[-1]})")
    return f"holds modified for job {words[-1]}\n"


def _job_element(scheduler: SimScheduler, job: SimJob) -> str:
    (state, section), holds = _state(scheduler, job), _holds(scheduler, job)
    messages = "".join(
        f'<message COUNT="{m.count}" CTIME="{m.created}" DATA="{escape(m.text)}" '
        f'EXPIRETIME="{m.expires}" PRIORITY="0" TYPE="{m.type}" index="{index}"/>'
        for index, m in enumerate(scheduler.standing(job).messages)
    )
    held = f' Hold="{",".join(holds)}"' if holds else ""
    return (
        f'<job DRMJID="{job.id}"{held} JobID="{short_id(job.id)}" QueueStatus="{section}" '
        f'StartCount="{job.start_count}" State="{"Idle" if holds and job.state == "Q" else state}" '
        f'User="{job.owner}">{messages and f"<Messages>{messages}</Messages>"}</job>'
    )


def mdiag(scheduler: SimScheduler, words: list[str]) -> str:
    note = "NOTE:  scheduling is paused\n" * scheduler.paused
    return f"Moab Server running on head:42559  (Mode: NORMAL)\n{note}"
