"""The reasons that `explain` gives: why a job is held, why it waits, and how it ended."""

from typing import NamedTuple

STATES = {
    "Q": "queued", "R": "running", "H": "held", "W": "waiting", "E": "exiting",
    "C": "completed", "S": "suspended", "T": "in transit",
}  # fmt: skip
ASK = "Ask an administrator."


class Reason(NamedTuple):
    text: str
    owner_can: str = ""
    is_cause: bool = True  # it accounts for the job's state, and is not only a detail
