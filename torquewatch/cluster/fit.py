"""Whether a request could ever run on a set of nodes.

Every doubt is settled in the request's favour, so "never" is only said with certainty.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from torquewatch.cluster.job import Resources
from torquewatch.cluster.node import Node
from torquewatch.cluster.request import Chunk, Request, parse_request
from torquewatch.cluster.schedule import Policy
from torquewatch.cluster.units import size_text
from torquewatch.text import clip, counted, listed

Verdict = Literal["yes", "not-now", "never", "unknown"]


class Fit(Struct, frozen=True):
    verdict: Verdict
    limit: str = ""  # the resource that is short
    reason: str = ""
    largest: str = ""  # in words
    largest_request: str = ""  # as qsub -l takes it
    down_nodes: tuple[str, ...] = ()


YES = Fit("yes")


class _Kind(Struct, frozen=True):
    """Nodes that are alike, so that 5,000 of them cost what one does."""

    cores: int
    gpus: int
    memory: int | None
    features: frozenset[str]

    def room(self, chunk: Chunk, memory_per_core: int) -> int:
        """How many of the chunk's tasks such a node takes. Schedulers pack tasks, ppn or more."""
        tasks = self.cores
        if memory_per_core and self.memory is not None:
            tasks = min(tasks, self.memory // memory_per_core)
        return tasks if tasks >= chunk.ppn and self.gpus >= chunk.gpus else 0


def _kind(node: Node, free_only: bool = False) -> _Kind:
    features = frozenset(feature.lower() for feature in node.features)
    return _Kind(node.free_cores if free_only else node.cores, node.gpus, node.memory, features)


class _Pool:
    def __init__(self, nodes: Iterable[Node], free_only: bool = False) -> None:
        self.hosts = {node.name: _kind(node, free_only) for node in nodes}
        self.kinds = Counter(self.hosts.values())


class Capacity:
    def __init__(self, nodes: Mapping[str, Node], policy: Policy) -> None:
        self._nodes = nodes
        self._policy = policy
        self._all = _Pool(nodes.values())
        self._usable = _Pool(node for node in nodes.values() if node.usable or node.asleep)
        self._free = _Pool(nodes.values(), free_only=True)
        self._features = frozenset().union(*(kind.features for kind in self._all.kinds))
        self._aliases = {name.lower().partition(".")[0]: name for name in nodes}
        self._aliases |= {name.lower(): name for name in nodes}
        self._verdicts: dict[Resources, Fit] = {}

    def host_named(self, name: str) -> str | None:
        name = name.lower()
        if name in self._features:
            return None
        return self._aliases.get(name) or self._aliases.get(name.partition(".")[0])

    def fit(self, resources: Resources) -> Fit:
        if (verdict := self._verdicts.get(resources)) is None:
            verdict = self._verdicts[resources] = self._judge(parse_request(resources))
        return verdict

    def fits_free_cores(self, resources: Resources) -> bool:
        request = parse_request(resources)
        return self.fit(resources) is YES and not self._shortage(request, self._free)

    def _judge(self, request: Request) -> Fit:
        if request.not_understood:
            return Fit("unknown", reason=f"not understood: {clip(listed(request.not_understood))}")
        if not self._nodes:
            return Fit("unknown", reason="no nodes were listed")
        leading = (chunk.names[0] for chunk in request.chunks if chunk.names and not chunk.counted)
        if self._policy.kind == "maui" and (
            strangers := [n for n in leading if not self.host_named(n)]
        ):
            return Fit(
                "unknown", reason=f"no node is named {clip(strangers[0])}, which Maui ignores"
            )
        if shortage := self._shortage(request, self._all):
            if shortage.limit == "feature" and self._policy.kind == "moab":
                return Fit("unknown", reason=f"{shortage.reason}, but moab.cfg can add features")
            return shortage
        if shortage := self._shortage(request, self._usable):
            named = {self.host_named(name) for name in request.names}
            away = [name for name in self._nodes if name not in self._usable.hosts]
            down = tuple(name for name in away if name in named) or tuple(away)
            reason = f"not while {listed(down)} {'is' if len(down) == 1 else 'are'} down or drained"
            return Fit("not-now", shortage.limit, reason, down_nodes=down)
        if self._policy.kind == "none" and request.procs > sum(
            n.cores for n in self._nodes.values()
        ):
            return Fit(
                "unknown", reason="procs exceeds the cluster; Moab heeds that, Maui does not"
            )
        return YES

    def _shortage(self, request: Request, pool: _Pool) -> Fit | None:
        chunks = request.chunks or (Chunk(),)
        heeds_procs = self._policy.kind == "moab" and request.procs
        if heeds_procs and request.tasks <= 1:
            chunks = (Chunk(request.procs),)
        elif self._policy.kind == "maui" and request.ncpus and request.tasks <= 1:
            chunks = (replace(chunks[0], ppn=request.ncpus),)
        # With `procs` or `ncpus` the memory may be shared by more tasks than `nodes` has.
        tasks = max(
            request.tasks, request.ncpus, 1 if self._policy.kind == "maui" else request.procs
        )
        per_core = request.mem // max(tasks, 1)
        memory, name = (request.pmem, "pmem") if request.pmem else (per_core, "mem")
        if request.pmem and request.mem:
            memory, name = min((request.pmem, "pmem"), (per_core, "mem"))
        memory = memory >> 20 << 20  # schedulers count whole megabytes
        # Maui ignores `feature`.
        extra = request.features if self._policy.kind == "moab" else ()
        for chunk in dict.fromkeys(chunks):
            wanted = replace(chunk, names=chunk.names + extra)
            if shortage := self._chunk_shortage(wanted, memory, name, tasks, pool):
                return shortage
        cores = sum(kind.cores * count for kind, count in pool.kinds.items())
        if (asked := sum(chunk.count * chunk.ppn for chunk in chunks)) > cores:
            reason = f"it asks for {asked:,} cores, and the cluster has {cores:,}"
            return Fit("never", "cores", reason, counted(cores, "core"))
        return None

    def _chunk_shortage(
        self, chunk: Chunk, memory: int, memory_name: str, tasks: int, pool: _Pool
    ) -> Fit | None:
        hosts = [host for name in chunk.names if (host := self.host_named(name))]
        features = [name for name in chunk.names if not self.host_named(name)]
        needed = {feature.lower() for feature in features}
        kinds = Counter(pool.hosts[h] for h in hosts if h in pool.hosts) if hosts else pool.kinds
        kinds = Counter({kind: n for kind, n in kinds.items() if needed <= kind.features})
        which = "node" + (f" with {'+'.join(features)}" if features else "")
        which = f"node named {hosts[0]}" if hosts else which
        where = "" if which == "node" else f" on any {which}"
        if not kinds:
            offered = listed(sorted(self._features), 12) or "none"
            reason = f"no node is named or has the feature {'+'.join(chunk.names)}"
            return Fit("never", "feature", clip(f"{reason} (features here: {offered})"))

        def shortage(limit: str, reason: str, fitting: Chunk, more: str = "") -> Fit:
            words = f"{counted(fitting.count, 'node')} of {counted(fitting.ppn, 'core')}"
            words += f" and {counted(fitting.gpus, 'GPU')}" if fitting.gpus else ""
            spec = ":".join(
                [hosts[0] if hosts else str(fitting.count), f"ppn={fitting.ppn}", *features]
            )
            spec += f":gpus={fitting.gpus}" if fitting.gpus else ""
            if more:
                return Fit(
                    "never",
                    limit,
                    reason,
                    f"{words} with {memory_name} {more}",
                    f"nodes={spec},{memory_name}={more}",
                )
            return Fit("never", limit, reason, words, f"nodes={spec}")

        fitting = self._largest(chunk, kinds)
        if fitting.ppn < chunk.ppn:
            reason = (
                f"it asks for {chunk.ppn} cores a node, and no {which} has more than {fitting.ppn}"
            )
            return shortage("ppn", reason, fitting)
        if fitting.gpus < chunk.gpus:
            if (
                self._policy.kind == "maui"
            ):  # counts GPUs as a resource set in maui.cfg, or not at all
                return None
            reason = f"it asks for {counted(chunk.gpus, 'GPU')} a node, "
            reason += f"and no {which} has more than {fitting.gpus}"
            return shortage("gpus", reason, fitting)
        if fitting.count < chunk.count:
            reason = (
                f"it asks for {counted(chunk.count, 'node')} of {counted(chunk.ppn, 'core')}, "
                f"and there is room for {fitting.count:,}{where}"
            )
            return shortage("nodes", reason, fitting)
        if self._most(chunk, kinds, memory) >= chunk.count:
            return None
        low, high = 0, memory >> 20
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high)
                if self._most(chunk, kinds, middle << 20) >= chunk.count
                else (low, middle)
            )
        most = size_text((low << 20) * (tasks if memory_name == "mem" else 1))
        reason = (
            f"it asks for {size_text(memory)} of memory a core, and the nodes can give "
            f"{counted(chunk.count * chunk.ppn, 'core')} at most {size_text(low << 20)} each"
        )
        return shortage(memory_name, reason, chunk, most)

    def _largest(self, chunk: Chunk, kinds: Counter[_Kind]) -> Chunk:
        """The chunk, cut down to what these nodes have."""
        ppn = min(chunk.ppn, max(kind.cores for kind in kinds))
        gpus = min(chunk.gpus, max(kind.gpus for kind in kinds if kind.cores >= ppn))
        smaller = replace(chunk, ppn=ppn, gpus=gpus)
        return replace(smaller, count=min(chunk.count, self._most(smaller, kinds, 0)) if ppn else 0)

    def _most(self, chunk: Chunk, kinds: Counter[_Kind], memory: int) -> int:
        rooms = [(kind.room(chunk, memory), count) for kind, count in kinds.items()]
        if self._policy.exact_nodes:
            return sum(count for room, count in rooms if room)
        return sum(room * count for room, count in rooms) // chunk.ppn
