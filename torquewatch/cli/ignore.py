from pathlib import Path

import click

from torquewatch.cli import controls, options


@click.command()
@click.argument("job", required=False, type=options.job_id, metavar="[JOB]")
@click.option("--user", help="Every job of this user.")
@click.option("--queue", help="Every job in this queue.")
@click.option("--node", help="This node, and every job on it.")
@options.config_option
@controls.why_option
@controls.for_option
@controls.until_option
@click.option("--end", is_flag=True, help="Stop ignoring it now.")
def ignore(
    job: str | None, user: str | None, queue: str | None, node: str | None, config: Path | None,
    why: str | None, length: str | None, until: str | None, end: bool,
) -> None:  # fmt: skip
    """Leave a job, user, queue or node alone for a time."""
    given: dict[controls.Kind, str | None] = {
        "job": job,
        "user": user,
        "queue": queue,
        "node": node,
    }
    named = [(kind, target.strip()) for kind, target in given.items() if target]
    if len(named) != 1:
        raise click.UsageError("name one job, or one of --user, --queue and --node")
    kind, target = named[0]
    if kind == "job":
        target = target.partition(".")[0]
    if end:
        key = f"{kind} {target}"
        controls.change(
            config,
            target,
            lambda state: controls.end_control(state, key, f"{key} is no longer ignored"),
        )
    else:
        controls.set_control(config, kind, target, why, controls.seconds_until_end(length, until))
