"""What a job asks for, read from its resource list."""

import re
from functools import lru_cache

from msgspec import Struct

from torquewatch.cluster.job import Resources
from torquewatch.cluster.units import parse_int, parse_size

_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_MOST_CHUNKS = 20_000

# These can narrow where a job runs, but cannot make room for it.
_WITHOUT_BEARING = frozenset(
    {"walltime", "cput", "pcput", "nodect", "file", "nice", "qos", "naccesspolicy", "arch"}
    | {"opsys", "prologue", "epilogue", "procct"}
)
_UNDERSTOOD = _WITHOUT_BEARING | {
    "nodes",
    "procs",
    "ncpus",
    "mem",
    "pmem",
    "vmem",
    "pvmem",
    "feature",
}


class Chunk(Struct, frozen=True):
    """One part of `nodes=`, between plus signs."""

    count: int = 1
    ppn: int = 1
    gpus: int = 0
    names: tuple[str, ...] = ()  # a host or features: TORQUE spells them alike
    counted: bool = True  # it starts with a number, not with a name


class Request(Struct, frozen=True):
    chunks: tuple[Chunk, ...] = ()
    procs: int = 0
    ncpus: int = 0
    mem: int = 0
    pmem: int = 0
    vmem: int = 0
    pvmem: int = 0
    features: tuple[str, ...] = ()
    not_understood: tuple[str, ...] = ()

    @property
    def tasks(self) -> int:
        return sum(chunk.count * chunk.ppn for chunk in self.chunks)

    @property
    def cores(self) -> int:
        return max(self.tasks, self.procs, self.ncpus, 1)

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for chunk in self.chunks for name in chunk.names)


@lru_cache(maxsize=16384)
def parse_request(resources: Resources) -> Request:
    given = dict(resources)
    unclear = [name for name in given if name not in _UNDERSTOOD]

    def amount(name: str, value: int | None) -> int:
        if name in given and (value is None or value < 0):
            unclear.append(f"{name}={given[name]}")
        return max(value or 0, 0)

    chunks = parse_nodes(given["nodes"]) if "nodes" in given else ()
    if chunks is None:
        unclear.append(f"nodes={given['nodes']}")
    features = tuple(given["feature"].split(":")) if "feature" in given else ()
    if not all(map(_NAME.fullmatch, features)):
        unclear.append(f"feature={given['feature']}")
    return Request(
        chunks=chunks or (),
        procs=amount("procs", parse_int(given.get("procs"))),
        ncpus=amount("ncpus", parse_int(given.get("ncpus"))),
        mem=amount("mem", parse_size(given.get("mem"))),
        pmem=amount("pmem", parse_size(given.get("pmem"))),
        vmem=parse_size(given.get("vmem")) or 0,
        pvmem=parse_size(given.get("pvmem")) or 0,
        features=features,
        not_understood=tuple(unclear),
    )


def parse_nodes(spec: str) -> tuple[Chunk, ...] | None:
    parts = spec.split("+", _MOST_CHUNKS)
    chunks = tuple(chunk for part in parts if (chunk := _parse_chunk(part)))
    return chunks if len(chunks) == len(parts) else None


def _parse_chunk(part: str) -> Chunk | None:
    words = part.split(":")
    counted = words[0].isdecimal()
    count = parse_int(words.pop(0)) if counted else 1
    numbers, names = {"ppn": 1, "gpus": 0}, []
    for word in words:
        key, _, value = word.partition("=")
        if key in numbers and (number := parse_int(value)) is not None and number >= 0:
            numbers[key] = number
        elif numbers["gpus"] and word in _GPU_MODES:
            continue
        elif _NAME.fullmatch(word):
            names.append(word)
        else:
            return None
    if not count or not numbers["ppn"]:
        return None
    return Chunk(count, numbers["ppn"], numbers["gpus"], tuple(names), counted)


_GPU_MODES = frozenset(
    {"default", "shared", "exclusive", "exclusive_thread", "exclusive_process", "reseterr"}
)
