"""Every action, found by its file. A file here defines `ACTION`, and any steps of its own."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from torquewatch.plan.action import Action, Step

_FOUND = [import_module(f"{__name__}.{file.name}").ACTION for file in iter_modules(__path__)]

ACTIONS: dict[str, Action[Any]] = {action.name: action for action in _FOUND}
FOR_RULES = {name: action for name, action in ACTIONS.items() if action.for_rules}


def step_named(action: str, name: str) -> Step[Any]:
    return next(step for step in ACTIONS[action].steps if step.name == name)
