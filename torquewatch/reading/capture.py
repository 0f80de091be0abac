"""Saving what a poll reads, in the form that `--from` reads back."""

import threading
from collections.abc import Sequence
from pathlib import Path

from torquewatch.cluster.snapshot import Snapshot
from torquewatch.reading.saved import file_name
from torquewatch.scheduler import known
from torquewatch.system.process import Result, Runner
from torquewatch.system.text import iso_time
from torquewatch.torque.xml import jobs_as_xml, without_environments

_NOT_SAVED = ("--version", "-s", "-t")  # these only steer the poll


class RecordingRunner:
    """Passes commands on, and keeps the output of those that worked."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._lock = threading.Lock()
        self._files: dict[str, str] = {}
        self._records_by_id: list[str] = []

    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result:
        result = self._runner.run(argv, timeout, stdin)
        text = without_environments(result.stdout.decode(errors="replace"))
        with self._lock:
            match list(argv):
                case ["qstat", "-x", "-t"] | ["qstat", "-x", _, *_] if text.endswith("</Data>\n"):
                    self._records_by_id.append(text)
                case _ if not result.ok:
                    pass
                case _ if name := next(filter(None, (s.save_as(argv) for s in known())), ""):
                    self._files[file_name(name)] = text
                case [command, first, *_] if command != "qselect" and first in _NOT_SAVED:
                    pass
                case _:
                    self._files[file_name(*argv)] = text
        return result

    def save(self, folder: Path, snapshot: Snapshot) -> int:
        files = self._files | {
            "qstat-x-t.out": "".join(self._records_by_id),
            "taken-at": iso_time(snapshot.taken_at) + "\n",
        }
        # A large queue's parents were pieced together, so no command's output holds them.
        parents = [job for job_id, job in snapshot.jobs.items() if "[]" in job_id]
        files.setdefault("qstat-x.out", jobs_as_xml(parents))
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600, exist_ok=False)
            path.write_bytes(text.encode())
        return len(files)
