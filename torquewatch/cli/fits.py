import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torquewatch.cli import common

if TYPE_CHECKING:
    from torquewatch.cluster.fit import Fit

REJECTED = 255  # what qsub takes as a submit filter's refusal
_FILTER_TIMEOUT = 3
_DIRECTIVES_WITHIN = 2**20
_ANSWERS = {"yes": "yes", "not-now": "yes, but", "never": "no:", "unknown": "cannot tell:"}


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument(
    "qsub_options", nargs=-1, type=click.UNPROCESSED, metavar="QSUB-OPTIONS... [SCRIPT]"
)
@click.option("--config", type=click.Path(path_type=Path), help="The config file.")
@common.from_option
@common.format_option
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
    from torquewatch.system.text import printable

    if as_filter:
        _filter(qsub_options, config, saved)
        return
    if not qsub_options:
        raise click.UsageError("give qsub's options, such as -l nodes=2:ppn=8, or a script")
    fit = _judge(qsub_options, None, config, saved)
    if output == "json":
        answer = None if fit.verdict == "unknown" else fit.verdict != "never"
        fields = ("verdict", "limit", "reason", "largest", "largest_request", "down_nodes")
        common.print_json({"fits": answer} | {name: getattr(fit, name) for name in fields})
    else:
        click.echo(printable(_in_words(fit)))
    sys.exit(int(fit.verdict == "never"))


def _filter(words: Sequence[str], config: Path | None, saved: Path | None) -> None:
    from torquewatch.system.text import printable

    script = sys.stdin.buffer.read()
    sys.stdout.buffer.write(script)
    try:
        fit = _judge(words, script[:_DIRECTIVES_WITHIN], config, saved)
    except Exception:  # whatever goes wrong here must not keep a job out
        return
    if fit.verdict == "never":
        click.echo(
            printable(f"This job could never start here: {_in_words(fit).partition(' ')[2]}"),
            err=True,
        )
        sys.exit(REJECTED)


def _in_words(fit: "Fit") -> str:
    largest = f"; the largest that fits is {fit.largest}" if fit.largest else ""
    largest += f" (-l {fit.largest_request})" if fit.largest_request else ""
    return f"{_ANSWERS[fit.verdict]} {fit.reason}{largest}".strip()


def _judge(
    words: Sequence[str], piped: bytes | None, config: Path | None, saved: Path | None
) -> "Fit":
    import os

    from msgspec.structs import replace

    from torquewatch.diagnosis.submission import judge_readings
    from torquewatch.reading.saved import read_saved
    from torquewatch.settings.toml_file import Duration
    from torquewatch.site import Site
    from torquewatch.system.errors import ConfigError, ReadError
    from torquewatch.torque import qsub
    from torquewatch.watchdog import Watchdog

    options, scripts = qsub.parse_arguments(words)
    script = piped or b""
    if scripts and piped is None:
        try:
            with click.open_file(scripts[0], "rb") as file:
                script = file.read(_DIRECTIVES_WITHIN)
        except OSError as error:
            raise ConfigError(f"{scripts[0]}: {error.strerror}") from None
    # To qsub, a line that starts with a byte order mark is a command, and ends the directives.
    text = script.decode("utf-8-sig" if piped is None else "utf-8", errors="replace")
    if "\0#" in text[:200] or "#\0" in text[:200]:
        raise ConfigError("the script is not UTF-8 or ASCII text, which qsub needs")
    if piped is not None and os.environ.get("PBS_DPREFIX", "#PBS") != "#PBS":
        raise ConfigError("only some versions of qsub heed PBS_DPREFIX")
    directives = qsub.parse_directives(text, dict(options).get("-C", "#PBS"))
    if saved:
        snapshot = read_saved(saved, with_jobs=False)
    else:
        settings = common.open_site(config, for_any_user=True).config
        if piped is not None:
            settings = replace(settings, command_timeout=Duration(_FILTER_TIMEOUT))
        snapshot = Watchdog(Site(settings, {})).cluster.look(None, None, ("nodes", "queues"))
    if "nodes" in snapshot.unknown:
        raise ReadError(
            snapshot.unknown["jobs" if not saved and "jobs" in snapshot.failed else "nodes"]
        )
    version = snapshot.server.version
    typed = [options] if piped is None else qsub.possible_command_lines(words, version)
    readings = dict.fromkeys(qsub.readings(directives, typed, version))
    return judge_readings(snapshot, readings)
