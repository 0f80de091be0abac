"""Every job's id and state, from qselect.

It prints nothing that a user wrote, and costs pbs_server far less than any form of qstat.
"""

import re
from collections.abc import Callable

from torquewatch.cluster.ids import ID_PATTERN
from torquewatch.system.errors import CutOffError

_NOT_AN_ID = re.compile(rf"^(?!(?:{ID_PATTERN})?$)", re.MULTILINE)
_RARE_STATES = "WET"  # qselect cannot select suspended jobs, so they are listed as Q

Select = Callable[..., list[str]]


def parse_ids(text: str) -> list[str]:
    if text and (not text.endswith("\n") or _NOT_AN_ID.search(text)):
        raise CutOffError("qselect printed a cut-off line, or one that is not a job id")
    return text.split()


def read_index(select: Select) -> dict[str, str]:
    """Reads every job's state.

    It starts from one list of all jobs, so that none is missed by changing state meanwhile.
    """
    states = dict.fromkeys(select(), "Q")
    for state in "HRC":
        states.update(dict.fromkeys(select("-s", state), state))
    rare = set(select("-s", _RARE_STATES))
    for state in _RARE_STATES:
        if rare:
            found = select("-s", state)
            states.update(dict.fromkeys(found, state))
            rare.difference_update(found)
    return states
