"""Whether a request fits, as text and as JSON, for `fits`."""

from typing import Any

from torquewatch.cluster.fit import Fit
from torquewatch.system.text import printable

_ANSWERS = {"yes": "yes", "not-now": "yes, but", "never": "no:", "unknown": "cannot tell:"}


def as_json(fit: Fit) -> dict[str, Any]:
    answer = None if fit.verdict == "unknown" else fit.verdict != "never"
    fields = ("verdict", "limit", "reason", "largest", "largest_request", "down_nodes")
    return {"fits": answer} | {name: getattr(fit, name) for name in fields}


def as_text(fit: Fit) -> str:
    return f"{_ANSWERS[fit.verdict]} {_reason(fit)}".strip()


def as_rejection(fit: Fit) -> str:
    """Returns what qsub shows to a user whose job the submit filter rejects."""
    return f"This job could never start here: {_reason(fit)}"


def _reason(fit: Fit) -> str:
    largest = f"; the largest that fits is {fit.largest}" if fit.largest else ""
    largest += f" (-l {fit.largest_request})" if fit.largest_request else ""
    return printable(f"{fit.reason}{largest}")
