"""The part of a report, a repair or the history that a person asked for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from torquewatch.cluster.node import is_same_node
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import unknown_name


@dataclass(frozen=True)
class Selection:
    """Each kind that is given must match, by any one of its names. Letter case does not count."""

    rules: Collection[str] = ()
    users: Collection[str] = ()
    queues: Collection[str] = ()
    nodes: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.rules or self.users or self.queues or self.nodes)

    def __str__(self) -> str:
        kinds = {"rule": self.rules, "user": self.users, "queue": self.queues, "node": self.nodes}
        return ", ".join(f"{kind} {' or '.join(names)}" for kind, names in kinds.items() if names)

    def refuse_unknown_rules(self, known: Collection[str]) -> None:
        for name in self.rules:
            if name.lower() not in known:
                raise ConfigError(unknown_name("rule", name, known))

    def covers(self, rule: str, user: str, queue: str, nodes: Iterable[str]) -> bool:
        """`nodes` are those that a job runs on, or the node that a finding is about."""
        named = (self.rules, rule), (self.users, user), (self.queues, queue)
        if any(wanted and name.lower() not in map(str.lower, wanted) for wanted, name in named):
            return False
        return not self.nodes or any(is_same_node(w, node) for node in nodes for w in self.nodes)
