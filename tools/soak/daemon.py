"""The daemon under test: starting it, reading its log, and recording its changing commands."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

from tools.soak.site import NOTICE, CommandError, Record, parse_records, short

WORDS = ("comment", "hold", "release", "alter", "requeue", "delete", "purge", "drain")
CHANGING = ("qhold", "qrls", "qalter", "qrerun", "qdel", "releasehold", "pbsnodes")

# Stands in front of each changing command, so that no count rests on the journal.
_SPY = r"""#!/bin/bash
if [ "{command} $1" = "pbsnodes -x" ]; then exec {real} "$@"; fi
moment=$(( {kill_one_in} ? RANDOM % (2 * {kill_one_in}) : 2 ))
job=${{*: -1}}
job=${{job//[\\^$]/}}
kill_daemon() {{ echo "$1 $job" >> {folder}/kills; kill -9 $PPID; }}
if [ $moment = 0 ]; then kill_daemon before; exit; fi
at=$EPOCHREALTIME
record=$(qstat -x "$job" 2> /dev/null)
IFS=$'\t'
echo "$at"$'\t'"${{record//[$'\t\n']/}}"$'\t'"{command}"$'\t'"$*" >> {folder}/changes
{real} "$@"
status=$?
echo "$at"$'\t'$status >> {folder}/statuses
if [ $moment = 1 ]; then kill_daemon after; fi
exit $status
"""
_SENDMAIL = r"""#!/bin/bash
echo "$EPOCHSECONDS ${{*: -1}} $(tr '\n' ' ')" >> {folder}/mails
"""


@dataclass(frozen=True)
class Change:
    stamp: str
    argv: tuple
    job: str
    before: Record | None

    @property
    def at(self):
        return float(self.stamp)

    def option(self, name):
        return self.argv[self.argv.index(name) + 1] if name in self.argv[:-1] else None


class Tail:
    """The whole lines that a file has gained since the last call."""

    def __init__(self, path):
        self._path, self._offset = path, 0
        path.touch()

    def __call__(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            text = file.read()
        text = text[: text.rfind(b"\n") + 1]
        self._offset += len(text)
        return text.decode(errors="replace").split("\n")[:-1]


class Daemon:
    def __init__(self, site, program, folder, kill_one_in):
        self.site, self.folder = site, folder
        self.events, self.told, self.faults = Counter(), set(), []
        self.failed_reads = Counter()  # by source
        self._command = f"{program} -c {folder}/torquewatch.toml"
        self._log, self._changes = Tail(folder / "log"), Tail(folder / "changes")
        self._mails = Tail(folder / "mails")
        for name in ("kills", "statuses"):
            (folder / name).touch()
        for name in ("off", "bin", "rules.d"):
            (folder / name).mkdir()
        for command in CHANGING:
            real = site.do("root", f"command -v {command}")
            spy = _SPY.format(command=command, real=real, folder=folder, kill_one_in=kill_one_in)
            self._script(f"bin/{command}", spy)
        self._script("confirm-off", f'#!/bin/sh\ntest -e {folder}/off/"${{1%%.*}}"\n')
        self._script("sendmail", _SENDMAIL.format(folder=folder))
        for rule in ("dependency-never-met", "never-fits"):
            (folder / f"rules.d/{rule}.toml").write_text(f'delete_after = "{NOTICE}s"\n')
        settings = {
            "allow": WORDS,
            "confirm_off": f"{folder}/confirm-off",
            "command_path": [f"{folder}/bin"],
            "command_timeout": f"{max(30, 8 * site.clock.speed)}s",
            "state_dir": f"{folder}/state",
            "torque_home": site.home_inside,
            "mail.owners": True,
            "mail.sendmail": f"{folder}/sendmail",
        }
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (folder / "torquewatch.toml").write_text("".join(lines))
        start = (
            f"status=137; while [ $status = 137 ]; do {self._command} run --log-format json & "
            f"echo $! > {folder}/pid; wait $!; status=$?; done 2>> {folder}/log; exit $status"
        )
        argv = [site.control_program, "on", "head", "root", "bash", "-c", start]
        self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def _script(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def _rows(self, name):
        return [line.split() for line in (self.folder / name).read_text().splitlines()]

    def kills(self):
        return [(moment, short(job)) for moment, job in self._rows("kills")]

    def succeeded(self):
        """The stamps of the commands that exited 0."""
        return {row[0] for row in self._rows("statuses") if row[1:] == ["0"]}

    def new_changes(self):
        for line in self._changes():
            stamp, listing, *argv = line.split("\t")
            job = short(re.sub(r"[\\^$]", "", argv[-1]))
            yield Change(stamp, tuple(argv), job, parse_records(listing).get(job))

    def new_warnings(self):
        """When, and to whom, a mail said that a job will be deleted."""
        for line in self._mails():
            at, user, text = line.split(" ", 2)
            for job, said in re.findall(r"  Job (\d+)\.(.*?)(?=  Job \d|$)", text):
                if "will be deleted after" in said:
                    yield float(at), user, job

    def read_log(self):
        for line in self._log():
            try:
                entry = json.loads(line)
            except ValueError:
                continue  # the shell's word on a kill
            if "Traceback" in entry["message"]:
                self.faults.append(f"{entry['time']} {entry['message'][-300:]}")
            if blind := re.match(r"cannot see (\w+)", entry["message"]):
                self.failed_reads[blind[1]] += 1
            event, subject = entry.get("event"), short(entry.get("subject") or "")
            self.events[event or "other"] += 1
            key = (subject, entry.get("rule"))
            if event in ("tell", "left", "handed-over"):
                self.told.add(key)
            elif event in ("wait", "cleared", "repaired"):
                self.told.discard(key)

    def findings(self):
        """The subject, summary and decision of each finding in a fresh report."""
        text = self.site.do("root", f"{self._command} report --format json || true", patience=30)
        try:
            findings = json.loads(text)["findings"]
        except (ValueError, KeyError):
            raise CommandError(f"report printed no findings: {text[:200]}") from None
        return [(short(f["subject"]), f["summary"], f["decision"]) for f in findings]

    def memory_mb(self):
        status = self.site.do("root", f"cat /proc/$(cat {self.folder}/pid)/status")
        return round(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024, 1)

    def stop(self):
        if self.process.poll() is None:
            self.site.do("root", f"kill $(cat {self.folder}/pid)")
        return self.process.wait(60)

    def save_history(self):
        script = f"{self._command} history -n 1000000 --format json > {self.folder}/history.json"
        self.site.do("root", script, patience=60)
        return json.loads((self.folder / "history.json").read_text())
