"""Recognises a site's scheduler, and reads it live or from saved files."""

from collections.abc import Callable, Collection
from functools import cache

from torquewatch.cluster.job import Job
from torquewatch.cluster.job_table import JobTable
from torquewatch.cluster.schedule import Policy, Schedule
from torquewatch.cluster.server import Server
from torquewatch.scheduler import known, named
from torquewatch.scheduler.interface import SavedFiles, Scheduler
from torquewatch.system.errors import NotVisibleError
from torquewatch.system.process import Commands

NOT_FOUND = (
    "no scheduler was found. Start it, add its bin folder to command_path, "
    'or set scheduler = "none"'
)


def recognise(is_here: Callable[[Scheduler], bool], comments: Collection[str] = ()) -> Scheduler:
    """Returns the first scheduler that is here, or else one that left its comments on jobs.

    Comments count for less because they outlast a scheduler. Owners cannot write them.
    """
    found = next(filter(is_here, known()), None)
    writers = (s for s in known() if s.known_by_comments and any(map(s.wrote_comment, comments)))
    return found or next(writers, named("none"))


def _has_a_schedulers_comment(job: Job) -> object:
    return job.comment and any(s.wrote_comment(job.comment) for s in known() if s.known_by_comments)


class Connection:
    """The scheduler of a live cluster. `setting` is the config's: a scheduler's name, or "auto"."""

    def __init__(self, commands: Commands, setting: str, thorough: bool = False) -> None:
        self._commands, self._thorough = commands, thorough
        self._auto = setting == "auto"
        scheduler = named("none" if self._auto else setting)
        self._reader = scheduler.reader(scheduler, commands)

    @property
    def missing(self) -> bool:
        """No scheduler has been found so far, and the config does not say that there is none."""
        return self._auto and self._reader.scheduler is named("none")

    def policy(self) -> Policy:
        """Reads the scheduler's settings, after looking for it if that is still needed.

        The search is repeated because a scheduler's folder may just not be mounted yet.
        """
        if self.missing or (self._auto and self._reader.scheduler.gives_way):
            run = cache(self._commands.run)
            self._use(recognise(lambda scheduler: scheduler.is_here(run)))
        return self._reader.policy()

    def recognise_from(self, jobs: JobTable) -> bool:
        """Looks for a missing scheduler in the jobs' comments. True if that found one."""
        if not self.missing:
            return False
        commented = jobs.where(_has_a_schedulers_comment).values()
        return self._use(recognise(lambda scheduler: False, {job.comment for job in commented}))

    def read(self, now: float, only: str | None, server: Server) -> Schedule:
        if self.missing:
            raise NotVisibleError(NOT_FOUND)
        self._reader.thorough = self._thorough
        return self._reader.read(now, only, server)

    def ask_about(self, schedule: Schedule, short: str, now: float) -> Schedule:
        return self._reader.ask_about(schedule, short, now)

    def _use(self, found: Scheduler) -> bool:
        """Changes to this scheduler. Never goes back to none, so that a stopped one is noticed."""
        if changed := found not in (named("none"), self._reader.scheduler):
            self._reader = found.reader(found, self._commands)
        return changed


def read_saved(scheduler: Scheduler, files: SavedFiles, now: float, server: Server) -> Schedule:
    """Reads a scheduler's saved output, or says which files would have given it."""
    if name := files.first(scheduler.saved_as):
        return scheduler.read_saved(name, files, now, server)
    names = scheduler.saved_as or sorted({name for other in known() for name in other.saved_as})
    wanted = " or ".join(f"{name}.out" for name in names)
    raise NotVisibleError(f"no {wanted}" + " that shows a scheduler" * bool(files.first(names)))
