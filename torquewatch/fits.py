"""The work of `fits`: reads qsub's options, the script and the cluster, and judges the request."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from torquewatch.cluster.fit import Fit
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.submission import judge_readings
from torquewatch.reading.saved import read_saved
from torquewatch.settings.config import Config
from torquewatch.settings.toml_file import Duration
from torquewatch.site import Site
from torquewatch.system.errors import ConfigError, ReadError
from torquewatch.torque import qsub
from torquewatch.watchdog import Watchdog

_FILTER_TIMEOUT = 3
_DIRECTIVES_WITHIN = 2**20


def judge_request(words: Sequence[str], piped: bytes | None, source: Config | Path) -> Fit:
    """Says whether the job that qsub would make of these `words` could ever start.

    `piped` is the script that qsub gave to a submit filter; without it, `words` may name a script.
    `source` is the config of the cluster to read, or a folder of saved output.
    """
    options, scripts = qsub.parse_arguments(words)
    script = _read_script(scripts[0]) if scripts and piped is None else piped or b""
    script = script[:_DIRECTIVES_WITHIN]
    # To qsub, a line that starts with a byte order mark is a command, and ends the directives.
    text = script.decode("utf-8-sig" if piped is None else "utf-8", errors="replace")
    if "\0#" in text[:200] or "#\0" in text[:200]:
        raise ConfigError("the script is not UTF-8 or ASCII text, which qsub needs")
    if piped is not None and os.environ.get("PBS_DPREFIX", "#PBS") != "#PBS":
        raise ConfigError("only some versions of qsub heed PBS_DPREFIX")
    directives = qsub.parse_directives(text, dict(options).get("-C", "#PBS"))
    snapshot = _read_cluster(source, in_a_hurry=piped is not None)
    version = snapshot.server.version
    typed = [options] if piped is None else qsub.possible_command_lines(words, version)
    readings = dict.fromkeys(qsub.readings(directives, typed, version))
    return judge_readings(snapshot, readings)


def _read_script(name: str) -> bytes:
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        return file.read(_DIRECTIVES_WITHIN)


def _read_cluster(source: Config | Path, in_a_hurry: bool) -> Snapshot:
    """Reads the nodes and queues. A submit filter is in a hurry, since qsub waits for it."""
    if isinstance(source, Path):
        snapshot, cause = read_saved(source, with_jobs=False), "nodes"
    else:
        if in_a_hurry:
            source = replace(source, command_timeout=Duration(_FILTER_TIMEOUT))
        snapshot = Watchdog(Site(source, {})).cluster.look(None, None, ("nodes", "queues"))
        cause = "jobs" if "jobs" in snapshot.failed else "nodes"
    if "nodes" in snapshot.unknown:
        raise ReadError(snapshot.unknown[cause])
    return snapshot
