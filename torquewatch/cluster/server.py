"""pbs_server and its queues."""

from collections.abc import Mapping
from enum import IntEnum

from msgspec import Struct


class Rights(IntEnum):
    USER = 0
    OPERATOR = 1
    MANAGER = 2


class Limits(Struct, frozen=True):
    """resources_max, _min, _default and _available, by resource name."""

    most: Mapping[str, str] = {}
    least: Mapping[str, str] = {}
    default: Mapping[str, str] = {}
    available: Mapping[str, str] = {}


class Queue(Struct, frozen=True):
    name: str
    routing: bool = False
    enabled: bool = True
    started: bool = True
    destinations: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # acl_hosts, to which Maui and Moab keep its jobs
    checks_hosts: bool = False  # acl_host_enable
    state_counts: Mapping[str, int] = {}  # the server's own tally, which can drift
    limits: Limits = Limits()


class Server(Struct, frozen=True):
    name: str = ""
    version: str = ""
    total_jobs: int | None = None  # with array members, without their parents
    next_job_number: int = 0
    default_queue: str = ""
    node_check_rate: int = 600
    mom_job_sync: bool = False
    managers: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    limits: Limits = Limits()

    @property
    def ends_stray_processes(self) -> bool:
        """On 2.5, mom_job_sync leaves those on a job's other nodes. 6.1 was seen to end them."""
        return self.mom_job_sync and self.version.startswith(("6.", "7."))

    @property
    def before_version_4(self) -> bool:
        return self.version.startswith(("2.", "3."))
