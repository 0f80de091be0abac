"""The options and argument types that several commands share."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from torquewatch.cluster.ids import is_job_id

_SCHEDULERS_ID = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,60}\.[0-9]{1,20}(?:\[[0-9]{1,10}\])?")

# A path that cannot be read is reported when it is opened, in one line and not as wrong usage.
PATH = click.Path(path_type=Path, readable=False)

config_option = click.option(
    "--config",
    "-c",
    type=PATH,
    help="The config file, with rules.d beside it.  [default: /etc/torquewatch/torquewatch.toml]",
)
from_option = click.option(
    "--from",
    "saved",
    type=PATH,
    metavar="PATH",
    help="Read saved output instead of the cluster: a folder, or one command's output in a file.",
)
format_option = click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="Text for people, or JSON.",
)


def selection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --rule, --user, --queue and --node, which the command gets as one `selection`."""

    @click.option("--rule", "rules", multiple=True, metavar="NAME", help="Only this rule.")
    @click.option("--user", "users", multiple=True, metavar="NAME", help="Only this user's jobs.")
    @click.option("--queue", "queues", multiple=True, metavar="NAME", help="Only this queue.")
    @click.option(
        "--node", "nodes", multiple=True, metavar="NAME", help="Only this node and the jobs on it."
    )
    @functools.wraps(command)
    def selecting(**given: Any) -> None:
        from torquewatch.cluster.selection import Selection  # not above, to keep --help quick

        kinds = ("rule", "user", "queue", "node")
        selection = Selection(*(names(given.pop(f"{kind}s"), f"--{kind}") for kind in kinds))
        command(selection=selection, **given)

    return selecting


def names(given: Iterable[str], option: str) -> list[str]:
    """The names of a repeated option. An empty one, as from an unset variable, is refused."""
    found = [name.strip() for text in given for name in text.split(",")]
    if not all(name and name.isprintable() for name in found):
        raise click.BadParameter("give a name, or several with commas between", param_hint=option)
    return found


def config_path(given: Path | None) -> Path | None:
    """Returns the config named after the command, before it, or in TORQUEWATCH_CONFIG."""
    from_environment = os.environ.get("TORQUEWATCH_CONFIG")
    before: Path | None = click.get_current_context().find_root().obj
    return given or before or (Path(from_environment) if from_environment else None)


def any_job_id(text: str) -> str:
    """Also takes an id of the scheduler's own, such as Moab.94."""
    return wanted if _SCHEDULERS_ID.fullmatch(wanted := text.strip()) else job_id(text)


def job_id(text: str) -> str:
    """Returns a job id from the command line, and refuses any other text."""
    if not is_job_id(wanted := text.strip()):
        raise click.BadParameter(
            f"{text!r} is not a job id; write it like 123, 123.server, '123[4]' or '123[]'"
        )
    return wanted
