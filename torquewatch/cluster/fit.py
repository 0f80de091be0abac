"""Whether a request could ever run on a set of nodes.

Every doubt is settled in the request's favour, so "never" is only said with certainty.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from torquewatch.cluster.demand import Demand, demand_of
from torquewatch.cluster.job import Resources
from torquewatch.cluster.node import Node
from torquewatch.cluster.request import Chunk, Request, parse_nodes, parse_request
from torquewatch.cluster.schedule import Policy
from torquewatch.cluster.units import size_text, sizes_in_words
from torquewatch.system.text import clip, counted, listed

Verdict = Literal["yes", "not-now", "never", "unknown"]


class Fit(Struct, frozen=True):
    verdict: Verdict
    limit: str = ""  # the resource that is short
    reason: str = ""
    largest: str = ""  # in words
    largest_request: str = ""  # as qsub -l takes it
    down_nodes: tuple[str, ...] = ()


YES = Fit("yes")
_BEST_FIRST = ("yes", "not-now", "unknown", "never")


def best(fits: Iterable[Fit]) -> Fit:
    return min(fits, key=lambda fit: _BEST_FIRST.index(fit.verdict))


class Binding(Struct, frozen=True):
    """What keeps a job to some of the nodes, apart from its own request."""

    hosts: tuple[str, ...] = ()  # it may use only these, if there are any
    specs: tuple[str, ...] = ()  # and only nodes that each of these `neednodes` values matches
    of_the_queue: bool = False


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


def _in_words(chunk: Chunk) -> str:
    gpus = f" and {counted(chunk.gpus, 'GPU')}" if chunk.gpus else ""
    return f"{counted(chunk.count, 'node')} of {counted(chunk.ppn, 'core')}{gpus}"


class _Pool:
    def __init__(self, nodes: Iterable[Node], free_only: bool = False) -> None:
        self.hosts = {node.name: _kind(node, free_only) for node in nodes}
        self.kinds = Counter(self.hosts.values())
        self.cores = sum(kind.cores for kind in self.hosts.values())


class Capacity:
    def __init__(self, nodes: Mapping[str, Node], policy: Policy) -> None:
        self._nodes = nodes
        self._policy = policy
        self._all = _Pool(nodes.values())
        self._usable = _Pool(
            node for node in nodes.values() if node.usable or (node.asleep and not node.drained)
        )
        self._features = frozenset().union(*(kind.features for kind in self._all.kinds))
        self._aliases = {name.lower().partition(".")[0]: name for name in nodes}
        self._aliases |= {name.lower(): name for name in nodes}
        self._verdicts: dict[Request, Fit] = {}
        self._parts: dict[Binding, Capacity] = {}

    @cached_property
    def _free(self) -> _Pool:
        return _Pool(self._nodes.values(), free_only=True)

    def host_named(self, name: str) -> str | None:
        """The node that a name in a request means, unless it is a feature's."""
        return None if name.lower() in self._features else self._node_named(name)

    def _node_named(self, name: str) -> str | None:
        name = name.lower()
        return self._aliases.get(name) or self._aliases.get(name.partition(".")[0])

    def within(self, binding: Binding) -> "Capacity":
        """The part of the cluster that a job with this binding may use."""
        if (part := self._parts.get(binding)) is None:
            names = set(self._nodes)
            if binding.hosts:
                names &= set(map(self._node_named, binding.hosts))
            for spec in binding.specs:
                names &= set().union(*map(self._matching, parse_nodes(spec) or (Chunk(),)))
            nodes = {name: node for name, node in self._nodes.items() if name in names}
            part = self._parts[binding] = Capacity(nodes, self._policy)
        return part

    def _matching(self, chunk: Chunk) -> set[str]:
        hosts = {host for name in chunk.names if (host := self.host_named(name))}
        needed = {name.lower() for name in chunk.names if not self.host_named(name)}
        kinds = self._all.hosts
        return {name for name in hosts or kinds if needed <= kinds[name].features}

    def fit(self, resources: Resources) -> Fit:
        if (verdict := self._verdicts.get(request := parse_request(resources))) is None:
            verdict = self._verdicts[request] = self._judge(request)
        return verdict

    def fits_free_cores(self, resources: Resources) -> bool:
        request = parse_request(resources)
        return self.fit(resources) is YES and not self._shortage(request, self._free)

    def _judge(self, request: Request) -> Fit:
        if request.not_understood:
            return Fit("unknown", reason=f"not understood: {clip(listed(request.not_understood))}")
        if not self._nodes:
            return Fit("unknown", reason="no nodes were listed")
        if shortage := self._shortage(request, self._all):
            doubt = self._doubt(request, shortage)
            return Fit("unknown", reason=f"{shortage.reason}, but {doubt}") if doubt else shortage
        if (shortage := self._virtual_memory_shortage(request)) is not None:
            return shortage
        if shortage := self._shortage(request, self._usable):
            named = {self.host_named(name) for name in request.names}
            away = [name for name in self._nodes if name not in self._usable.hosts]
            down = tuple(name for name in away if name in named) or tuple(away)
            if shortage.limit in ("mem", "pmem") and not self._is_known_to_fit(request):
                reason = f"only {listed(down)} could have that much memory, and it is not reported"
                return Fit("unknown", shortage.limit, reason, down_nodes=down)
            reason = f"not while {listed(down)} {'is' if len(down) == 1 else 'are'} down or drained"
            return Fit("not-now", shortage.limit, reason, down_nodes=down)
        placement = self._policy.placement
        if request.procs and (doubt := placement.doubts.get("procs", "")):
            return Fit("unknown", reason=doubt)
        if placement.procs == "unknown" and request.procs > self._all.cores:
            reason = "procs is more than the cluster has, but some schedulers ignore procs"
            return Fit("unknown", reason=reason)
        return YES

    def _is_known_to_fit(self, request: Request) -> bool:
        """On the nodes whose memory is known. A node that is down may not show it."""
        known = _Pool(node for node in self._nodes.values() if node.memory is not None)
        return not self._shortage(request, known)

    def _virtual_memory_shortage(self, request: Request) -> Fit | None:
        """Judges vmem as mem is judged, against each node's memory and swap together."""
        if not (self._policy.placement.heeds_vmem and (request.vmem or request.pvmem)):
            return None
        as_memory = replace(request, mem=request.vmem, pmem=request.pvmem)
        if (fit := self._shortage(as_memory, self._by_virtual_memory)) is None:
            return None
        if doubt := self._policy.placement.doubts.get(fit.limit):
            return Fit("unknown", reason=f"{fit.reason} of virtual memory, but {doubt}")
        name = fit.limit.replace("mem", "vmem")
        return replace(
            fit,
            limit=name,
            reason=f"for {name}, {fit.reason}",
            largest=fit.largest.replace(f" {fit.limit} ", f" {name} "),
            largest_request=fit.largest_request.replace(f",{fit.limit}=", f",{name}="),
        )

    @cached_property
    def _by_virtual_memory(self) -> _Pool:
        return _Pool(replace(node, memory=node.virtual_memory) for node in self._nodes.values())

    def has_nodes_for(self, spec: str) -> bool:
        """Whether any node matches this `neednodes` value."""
        return any(map(self._matching, parse_nodes(spec) or (Chunk(),)))

    def fits_idle_nodes(self, resources: Resources) -> bool:
        """Whether it fits nodes that have no job, where memory and sharing cannot be in its way."""
        request = parse_request(resources)
        return self.fit(resources) is YES and not self._shortage(request, self._idle)

    @cached_property
    def _idle(self) -> _Pool:
        return _Pool(node for node in self._nodes.values() if node.free_cores and not node.jobs)

    def doubt_about(self, topic: str) -> str:
        return self._policy.placement.doubts.get(topic, "")

    def _doubt(self, request: Request, shortage: Fit) -> str:
        """Says why this scheduler might run the job in spite of the shortage."""
        topics = [shortage.limit]
        leading = [chunk.names[0] for chunk in request.chunks if chunk.names and not chunk.counted]
        if not all(map(self.host_named, leading)):
            topics.append("unknown host")
        if leading and len(request.chunks) > 1:
            topics.append("host list")
        return next(filter(None, map(self._policy.placement.doubts.get, topics)), "")

    def _shortage(self, request: Request, pool: _Pool) -> Fit | None:
        demand = demand_of(request, self._policy.placement)
        for chunk in dict.fromkeys(demand.chunks):
            if shortage := self._chunk_shortage(chunk, demand, pool):
                return shortage
        if (asked := sum(chunk.count * chunk.ppn for chunk in demand.chunks)) > pool.cores:
            reason = f"it asks for {counted(asked, 'core')}; the cluster has {pool.cores:,}"
            return Fit("never", "cores", reason, counted(pool.cores, "core"))
        return None

    def _chunk_shortage(self, chunk: Chunk, demand: Demand, pool: _Pool) -> Fit | None:
        hosts = [host for name in chunk.names if (host := self.host_named(name))]
        features = [name for name in chunk.names if not self.host_named(name)]
        needed = {feature.lower() for feature in features}
        kinds = Counter(pool.hosts[h] for h in hosts if h in pool.hosts) if hosts else pool.kinds
        kinds = Counter({kind: n for kind, n in kinds.items() if needed <= kind.features})
        if not kinds:
            offered = listed(sorted(self._features), 12) or "none"
            reason = f"no node has the name or feature {'+'.join(chunk.names)}"
            return Fit("never", "feature", clip(f"{reason} (features here: {offered})"))
        fitting, memory = self._largest(chunk, kinds), ""
        node = "matching node" if chunk.names else "node"
        each = "on one node" if chunk.count == 1 else "on each node"
        if fitting.ppn < chunk.ppn:
            limit, asked = "ppn", f"{counted(chunk.ppn, 'core')} {each}"
            offered = f"the largest {node} has {fitting.ppn}"
        elif fitting.gpus < chunk.gpus:
            limit, asked = "gpus", f"{counted(chunk.gpus, 'GPU')} {each}"
            offered = f"no {node} with enough cores has more than {fitting.gpus}"
        elif fitting.count < chunk.count:
            limit, asked = "nodes", _in_words(chunk)
            offered = f"the {node}s have room for {fitting.count:,}"
        elif self._most(chunk, kinds, demand.memory) < chunk.count:
            most = self._most_memory(chunk, kinds, demand.memory)
            limit, need = demand.memory_name, demand.memory * chunk.ppn
            largest = max(kind.memory or need for kind in kinds)
            needed_text, largest_text = sizes_in_words(need, largest)
            asked, offered = f"{needed_text} {each}", f"the largest {node} has {largest_text}"
            if need <= largest:
                asked = f"{_in_words(chunk)} with {needed_text} {each}"
                room = self._most(chunk, kinds, demand.memory)
                offered = f"the {node}s have enough memory for {room:,}"
            memory = size_text(most * demand.memory_shared_by)
        else:
            return None
        spec = [hosts[0] if hosts else str(fitting.count), f"ppn={fitting.ppn}", *features]
        spec += [f"gpus={fitting.gpus}"] if fitting.gpus else []
        return Fit(
            verdict="never",
            limit=limit,
            reason=f"it asks for {asked}; {offered}",
            largest=_in_words(fitting) + (memory and f" with {limit} {memory}"),
            largest_request=f"nodes={':'.join(spec)}" + (memory and f",{limit}={memory}"),
        )

    def _most_memory(self, chunk: Chunk, kinds: Counter[_Kind], too_much: int) -> int:
        largest = min(too_much, max(kind.memory or too_much for kind in kinds), 2**60)

        def is_too_much(megabytes: int) -> bool:
            return self._most(chunk, kinds, megabytes << 20) < chunk.count

        return (bisect_left(range((largest >> 20) + 1), True, key=is_too_much) - 1) << 20

    def _largest(self, chunk: Chunk, kinds: Counter[_Kind]) -> Chunk:
        """The chunk, cut down to what these nodes have."""
        ppn = min(chunk.ppn, max(kind.cores for kind in kinds))
        gpus = min(chunk.gpus, max(kind.gpus for kind in kinds if kind.cores >= ppn))
        smaller = replace(chunk, ppn=ppn, gpus=gpus)
        return replace(smaller, count=min(chunk.count, self._most(smaller, kinds, 0)) if ppn else 0)

    def _most(self, chunk: Chunk, kinds: Counter[_Kind], memory: int) -> int:
        rooms = [(kind.room(chunk, memory), count) for kind, count in kinds.items()]
        if self._policy.placement.exact_nodes:
            return sum(count for room, count in rooms if room)
        return sum(room * count for room, count in rooms) // chunk.ppn
