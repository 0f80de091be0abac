"""Everything that a rule can test or quote. Importing a module registers its facts."""

from torquewatch.diagnosis.facts import (
    cluster,
    dependencies,
    holds,
    jobs,
    nodes,
    requests,
    stage_in,
)
from torquewatch.diagnosis.facts.registry import FACTS, Fact, SubjectKind

__all__ = [
    "FACTS",
    "Fact",
    "SubjectKind",
    "cluster",
    "dependencies",
    "holds",
    "jobs",
    "nodes",
    "requests",
    "stage_in",
]
