from pathlib import Path

import click

from torquewatch.cli import controls, options
from torquewatch.cluster.ids import short_id


@click.command()
@click.argument("jobs", nargs=-1, type=options.job_id, metavar="[JOB]...")
@click.option("--user", "users", multiple=True, metavar="NAME", help="Every job of this user.")
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="Every job in this queue.")
@click.option(
    "--node", "nodes", multiple=True, metavar="NAME", help="This node, and every job on it."
)
@options.config_option
@controls.why_option
@controls.for_option
@controls.until_option
@click.option("--end", is_flag=True, help="Stop ignoring it now.")
def ignore(
    jobs: tuple[str, ...], users: tuple[str, ...], queues: tuple[str, ...], nodes: tuple[str, ...],
    config: Path | None, why: str | None, length: str | None, until: str | None, end: bool,
) -> None:  # fmt: skip
    """Leave jobs, a user, a queue or a node alone for a time."""
    given: dict[controls.Kind, list[str]] = {
        "job": [short_id(job) for job in jobs],
        "user": options.names(users, "--user"),
        "queue": options.names(queues, "--queue"),
        "node": options.names(nodes, "--node"),
    }
    named = [(kind, list(dict.fromkeys(targets))) for kind, targets in given.items() if targets]
    if len(named) != 1:
        raise click.UsageError("name one or more jobs, or use one of --user, --queue and --node")
    kind, targets = named[0]
    if end:
        controls.end_ignores(config, kind, targets)
    else:
        controls.set_controls(config, kind, targets, why, controls.seconds_until_end(length, until))
