"""Reading --since."""

from datetime import datetime, time, timedelta

import click

from torquewatch.settings.toml_file import parse_duration
from torquewatch.system.clock import Clock
from torquewatch.system.text import clip

HELP = "A time ago, such as 30d or '2 hours', or a date, such as 2027-01-04 or '2027-01-04 09:00'."
_DAYS_BACK = {"today": 0, "yesterday": 1}


def moment(text: str) -> float:
    """Returns a time in the past, by the wall clock. A date without a zone is local."""
    now, words = Clock().wall(), text.strip().lower()
    if words in _DAYS_BACK:
        day = datetime.fromtimestamp(now).date() - timedelta(days=_DAYS_BACK[words])
        return datetime.combine(day, time()).timestamp()
    try:
        return now - parse_duration(words.removesuffix("ago"))
    except ValueError:
        pass
    try:
        then = datetime.fromisoformat(words.upper()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{clip(text, 40)!r} is no duration like 30d or '2 hours', and no date like 2027-01-04"
        ) from None
    if then > now:
        raise click.BadParameter(f"{text!r} is in the future")
    return max(then, 0)
