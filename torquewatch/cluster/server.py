"""pbs_server and its queues."""

import re
from collections.abc import Mapping
from enum import IntEnum

from msgspec import Struct


class Rights(IntEnum):
    USER = 0
    OPERATOR = 1
    MANAGER = 2


class Limits(Struct, frozen=True):
    """resources_max, _min, _default and so on by resource name, and limits on counts of jobs."""

    most: Mapping[str, str] = {}
    least: Mapping[str, str] = {}
    default: Mapping[str, str] = {}
    available: Mapping[str, str] = {}
    assigned: Mapping[str, str] = {}  # of those, in use
    jobs: Mapping[str, int] = {}  # max_running, max_user_queuable and the like


class Queue(Struct, frozen=True):
    name: str
    routing: bool = False
    enabled: bool = True
    started: bool = True
    destinations: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # acl_hosts, to which some schedulers keep its jobs
    checks_hosts: bool = False  # acl_host_enable
    is_ghost: bool = False  # the server made it for jobs whose queue was lost; it takes no others
    state_counts: Mapping[str, int] = {}  # the server's own tally, which can drift
    limits: Limits = Limits()


class Server(Struct, frozen=True):
    name: str = ""
    version: str = ""
    total_jobs: int | None = None  # with array members, without their parents
    next_job_number: int = 0
    default_queue: str = ""
    node_check_rate: int = 600
    scheduling: bool = True  # it calls its scheduler
    mom_job_sync: bool = False
    max_slot_limit: int | None = None
    logs_jobs: bool = True  # log_events has the lines that say who did what to a job
    managers: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    limits: Limits = Limits()

    @property
    def ends_stray_processes(self) -> bool:
        """Whether TORQUE ends the processes that a removed job leaves on its other nodes.

        With mom_job_sync, 6.1 was seen to end them. 2.5 leaves them.
        """
        return self.mom_job_sync and self.version.startswith(("6.", "7."))

    @property
    def before_version_4(self) -> bool:
        return self.version.startswith(("2.", "3."))

    @property
    def qrls_can_hang(self) -> bool:
        """Whether qrls on a member of an array with a slot limit can hang this server.

        It happens once the array's count of running members is wrong.
        """
        return not () < self._release < (5, 1)

    @property
    def qalter_revives_members(self) -> bool:
        """Whether qalter on a whole array queues its completed members again, as on 2.5."""
        return self._release < (4, 2)

    @property
    def shows_slot_limits(self) -> bool:
        """Whether an array's request still shows its slot limit (%N). 2.5 drops it."""
        return self._release >= (6, 1)

    @property
    def frees_slots(self) -> bool:
        """Whether a purge or a plain requeue gives an array member's slot back. Not on 2.5."""
        return self._release >= (6, 1)

    @property
    def _release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]{1,4}", self.version)[:2]))

    def is_staff(self, user: str) -> bool:
        """Whether that account is an operator or a manager, from any host."""
        accounts = (entry.partition("@")[0] for entry in (*self.managers, *self.operators))
        return user == "root" or user in accounts
