import sys
from collections.abc import Sequence
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.cluster.fit import Fit
from torquewatch.fits import judge_request
from torquewatch.outputs import fit as outputs

REJECTED = 255  # what qsub takes as a submit filter's refusal


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument(
    "qsub_options", nargs=-1, type=click.UNPROCESSED, metavar="QSUB-OPTIONS... [SCRIPT]"
)
@click.option("--config", type=options.PATH, help="The config file.")
@options.from_option
@options.format_option
@click.option(
    "--filter", "as_filter", is_flag=True, help="Be a qsub submit filter: pass the script through."
)
def fits(
    qsub_options: tuple[str, ...],
    config: Path | None,
    saved: Path | None,
    output: str,
    as_filter: bool,
) -> None:
    """Say whether a request could ever run here.

    Exits 1 if it could not, and 0 if it could or if that cannot be told.

    \b
      torquewatch fits -l nodes=48:ppn=8,mem=64gb -q long
      torquewatch fits job.sh
    """
    if as_filter:
        _filter(qsub_options, config, saved)
        return
    if not qsub_options:
        raise click.UsageError("give qsub's options, such as -l nodes=2:ppn=8, or a script")
    fit = _judge(qsub_options, None, config, saved)
    if output == "json":
        common.print_json(outputs.as_json(fit))
    else:
        click.echo(outputs.as_text(fit))
    sys.exit(int(fit.verdict == "never"))


def _filter(words: Sequence[str], config: Path | None, saved: Path | None) -> None:
    """Passes the script from stdin to stdout, and rejects it only if it can never start."""
    script = sys.stdin.buffer.read()
    sys.stdout.buffer.write(script)
    try:
        fit = _judge(words, script, config, saved)
    except Exception:  # whatever goes wrong here must not keep a job out
        return
    # The scheduler's config can give nodes the feature that a queue needs.
    if fit.verdict == "never" and fit.limit != "neednodes":
        click.echo(outputs.as_rejection(fit), err=True)
        sys.exit(REJECTED)


def _judge(
    words: Sequence[str], piped: bytes | None, config: Path | None, saved: Path | None
) -> Fit:
    source = saved or common.open_site(config, for_any_user=True).config
    return judge_request(words, piped, source)
