"""What `check` looks at: each fault, with its fix."""

import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from torquewatch.cluster.server import Rights
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.examples import run_examples
from torquewatch.scheduler import named
from torquewatch.system.errors import ConfigError
from torquewatch.system.process import SystemRunner
from torquewatch.system.text import counted
from torquewatch.watchdog import Watchdog

_CHANGING_COMMANDS = {
    "qalter": ("comment", "alter"), "qhold": ("hold",), "qrls": ("release",),
    "qrerun": ("requeue",), "qdel": ("delete", "purge"),
}  # fmt: skip
_OLDEST_SQLITE = (3, 16)  # the journal reads its size through pragma_page_count


@dataclass(frozen=True)
class Check:
    level: Literal["ok", "note", "fault"]
    topic: str
    text: str
    fix: str = ""
    exit_status: int = 2  # if it is a fault


def check_everything(watchdog: Watchdog) -> Iterator[Check]:
    yield from _settings(watchdog)
    yield from _journal(watchdog)
    yield from _programs(watchdog)
    snapshot = watchdog.cluster.read()
    if "jobs" in snapshot.failed:
        fix = "start pbs_server and trqauthd, and put TORQUE's bin folder in PATH or command_path"
        yield Check("fault", "pbs_server", snapshot.unknown["jobs"], fix, 3)
        return
    yield from _torque(watchdog, snapshot)
    yield from _scheduler(watchdog, snapshot)


def _settings(watchdog: Watchdog) -> Iterator[Check]:
    site, allow = watchdog.site, watchdog.site.config.allow
    yield Check("ok", "config", f"allows {', '.join(allow) or 'nothing: a dry run'}")
    try:
        site.refuse_unsafe_files()
    except ConfigError as error:
        yield Check("fault", "config", str(error), "make root its owner, and run chmod go-w on it")
    if "hold" in allow and not {"comment", "release"} <= set(allow):
        yield Check("note", "config", "no job will be held", "allow comment and release too")
    if "purge" in allow and not site.config.confirm_off and site.config.trust_down_after is None:
        yield Check("note", "config", "only empty arrays will be purged", "set confirm_off")
    enabled = [rule for rule in site.rules.values() if rule.file.enabled]
    yield Check("ok", "rules", f"{len(enabled)} of {len(site.rules)} are enabled")
    for rule in enabled:
        for outcome in run_examples(rule, site.rules):
            if outcome.fault:
                text = f"{rule.name} fails its example '{outcome.title}': {outcome.fault}"
                yield Check(
                    "note", "rules", text, f"correct {rule.paths[-1]}, or give it its own examples"
                )


def _journal(watchdog: Watchdog) -> Iterator[Check]:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        text = (
            f"this Python uses SQLite {sqlite3.sqlite_version}, and the journal needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later"
        )
        fix = "install torquewatch from the archive, which has its own SQLite: see docs/install.md"
        yield Check("fault", "journal", text, fix)
        return
    folder = watchdog.site.config.state_dir
    memory, fault = watchdog.borrow_state()
    nearest = next(filter(os.path.exists, (watchdog.journal.path, folder, *folder.parents)))
    if fault:
        yield Check(
            "fault", "journal", fault, "run as the daemon's user; if it is damaged, move it away"
        )
    elif not os.access(nearest, os.W_OK):
        fix = f"install -d -m 750 -o {watchdog.cluster.identity.partition('@')[0]} {folder}"
        yield Check(
            "fault" if watchdog.site.config.allow else "note",
            "journal",
            f"{nearest} cannot be written",
            fix,
        )
    else:
        yield Check("ok", "journal", str(watchdog.journal.path))
    for name in (name for name, state in memory.rules.items() if state.stopped):
        yield Check("note", "rules", f"{name} has stopped", f"torquewatch resume --rule {name}")


def _programs(watchdog: Watchdog) -> Iterator[Check]:
    config = watchdog.site.config
    find = SystemRunner(config.command_path).find
    for command, words in _CHANGING_COMMANDS.items():
        if set(words) & set(config.allow) and not find(command):
            yield Check(
                "fault", "commands", f"{command} was not found", "add its folder to command_path"
            )
    for program in config.programs:
        if not find(program):
            yield Check(
                "fault", "commands", f"{program} cannot be run", "install it, or correct its path"
            )


def _torque(watchdog: Watchdog, snapshot: Snapshot) -> Iterator[Check]:
    server, cluster = snapshot.server, watchdog.cluster
    sizes = f"{counted(snapshot.size, 'job')}, {counted(len(snapshot.nodes), 'node')}"
    yield Check("ok", "pbs_server", f"TORQUE {server.version} on {server.name}: {sizes}")
    reader, why = cluster.choice
    if reader.name == "commands" and watchdog.site.config.reader == "auto":
        text = f"commands, which are slow with thousands of jobs, since {why}"
        yield Check("note", "reader", text, 'correct that, or set reader = "commands"')
    else:
        yield Check("ok", "reader", f"{reader.name}, since {why}")
    grant = f"qmgr -c 'set server managers += {cluster.identity}'"
    if snapshot.rights == Rights.USER:
        yield Check("fault", "rights", snapshot.unknown["rights"], grant, 3)
    elif snapshot.rights == Rights.OPERATOR:
        text = "this user is an operator. Only a manager can see and correct a job's neednodes"
        yield Check("note", "rights", text, grant)
    else:
        yield Check("ok", "rights", "this user is a manager")
    for source in sorted(snapshot.failed - {"rights", "scheduler"}):
        yield Check(
            "fault", source, snapshot.unknown[source], "run that command by hand as this user", 3
        )
    if not server.ends_stray_processes and {"requeue", "purge"} & set(watchdog.site.config.allow):
        text = (
            "some jobs that run on several nodes will not be requeued or purged, because "
            "TORQUE would leave their processes running on the other nodes"
        )
        yield Check(
            "note", "pbs_server", text, "on TORQUE 6: qmgr -c 'set server mom_job_sync = true'"
        )
    acts = cluster.read_acts(snapshot, snapshot.taken_at)
    if acts.covers(snapshot.taken_at):
        yield Check("ok", "server log", str(watchdog.site.config.torque_home / "server_logs"))
    else:
        text = (
            f"{acts.fault}. Without the log, you must confirm every requeue, and decide about "
            "any job that changes while torquewatch holds it"
        )
        fix = "set torque_home to a folder whose server_logs this user can read"
        log_everything = "qmgr -c 'set server log_events = 511'"
        yield Check("note", "server log", text, fix if server.logs_jobs else log_everything)


def _scheduler(watchdog: Watchdog, snapshot: Snapshot) -> Iterator[Check]:
    scheduler, why = named(snapshot.policy.kind), snapshot.unknown.get("scheduler")
    if why and "scheduler" in snapshot.failed:
        fix = f"see that {scheduler.title} runs, and that this user may read it"
        yield Check("fault", "scheduler", why, fix, 3)
        return
    if why:
        yield Check("note", "scheduler", why)
        return
    jobs = f", with {counted(len(snapshot.schedule.jobs), 'job')}" if scheduler.lists_jobs else ""
    yield Check("ok", "scheduler", scheduler.kind + jobs)
    if snapshot.schedule.paused:
        yield Check("note", "scheduler", scheduler.when_paused)
    user, allow = watchdog.cluster.identity.partition("@")[0], watchdog.site.config.allow
    for text, fix, is_fault in scheduler.check(snapshot, watchdog.commands.run, user, allow):
        yield Check("fault" if is_fault else "note", "scheduler", text, fix)
