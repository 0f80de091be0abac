"""The administrator's daily summary."""

from collections import Counter
from collections.abc import Iterator

import click

from torquewatch.outputs import report
from torquewatch.settings.config import Config
from torquewatch.system.text import counted
from torquewatch.watchdog import Poll

DAY = 86400
_COUNTED = {
    "found": "found", "would-repair": "would have been repaired", "repaired": "repaired",
    "handed-over": "handed over", "tell": "left to a person",
}  # fmt: skip


def summary(config: Config, poll: Poll, counts: Counter[tuple[str, str]]) -> Iterator[str]:
    """`counts` has the last day's events, by kind and rule."""
    allow = config.allow
    yield f"Allowed: {', '.join(allow)}" if allow else "This is a dry run: nothing is allowed."
    yield from ("", "In the last 24 hours:")
    lines = [
        f"  {rule}: {n:,} {_COUNTED[kind]}"
        for (kind, rule), n in counts.items()
        if kind in _COUNTED
    ]
    yield from sorted(lines) or [f"  {counted(0, 'finding')}"]
    yield ""
    yield from click.unstyle("\n".join(report.as_text(poll.assessment))).split("\n")
