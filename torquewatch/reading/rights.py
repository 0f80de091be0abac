"""Which rights this process has on pbs_server."""

import getpass
import socket
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import islice

from torquewatch.cluster.job import Job
from torquewatch.cluster.server import Rights, Server

_SAMPLE = 50

TOO_FEW = "no operator's rights, so other users' jobs and all substates may be hidden"


def own_identity() -> str:
    return f"{getpass.getuser()}@{socket.gethostname()}"


def granted(server: Server, identity: str) -> Rights:
    """Looks up this user@host in the server's lists of managers and operators."""
    user, _, host = identity.partition("@")

    def names_us(entries: Iterable[str]) -> bool:
        pairs = (entry.partition("@")[::2] for entry in entries)
        return any(name == user and _same_host(pattern, host) for name, pattern in pairs)

    if names_us(server.managers) or (user == "root" and _same_host(server.name, host)):
        return Rights.MANAGER
    return Rights.OPERATOR if names_us(server.operators) else Rights.USER


def _same_host(pattern: str, host: str) -> bool:
    pattern, host = pattern.lower(), host.lower()
    return fnmatch(host, pattern) or pattern.partition(".")[0] == host.partition(".")[0]


def shown(jobs: Iterable[Job], assumed: Rights) -> Rights:
    """Works out our rights from what the records show. That counts for more than the lists."""
    sample = list(islice((job for job in jobs if job.ctime is not None), _SAMPLE))
    if not sample:
        return assumed
    if all(job.substate is None for job in sample):
        return Rights.USER
    if any(job.neednodes is not None for job in sample):
        return Rights.MANAGER
    return max(assumed, Rights.OPERATOR)
