"""The simulated scheduler's decisions: it starts jobs, defers them, and batch-holds them."""

from dataclasses import dataclass, field

from torquewatch.cluster.ids import is_parent, short_id
from torquewatch.cluster.request import Chunk, parse_nodes
from torquewatch.cluster.schedule import Message
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal
from torquewatch.simulator.server import SimServer


@dataclass
class Standing:
    """What the scheduler alone knows about a job."""

    batch: bool = False
    deferred_until: float | None = None
    defers: int = 0
    reason: str = ""
    requeued_at: int | None = None
    messages: list[Message] = field(default_factory=list)


class SimScheduler:
    def __init__(self, server: SimServer, kind: str) -> None:
        self.server = server
        self.kind = kind
        self.up = kind != "none"
        self.paused = False
        self._last_seen: set[str] | None = None
        self.defer_time = 60
        self.defer_count = 2
        self.settings: dict[str, str] = {"USEJOBREGEX": "FALSE"} if kind == "moab" else {}
        self.showq_room = 3860  # Maui: the jobs that fit the 256 kB of its reply
        self._standings: dict[tuple[str, int], Standing] = {}

    def jobs(self) -> list[SimJob]:
        queues = self.server.queues
        listed = (
            job for job in self.server.jobs.values() if job.state != "C" and not is_parent(job.id)
        )
        if self.paused and self._last_seen is not None:
            listed = (job for job in listed if job.id in self._last_seen)
        return [job for job in listed if queues[job.queue]["queue_type"].lower() == "execution"]

    def pause(self) -> None:
        """It then answers from what it knew."""
        self.paused, self._last_seen = True, set(self.server.jobs)

    def standing(self, job: SimJob) -> Standing:
        key = job.id, job.ctime
        return self._standings.get(key) or self._standings.setdefault(key, Standing())

    def iterate(self) -> None:
        server = self.server
        if not self.up or self.paused or not server.up or server.hung:
            return
        for job in self.jobs():
            standing = self.standing(job)
            if standing.deferred_until is not None and server.monotonic >= standing.deferred_until:
                standing.deferred_until, standing.requeued_at = None, server.now
            if job.state == "Q" and not standing.batch and standing.deferred_until is None:
                self._try_to_start(job, standing)

    def _try_to_start(self, job: SimJob, standing: Standing) -> None:
        name = short_id(job.id)
        if cores := self._place(job, "free"):
            try:
                self.server.run(job, cores, "root")
            except Refusal as refusal:
                said = f"rc: {refusal.status}, msg: '{refusal}'"
                which = f"{name} " if self.kind == "moab" else ""
                self._defer(standing, "RMFailure", f"cannot start job {which}- RM failure, {said}")
        elif not self._place(job, "all"):
            text = f"cannot create reservation for job '{name}' (intital reservation attempt)"
            self._defer(standing, "NoResources", text)
        elif self.kind == "moab" and (cores := self._place(job, "due")):
            standing.batch = True
            for node in cores:
                for other in filter(self._overruns, self.server.nodes[node].slots):
                    self._say(
                        standing,
                        f"{len(cores)} nodes unavailable to start reserved job after 1 seconds "
                        f"(job {short_id(other)} has exceeded wallclock limit on node {node} "
                        "- check job)",
                    )

    def _overruns(self, job_id: str) -> bool:
        job = self.server.jobs.get(job_id)
        return job is not None and self.server.monotonic - job.started > job.walltime

    def _place(self, job: SimJob, cores: str) -> dict[str, int]:
        """Cores by node, out of those that are `free`, `due` to be free, or `all`."""
        room = {}
        for node in reversed(self.server.nodes.values()):
            if not node.down and not node.offline and self._serves(node.name, job.queue):
                busy = (
                    slots
                    for i, slots in node.slots.items()
                    if cores == "free" or not self._overruns(i)
                )
                room[node.name] = node.cores - (0 if cores == "all" else sum(map(len, busy)))
        # Maui heeds the hosts in neednodes. So does Moab, as is reported of old versions.
        needed = parse_nodes(job.neednodes or "") or ()
        names_host = any(name in self.server.nodes for chunk in needed for name in chunk.names)
        chunks = needed if names_host else job.request.chunks
        placed: dict[str, int] = {}
        for chunk in chunks or (Chunk(),):
            for _ in range(chunk.count):
                name = next((n for n in chunk.names or room if room.get(n, 0) >= chunk.ppn), None)
                if name is None:
                    return {}
                room[name] -= chunk.ppn
                placed[name] = placed.get(name, 0) + chunk.ppn
        return placed

    def _serves(self, node: str, queue_name: str) -> bool:
        queue = self.server.queues[queue_name]
        feature = queue.get("resources_default.neednodes")
        if feature and feature not in self.server.nodes[node].properties.split(","):
            return False
        if "acl_hosts" not in queue or queue.get("acl_host_enable") == "True":
            return True
        return node in queue["acl_hosts"].split(",")

    def _defer(self, standing: Standing, reason: str, text: str) -> None:
        standing.deferred_until = self.server.monotonic + self.defer_time
        standing.defers, standing.reason = standing.defers + 1, reason
        standing.batch = standing.defers > self.defer_count
        self._say(standing, text)

    def _say(self, standing: Standing, text: str) -> None:
        count = 1 + sum(message.count for message in standing.messages if message.text == text)
        standing.messages = [message for message in standing.messages if message.text != text]
        standing.messages.append(
            Message(text, self.server.now, self.server.now + 86400, count, "hold")
        )
