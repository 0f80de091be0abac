"""What a request comes to under one scheduler. Each reads the same words differently."""

from msgspec import Struct
from msgspec.structs import replace

from torquewatch.cluster.request import Chunk, Request
from torquewatch.cluster.schedule import Placement


class Demand(Struct, frozen=True):
    chunks: tuple[Chunk, ...]
    memory: int  # for each core, in whole megabytes as schedulers count it
    memory_name: str  # mem or pmem
    memory_shared_by: int  # cores


def demand_of(request: Request, placement: Placement) -> Demand:
    chunks, one_task = request.chunks or (Chunk(),), request.tasks <= 1
    cores, cores_a_task = max(request.tasks, request.ncpus, 1), 1
    if placement.ncpus_on_one_node and request.ncpus and one_task:
        chunks = (replace(chunks[0], ppn=request.ncpus),)
        cores_a_task = request.ncpus
    if placement.procs != "ignored":
        cores = max(cores, request.procs)
    if placement.procs == "heeded" and request.procs and one_task:
        chunks = (replace(chunks[0], count=request.procs),)
    if placement.heeds_feature:
        chunks = tuple(replace(chunk, names=chunk.names + request.features) for chunk in chunks)
    asked = [(request.pmem, "pmem", cores_a_task), (request.mem, "mem", cores)]
    per_core = [(size // shared, name, shared) for size, name, shared in asked if size]
    pick = max if placement.memory == "larger" else min
    memory, name, shared = pick(per_core, default=(0, "mem", 1))
    return Demand(chunks, 0 if placement.memory == "ignored" else memory >> 20 << 20, name, shared)
