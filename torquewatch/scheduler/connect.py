"""Recognising the scheduler, and keeping its settings."""

from msgspec.structs import replace

from torquewatch.cluster.schedule import Policy, Schedule, SchedulerKind
from torquewatch.scheduler.maui import MauiReader
from torquewatch.scheduler.moab import MoabReader
from torquewatch.scheduler.showq import parse_policy
from torquewatch.system.process import Commands


def recognise(commands: Commands) -> SchedulerKind:
    """Maui has an mjobctl too, so its name in showq's version comes first."""
    version = commands.run("showq", "--version")
    if "maui" in version.said.lower():
        return "maui"
    if "moab" in version.said.lower() or commands.run("mjobctl", "--version").cut != "missing":
        return "moab"
    return "none"


class Connection:
    def __init__(self, commands: Commands, kind: SchedulerKind | None) -> None:
        self._commands = commands
        self._kind = kind
        self._settings = ""  # the last showconfig that worked
        self._readers: dict[str, MauiReader | MoabReader] = {
            "maui": MauiReader(commands),
            "moab": MoabReader(commands),
        }

    @property
    def kind(self) -> SchedulerKind:
        """Not finding one is not remembered, since its folder may just not be mounted yet."""
        kind = self._kind or recognise(self._commands)
        if kind != "none":
            self._kind = kind
        return kind

    def policy(self) -> Policy:
        if self.kind == "none":
            return Policy()
        settings = self._commands.run("showconfig", *(["-v"] if self.kind == "moab" else []))
        if settings.ok:
            self._settings = settings.text()
        policy = parse_policy(self.kind, self._settings)
        # With -v every setting is listed, so silence about this one means that it was not read.
        unread = self.kind == "moab" and "USEJOBREGEX" not in self._settings
        return replace(policy, ids_are_patterns=True) if unread else policy

    def read(self, now: float, only: str | None = None) -> Schedule:
        return self._readers[self.kind].read(now, only)
