"""The simulated cluster as a whole: its clock, its commands, and what can go wrong with it."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torquewatch.simulator import alter, delete, holds, listings, qmgr, running, submit
from torquewatch.simulator import scheduler_commands as scheduling
from torquewatch.simulator.records import SimNode
from torquewatch.simulator.reply import Hang, Refusal
from torquewatch.simulator.scheduler import SimScheduler
from torquewatch.simulator.server import SimServer
from torquewatch.system.clock import Clock
from torquewatch.system.process import Result

CONFIRM_OFF = "/simulated/confirm-off"
_TICK = 10
_OLD_RUNS_KEPT_FOR = 5  # seconds after a boot
_START = 1_798_880_400

_TORQUE: dict[str, Callable[[SimServer, str, list[str]], str]] = {
    command.__name__: command
    for command in (
        listings.qselect, listings.qstat, listings.pbsnodes, holds.qhold, holds.qrls,
        alter.qalter, running.qrun, running.qsig, running.qrerun, delete.qdel, qmgr.qmgr,
    )
}  # fmt: skip
_ASK_TWICE = ("qdel", "qhold", "qrls", "qalter")  # on 6.1, when the server refuses
_SHARED = (scheduling.showq, scheduling.showconfig, scheduling.sethold, scheduling.releasehold)
_SCHEDULERS: dict[str, dict[str, Callable[[SimScheduler, list[str]], str]]] = {
    "none": {},
    "maui": {command.__name__: command for command in (*_SHARED, scheduling.checkjob)},
    "moab": {
        command.__name__: command for command in (*_SHARED, scheduling.mjobctl, scheduling.mdiag)
    },
}


class SimulatedCluster(Clock):
    """Users: root is a manager, watcher an operator, and any other name an ordinary user."""

    def __init__(
        self, version: str = "6.1.3", scheduler: str = "maui", nodes: int = 3, wall: float = _START
    ) -> None:
        self.server = SimServer(version, nodes, wall)
        self.scheduler = SimScheduler(self.server, scheduler)
        self._lock = threading.Lock()

    def wall(self) -> float:
        return self.server.monotonic + self.server.wall_offset

    def monotonic(self) -> float:
        return self.server.monotonic

    def boot_id(self) -> str:
        return "simulated"

    def sleep(self, seconds: float) -> None:
        while seconds > 0:
            self.server.monotonic += min(seconds, _TICK)
            seconds -= _TICK
            self.server.tick()
            self.scheduler.iterate()

    def runner(self, user: str) -> "UserRunner":
        return UserRunner(self, user)

    def run(self, user: str, *argv: str, stdin: str = "") -> Result:
        try:
            with self._lock:
                output = self._answer(user, argv[0], list(argv[1:]), stdin)
        except Hang:
            self.server.hung = True
            return Result(argv, -9, cut="timeout")
        except Refusal as refusal:
            said = (
                text.encode(errors="surrogateescape") for text in (refusal.stdout, refusal.stderr)
            )
            return Result(
                argv,
                refusal.status,
                next(said),
                next(said),
                "missing" if refusal.status == 127 else "",
            )
        return Result(argv, 0, output.encode(errors="surrogateescape"))

    def crash(self, node: str) -> None:
        for board in self._boards(node):
            board.powered = False
            board.old_runs |= {job_id for job_id, _ in board.processes}
            board.processes.clear()

    def boot(self, node: str) -> None:
        for board in self._boards(node):
            if not board.powered:
                board.forgets_them_at = self.monotonic() + _OLD_RUNS_KEPT_FOR
            board.powered = True

    def unplug(self, node: str) -> None:
        for board in self._boards(node):
            board.plugged = False

    def plug(self, node: str) -> None:
        for board in self._boards(node):
            board.plugged = True

    def _boards(self, name: str) -> list[SimNode]:
        """The node of that name, or every NUMA board of that host."""
        return [node for node in self.server.nodes.values() if name in (node.name, node.host)]

    def lose_members(self, parent_id: str) -> None:
        """As when their files are lost in a crash of the server."""
        for member in self.server.members(self.server.jobs[parent_id]):
            del self.server.jobs[member.id]
        self.server.jobs[parent_id].modified = False

    def _answer(self, user: str, command: str, words: list[str], stdin: str) -> str:
        server, scheduler = self.server, self.scheduler
        if command == CONFIRM_OFF:
            boards = [node for node in server.nodes.values() if node.host == words[0]]
            if not boards:
                raise Refusal(1, f"Address lookup for {words[0]} failed")
            if any(node.powered for node in boards):
                raise Refusal(1, "Chassis Power is on")
            return "Chassis Power is off\n"
        if command in _TORQUE or command == "qsub":
            if not server.up:
                refused = f"{command}: cannot connect to server head (errno=111) Connection refused"
                raise Refusal(1 if command == "pbsnodes" else 111, refused)
            if server.hung:
                raise Hang
            if command == "qsub":
                return submit.qsub(server, user, words, stdin)
            job = server.find(words[-1]) if command in _ASK_TWICE and server.major >= 6 else None
            if job and job.state != "C":
                with contextlib.suppress(Refusal):
                    return _TORQUE[command](server, user, words)
            return _TORQUE[command](server, user, words)
        if command not in _SCHEDULERS[scheduler.kind]:
            raise Refusal(127, "not found in PATH")
        if words == ["--version"]:
            return f"{scheduler.kind} client version (simulated)\n"
        if not scheduler.up:
            raise Refusal(
                1, "ERROR:    cannot send request to server head:42559 (server may not be running)"
            )
        return _SCHEDULERS[scheduler.kind][command](scheduler, words)


@dataclass(frozen=True)
class UserRunner:
    cluster: SimulatedCluster
    user: str

    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result:
        return self.cluster.run(self.user, *argv, stdin=stdin.decode())
