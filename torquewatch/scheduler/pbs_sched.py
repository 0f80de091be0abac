"""pbs_sched, the scheduler that comes with TORQUE. It has no holds, no job list and no client.

Its process is the only sign of life that an operator can see. Only root can read its lock file,
and its port is the one on which Maui and Moab can listen too.
"""

from collections.abc import Sequence

from torquewatch.cluster.schedule import Placement, Schedule
from torquewatch.cluster.server import Server
from torquewatch.scheduler.interface import Reader, Run, SavedFiles, Scheduler
from torquewatch.system.errors import NotVisibleError, ReadError

# pbs_server in the list shows that this is the head node, and that root's processes are visible.
_PS = ("ps", "-C", "pbs_server,pbs_sched", "-o", "ruid=,stat=,comm=")
_NO_NODES = "Not enough of the right type of nodes"
_MEANINGS = {
    "Queue job limit": "its queue runs as many jobs as max_running allows",
    "Server job limit": "the server runs as many jobs as max_running allows",
    "User has reached server": "its owner runs as many jobs as the server's max_user_run allows",
    "User has reached queue": "its owner runs as many jobs as the queue's max_user_run allows",
    "Group has reached": "its group runs as many jobs as max_group_run allows",
    "Strict fifo": "pbs_sched keeps strict order, and an earlier job cannot start yet",
    "Draining system": "pbs_sched keeps nodes free for a job that has waited too long",
    "dedicated time": "it would run into the dedicated time in sched_priv/dedicated_time",
    "Dedicated time": "it is dedicated time now, as set in sched_priv/dedicated_time",
    "configured to be ignored": "pbs_sched ignores its queue (ignore_queue in sched_config)",
    "Not enough nodes available": "running jobs use up resources_available.nodect",
    "Not enough cpus available": "running jobs use up resources_available.ncpus",
    "Not enough memory available": "running jobs use up resources_available.mem",
    "timesharing nodes": "every time-shared node is over its max_load",
    "token usage": "running jobs use up the server's tokens",
    "PBS Error": "pbs_server refused to start it",
}
_ENDED, _SUSPENDED = set("ZX"), set("Tt")


def _states(ps: str, program: str) -> set[str]:
    """Returns the states of root's processes with this name. Any user can start a namesake."""
    rows = (line.split() for line in ps.splitlines())
    return {row[1][0] for row in rows if len(row) == 3 and row[::2] == ["0", program]} - _ENDED


def _is_listed(ps: str) -> bool:
    return bool(_states(ps, "pbs_server") and _states(ps, "pbs_sched"))


def _ps(run: Run) -> str:
    """Lists the two daemons. Empty if ps fails, since that says nothing about them."""
    result = run(*_PS)
    return result.text() if result.ok else ""


def _schedule(ps: str, server: Server | None) -> Schedule:
    if not _states(ps, "pbs_server"):
        raise NotVisibleError(
            "ps does not show pbs_server here, so whether pbs_sched runs is unknown. "
            "Run torquewatch on the head node, as a user who can see root's processes"
        )
    if not (states := _states(ps, "pbs_sched")):
        raise ReadError("pbs_sched is not running on this host. Start it as root")
    if states <= _SUSPENDED:
        raise ReadError("the pbs_sched process is suspended. Resume it with kill -CONT")
    return Schedule({}, paused=server is not None and not server.scheduling)


class _Reader(Reader):
    def read(self, now: float, only: str | None = None, server: Server | None = None) -> Schedule:
        return _schedule(_ps(self.commands.run), server)


class PbsSched(Scheduler):
    kind = title = "pbs_sched"
    rank = 90
    gives_way = True  # it may be left running on a site that has moved to another scheduler
    comments = (r"Not Running(?::| - PBS Error:) ", r"Job started on \w{3} \w{3} +\d")
    known_by_comments = True
    reader = _Reader
    saved_as = ("ps",)
    # pbs_server picks the nodes, by `nodes` alone. `procs` worked on 2.5.13 and failed on 6.1.3.
    placement = Placement(
        exact_nodes=True,
        memory="ignored",
        doubts={"procs": "pbs_sched starts a job with procs only on some versions of TORQUE"},
    )
    when_paused = (
        "pbs_server does not call pbs_sched, because scheduling is off. "
        "Turn it on with qmgr -c 'set server scheduling = true'"
    )

    when_stalled = (
        "See that pbs_sched runs. If it does, pbs_server has not been calling it: "
        "`qmgr -c 'set server scheduling = true'` makes it run now, and "
        "scheduler_iteration says how often it runs by itself"
    )

    def meaning_of(self, comment: str) -> str:
        said = comment if comment.startswith("Not Running") else ""
        return next((meaning for words, meaning in _MEANINGS.items() if words in said), "")

    def says_no_nodes_were_free(self, comment: str) -> bool:
        return _NO_NODES in comment

    def says_it_must_wait(self, comment: str) -> bool:
        return bool(self.meaning_of(comment))

    def is_here(self, run: Run) -> bool:
        return _is_listed(_ps(run))

    def is_saved(self, files: SavedFiles) -> bool:
        return _is_listed(files.text("ps"))

    def read_saved(self, name: str, files: SavedFiles, now: float, server: Server) -> Schedule:
        return _schedule(files.text(name), server)

    def save_as(self, argv: Sequence[str]) -> str:
        return "ps" if tuple(argv) == _PS else ""


SCHEDULER = PbsSched()
