"""The only place that starts a program: no shell, a time limit, and a size limit."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from torquewatch.system.errors import ReadError, TooLargeError
from torquewatch.system.text import clip

OUTPUT_LIMIT = 256 * 2**20

# systemd's variables are for the daemon alone, and the PBS_QSTAT ones hide jobs.
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_", "PBS_QSTAT_")

Cut = Literal["", "missing", "timeout", "too-large"]


@dataclass(frozen=True)
class Result:
    argv: Sequence[str]
    status: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    cut: Cut = ""

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.cut

    @property
    def said(self) -> str:
        """The start of what the command printed, on one line."""
        words = (self.stderr[:1000] + b" " + self.stdout[:1000]).decode(errors="replace").split()
        return clip(" ".join(words))

    @property
    def problem(self) -> str:
        command = clip(" ".join(self.argv), 60)
        match self.cut:
            case "missing":
                return f"{self.argv[0]} cannot be run: {self.said}"
            case "timeout":
                return f"{command} did not answer in time"
            case "too-large":
                return f"{command} printed more than the limit of {OUTPUT_LIMIT >> 20} MB"
        return f"{command} exited {self.status}" + (f": {self.said}" if self.said else "")

    def text(self, also_fine: Sequence[int] = ()) -> str:
        """Returns the output, or raises ReadError if the command failed or was cut off."""
        if self.cut == "too-large":
            raise TooLargeError(self.problem)
        if self.cut or (self.status and self.status not in also_fine):
            raise ReadError(self.problem)
        return self.stdout.decode(errors="replace")


class Runner(Protocol):
    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result: ...


class SystemRunner:
    def __init__(self, search_path: Sequence[str] = ()) -> None:
        self.give_up = threading.Event()  # once set, every command times out at once
        self._env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        self._env["PATH"] = os.pathsep.join([*search_path, os.environ.get("PATH", os.defpath)])

    def find(self, command: str) -> str | None:
        return shutil.which(command, path=self._env["PATH"])

    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result:
        program = self.find(argv[0])
        if program is None:
            return Result(argv, 127, stderr=b"not found in PATH", cut="missing")
        try:
            child = subprocess.Popen(
                argv,
                executable=program,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._env,
                start_new_session=True,
            )
        except OSError as error:
            return Result(argv, 126, stderr=str(error).encode(), cut="missing")
        with child:
            try:
                stdout, stderr = _exchange(child, stdin, time.monotonic() + timeout, self.give_up)
            except subprocess.TimeoutExpired:
                return Result(argv, -signal.SIGKILL, cut="timeout")
            except TooLargeError:
                return Result(argv, -signal.SIGKILL, cut="too-large")
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
        return Result(argv, child.returncode, stdout, stderr)


def _exchange(
    child: subprocess.Popen[bytes], stdin: bytes, deadline: float, give_up: threading.Event
) -> tuple[bytes, bytes]:
    """Writes stdin and reads both outputs. Popen.communicate would keep any amount of output."""
    assert child.stdin and child.stdout and child.stderr
    chunks: dict[int, list[bytes]] = {child.stdout.fileno(): [], child.stderr.fileno(): []}
    unsent, size = memoryview(stdin), 0
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.PollSelector() as selector:
        selector.register(child.stdin, selectors.EVENT_WRITE)
        for descriptor in chunks:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            left = deadline - time.monotonic()
            if left <= 0 or give_up.is_set():
                raise subprocess.TimeoutExpired(child.args, 0)
            for key, _ in selector.select(min(left, 0.5)):
                if key.fileobj is child.stdin:
                    sent = len(unsent)
                    with contextlib.suppress(BrokenPipeError):
                        sent = os.write(key.fd, unsent)
                    if not (unsent := unsent[sent:]):
                        selector.unregister(key.fd)
                        child.stdin.close()
                elif chunk := os.read(key.fd, 2**16):
                    chunks[key.fd].append(chunk)
                    if (size := size + len(chunk)) > OUTPUT_LIMIT:
                        raise TooLargeError
                else:
                    selector.unregister(key.fd)
    child.wait(max(0, deadline - time.monotonic()))
    stdout, stderr = (b"".join(parts) for parts in chunks.values())
    return stdout, stderr


@dataclass(frozen=True)
class Commands:
    """A runner with the site's time limit."""

    runner: Runner
    timeout: float

    @property
    def for_a_listing(self) -> "Commands":
        """With more time, for a command that lists a whole queue. Sites give Moab two minutes."""
        return Commands(self.runner, 4 * self.timeout)

    def run(self, *argv: str, stdin: bytes = b"") -> Result:
        return self.runner.run(argv, self.timeout, stdin)

    def read(self, *argv: str) -> str:
        return self.run(*argv).text()
