"""Saving what a poll reads, in the form that `--from` reads back."""

from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from torquewatch.cluster.snapshot import Snapshot, is_array
from torquewatch.reading.saved import file_name
from torquewatch.scheduler import known
from torquewatch.system.process import Result, Runner
from torquewatch.system.text import iso_time, printable
from torquewatch.torque.xml import jobs_as_xml

_SAVED_AS_THEY_ARE = (("qstat", "-B", "-f"), ("qstat", "-Q", "-f"), ("pbsnodes", "-x"))
_OF_SCHEDULERS = ("showq", "showhold", "showconfig", "showres", "mdiag")


class RecordingRunner:
    """Passes commands on, and keeps the output of those that `--from` reads."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._files: dict[str, str] = {}

    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result:
        result = self._runner.run(argv, timeout, stdin)
        if result.ok and (name := _name_for(argv)):
            self._files[name] = result.stdout.decode(errors="replace")
        return result

    def save(self, folder: Path, snapshot: Snapshot, log_lines: Sequence[str] = ()) -> int:
        """Jobs are written from their records, which are alike for every reader."""
        jobs = snapshot.jobs.values()
        files = self._files | {
            "qstat-x.out": jobs_as_xml(filter(is_array, jobs)),
            "qstat-x-t.out": jobs_as_xml(filterfalse(is_array, jobs)),
            "scheduler": f"{snapshot.policy.kind}\n",
            "failed": "".join(
                f"{source}: {printable(snapshot.unknown[source])}\n"
                for source in sorted(snapshot.failed)
            ),
            "server.log": "".join(f"{line}\n" for line in (*snapshot.log.lines, *log_lines)),
            "taken-at": iso_time(snapshot.taken_at) + "\n",
        }
        files = {name: text for name, text in files.items() if text or name.endswith(".out")}
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600, exist_ok=False)
            path.write_bytes(text.encode())
        return len(files)


def _name_for(argv: Sequence[str]) -> str:
    if name := next(filter(None, (scheduler.save_as(argv) for scheduler in known())), ""):
        return file_name(name)
    of_scheduler = argv[0] in _OF_SCHEDULERS and "--version" not in argv
    return file_name(*argv) if of_scheduler or tuple(argv) in _SAVED_AS_THEY_ARE else ""
