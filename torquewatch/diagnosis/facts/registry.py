"""The catalogue of facts. A fact whose value is None is unknown, and matches no condition.

A fact that touches a source which was not read blocks the rule that tests it.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.view import ClusterView

SubjectKind = Literal["job", "node", "cluster"]
Kind = Literal["flag", "number", "text", "list", "duration", "time"]
Compute = TypeVar("Compute", bound=Callable[..., Any])


@dataclass(frozen=True)
class Usually:
    """The value that most jobs have, so that a rule which rejects it need only test the others.

    `exceptions` gives at least every job in those states whose value is another and is known.
    """

    value: object
    exceptions: Callable[[ClusterView, Collection[str]], Iterable[Job]]


def unless(test: Callable[[Job], object], value: object) -> Usually:
    """For a fact whose value is another only if the job's own record passes this test."""
    return Usually(value, lambda view, states: view.snapshot.jobs.where(test).values())


@dataclass(frozen=True)
class Fact:
    name: str
    kind: Kind
    meaning: str
    compute: Callable[[ClusterView, Any], Any]
    usually: Usually | None = None
    values: tuple[str, ...] = ()  # all that it can be, where that is a closed set


FACTS: dict[SubjectKind, dict[str, Fact]] = {"job": {}, "node": {}, "cluster": {}}


def fact(
    subject: SubjectKind, kind: Kind, usually: Usually | None = None, values: str = ""
) -> Callable[[Compute], Compute]:
    """Registers a function under its own name, with its docstring as the manual's text."""

    def register(compute: Compute) -> Compute:
        name, meaning = compute.__name__, " ".join((compute.__doc__ or "").split())
        FACTS[subject][name] = Fact(name, kind, meaning, compute, usually, tuple(values.split()))
        return compute

    return register


def field(
    subject: SubjectKind, name: str, kind: Kind, meaning: str, of: str = "", **more: Any
) -> None:
    """Registers a fact that is simply a field of the job or node."""
    field_name = of or name

    def compute(view: ClusterView, record: object) -> object:
        return getattr(record, field_name)

    compute.__name__, compute.__doc__ = name, meaning
    fact(subject, kind, **more)(compute)
