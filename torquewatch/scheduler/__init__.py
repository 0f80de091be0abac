"""The schedulers that torquewatch knows.

To add one, write a file in this folder that sets `SCHEDULER` to an instance of its own subclass
of `interface.Scheduler`. Nothing else needs to name it.
"""

import importlib
import pkgutil
from functools import cache

from torquewatch.scheduler.interface import Scheduler

__all__ = ["Scheduler", "kinds", "known", "named", "wrote_comment"]

_NONE = Scheduler()


@cache
def known() -> tuple[Scheduler, ...]:
    """Loads every scheduler in this folder, in the order in which to look for them."""
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    found = (getattr(importlib.import_module(name), "SCHEDULER", None) for name in names)
    return tuple(sorted(filter(None, found), key=lambda scheduler: scheduler.rank))


def kinds() -> tuple[str, ...]:
    """Lists the names that `named` takes, with "none" last."""
    return tuple(scheduler.kind for scheduler in (*known(), _NONE))


@cache
def named(kind: str) -> Scheduler:
    """Returns the scheduler with this name. "none" gives one that knows nothing."""
    return {scheduler.kind: scheduler for scheduler in (*known(), _NONE)}[kind]


def wrote_comment(text: str) -> bool:
    """Says whether a job's comment begins the way some scheduler's comments do."""
    return any(scheduler.wrote_comment(text) for scheduler in known())
