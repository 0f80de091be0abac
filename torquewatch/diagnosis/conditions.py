"""The `[when]` table of a rule, checked against the facts' types and turned into tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from torquewatch.diagnosis.facts import Fact
from torquewatch.diagnosis.view import ClusterView
from torquewatch.settings.toml_file import parse_duration, tidy_keys
from torquewatch.system.text import unknown_name

Test = Callable[[Any], bool]

_OPERATORS = {
    "flag": ("is",),
    "number": ("is", "not", "at_least", "at_most"),
    "duration": ("at_least", "at_most"),
    "text": ("is", "not", "contains", "empty"),
    "list": ("contains", "empty"),
    "time": ("older_than", "newer_than"),
}


@dataclass(frozen=True)
class Condition:
    fact: Fact
    operator: str
    operands: tuple[Any, ...]
    test: Test

    @cached_property
    def value_of(self) -> Callable[[ClusterView, Any], Any]:
        """What `test` takes: the fact's value, or of a time its age."""
        compute = self.fact.compute
        return (lambda view, s: view.age(compute(view, s))) if self.fact.kind == "time" else compute


def parse_conditions(fact: Fact, written: object) -> list[Condition]:
    """Raises ValueError. A plain value means `is`, and a list means any of its items."""
    table = tidy_keys(written, fact.name) if isinstance(written, Mapping) else {"is": written}
    operators = _OPERATORS[fact.kind]
    if not table:
        raise ValueError(f"{fact.name} has no test")
    conditions = []
    for operator, operand in table.items():
        if operator not in operators:
            wrong = unknown_name("test", operator, operators)
            raise ValueError(f"{fact.name} is a {fact.kind}: {wrong}")
        takes_several = operator in ("is", "not", "contains")
        items = operand if isinstance(operand, list) and takes_several else [operand]
        operands = tuple(_operand(fact, operator, item) for item in items)
        conditions.append(Condition(fact, operator, operands, _test(fact, operator, operands)))
    return conditions


def _operand(fact: Fact, operator: str, value: object) -> Any:
    if fact.kind in ("duration", "time"):
        return parse_duration(value)
    wanted: type = {"flag": bool, "number": int}.get(fact.kind, str)
    wanted = bool if operator == "empty" else wanted
    try:
        value = msgspec.convert(value, wanted, strict=False)
    except msgspec.ValidationError:
        example = {bool: "true or false", int: "a whole number", str: "text in quotes"}[wanted]
        raise ValueError(f"{fact.name} takes {example}, not {value!r:.40}") from None
    if not isinstance(value, str):
        return value
    if fact.values and value.lower() not in map(str.lower, fact.values):
        raise ValueError(f"{fact.name}: {unknown_name('value', value, fact.values)}")
    return value.lower()


def _test(fact: Fact, operator: str, operands: tuple[Any, ...]) -> Test:
    """Text is compared without regard to letter case."""
    choices = frozenset(operands)
    match operator, fact.kind:
        case "empty", _:
            return (lambda value: not value) if operands[0] else bool
        case "at_least" | "older_than", _:
            return lambda value: value >= operands[0]
        case "at_most" | "newer_than", _:
            return lambda value: value <= operands[0]
        case "contains", "text":
            return lambda value: any(part in value.lower() for part in operands)
        case "contains", _:
            return lambda value: any(item.lower() in choices for item in value)
        case _, "text":
            return lambda value: (value.lower() in choices) == (operator == "is")
        case _:
            return lambda value: (value in choices) == (operator == "is")
