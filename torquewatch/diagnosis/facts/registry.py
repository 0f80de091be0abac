"""The catalogue of facts. A fact whose value is None is unknown, and matches no condition.

A fact that touches a source which was not read blocks the rule that tests it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from torquewatch.diagnosis.view import ClusterView

SubjectKind = Literal["job", "node", "cluster"]
Kind = Literal["flag", "number", "text", "list", "duration", "time"]
Compute = TypeVar("Compute", bound=Callable[..., Any])


@dataclass(frozen=True)
class Fact:
    name: str
    kind: Kind
    meaning: str
    compute: Callable[[ClusterView, Any], Any]
    attribute: str = ""  # read through pbs_python only if some rule uses this fact
    values: tuple[str, ...] = ()  # all that it can be, where that is a closed set


FACTS: dict[SubjectKind, dict[str, Fact]] = {"job": {}, "node": {}, "cluster": {}}


def fact(
    subject: SubjectKind, kind: Kind, attribute: str = "", values: str = ""
) -> Callable[[Compute], Compute]:
    """Registers a function under its own name, with its docstring as the manual's text."""

    def register(compute: Compute) -> Compute:
        name, meaning = compute.__name__, " ".join((compute.__doc__ or "").split())
        FACTS[subject][name] = Fact(name, kind, meaning, compute, attribute, tuple(values.split()))
        return compute

    return register


def field(
    subject: SubjectKind, name: str, kind: Kind, meaning: str, of: str = "", **more: str
) -> None:
    """Registers a fact that is simply a field of the job or node."""
    field_name = of or name

    def compute(view: ClusterView, record: object) -> object:
        return getattr(record, field_name)

    compute.__name__, compute.__doc__ = name, meaning
    fact(subject, kind, **more)(compute)
