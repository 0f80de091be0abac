"""What a request comes to under one scheduler. Each reads the same words differently."""

from msgspec import Struct
from msgspec.structs import replace

from torquewatch.cluster.request import Chunk, Request
from torquewatch.cluster.schedule import SchedulerKind


class Demand(Struct, frozen=True):
    chunks: tuple[Chunk, ...]
    memory: int  # for each core, in whole megabytes as schedulers count it
    memory_name: str  # mem or pmem
    memory_shared_by: int  # cores


def demand_of(request: Request, scheduler: SchedulerKind) -> Demand:
    chunks, one_task = request.chunks or (Chunk(),), request.tasks <= 1
    cores, cores_a_task = max(request.tasks, request.ncpus, 1), 1
    if scheduler == "maui":  # ignores `procs` and `feature`
        if request.ncpus and one_task:
            chunks = (replace(chunks[0], ppn=request.ncpus),)
            cores_a_task = request.ncpus
    else:
        cores = max(cores, request.procs)
    if scheduler == "moab":
        if request.procs and one_task:
            chunks = (replace(chunks[0], count=request.procs),)
        chunks = tuple(replace(chunk, names=chunk.names + request.features) for chunk in chunks)
    asked = [(request.pmem, "pmem", cores_a_task), (request.mem, "mem", cores)]
    per_core = [(size // shared, name, shared) for size, name, shared in asked if size]
    # Given both, Maui was seen to take the larger. Of the others that is not known.
    pick = max if scheduler == "maui" else min
    memory, name, shared = pick(per_core, default=(0, "mem", 1))
    return Demand(chunks, memory >> 20 << 20, name, shared)
