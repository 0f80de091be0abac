"""Everything that a rule can test or quote. Importing a module registers its facts."""

from torquewatch.diagnosis.facts import (
    arrays,
    cluster,
    dependencies,
    holds,
    jobs,
    nodes,
    progress,
    queues,
    requests,
    scheduling,
    stage_in,
)
from torquewatch.diagnosis.facts.registry import FACTS, Fact, SubjectKind

__all__ = [
    "FACTS",
    "Fact",
    "SubjectKind",
    "arrays",
    "cluster",
    "dependencies",
    "holds",
    "jobs",
    "nodes",
    "progress",
    "queues",
    "requests",
    "scheduling",
    "stage_in",
]
