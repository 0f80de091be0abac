"""The simulated qhold and qrls."""

import getopt

from torquewatch.cluster.ids import is_parent
from torquewatch.simulator import arrays
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal
from torquewatch.simulator.requests import check_hold_rights, requested_job
from torquewatch.simulator.server import SimServer


def qhold(server: SimServer, user: str, words: list[str]) -> str:
    """The hold of a whole array is set on its members, and leaves no line in the log."""
    job, letters = _request(server, user, "qhold", words)
    if not is_parent(job.id):
        server.log_request(job, f"Holds {letters} set", user)
    for held in server.members(job) if is_parent(job.id) else [job]:
        if not held.holds.issuperset(letters):
            held.holds |= set(letters)
            server.change(held)
    return ""


def qrls(server: SimServer, user: str, words: list[str]) -> str:
    """On 6.1, the release of a whole array stops at the first member without that hold."""
    job, letters = _request(server, user, "qrls", words)
    for held in server.members(job) if is_parent(job.id) else [job]:
        if not _release(server, user, held, letters):
            said = "The requested state or substate can't be set from the job's current state"
            raise Refusal(70, f"qrls: {said} (slot limit in effect). {job.id}")
    return ""


def _release(server: SimServer, user: str, job: SimJob, letters: str) -> bool:
    if job.state in "EC" and server.major >= 6:
        return True
    before = job.holds
    job.holds -= set(letters)
    arrays.check_slot_limit(server, job)
    if job.holds != before:
        server.change(job)
    elif server.major >= 6:
        server.log(
            f"Job;{job.id};Holds {letters} cannot be released as requested by {user}@head. Check "
            "array slot limits or other restrictions which prevent the hold from being released"
        )
        return False
    server.log_request(job, f"Holds {letters} released", user)
    return True


def _request(server: SimServer, user: str, command: str, words: list[str]) -> tuple[SimJob, str]:
    pairs, ids = getopt.getopt(words, "h:")
    job, letters = requested_job(server, user, command, ids[0]), dict(pairs).get("-h", "u")
    check_hold_rights(user, command, job, frozenset(letters))
    return job, letters
