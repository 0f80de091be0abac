"""Choosing how jobs are read."""

import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from torquewatch.settings.config import Config
from torquewatch.settings.permissions import unsafe_program
from torquewatch.system.errors import ConfigError
from torquewatch.system.process import Commands
from torquewatch.torque.commands import CommandReader
from torquewatch.torque.library import LibraryReader
from torquewatch.torque.reader import Reader

_ASKED_IN_TURN = ("qstat", "qselect", "pbsnodes")  # a site may have wrapped one in a script
_NEEDED = re.compile(r"^\s+(\S+) => (/.*) \(0x", re.MULTILINE)
_IN_EVERY_PROCESS = ("libc.so", "libm.so", "libpthread.so", "libdl.so", "librt.so")


class Choice(NamedTuple):
    reader: Reader
    why: str


def choose_reader(config: Config, commands: Commands) -> Choice:
    """Raises ConfigError if the config names a reader that cannot be used."""
    if config.reader == "commands":
        return Choice(CommandReader(commands), "the config says so")
    if config.reader == "pbs_python":
        # Other projects also have a module named pbs, but no `_pbs`.
        if not all(map(importlib.util.find_spec, ("pbs", "_pbs"))):
            raise ConfigError("reader is 'pbs_python', but this Python cannot import pbs and _pbs")
        return Choice(LibraryReader(commands), "the config says so")
    command, libraries = _libraries(commands)
    faults = (unsafe_program(Path(path)) for path in libraries if config.allow)
    if not libraries:
        why = f"none of {', '.join(_ASKED_IN_TURN)} loads a libtorque"
    elif fault := next(filter(None, faults), ""):
        why = f"libtorque is not safe from other users: {fault}"
    else:
        return Choice(LibraryReader(commands, libraries), f"{command} uses {libraries[-1]}")
    if config.reader == "libtorque":
        raise ConfigError(f"reader is 'libtorque', but {why}")
    return Choice(CommandReader(commands), why)


def _libraries(commands: Commands) -> tuple[str, list[str]]:
    """A command that loads libtorque, and its libraries, each before those that need it."""
    for command in _ASKED_IN_TURN:
        # With this variable, the system's loader lists them in place of running the command.
        result = commands.run("env", "LD_TRACE_LOADED_OBJECTS=1", command, "--version")
        needed = _NEEDED.findall(result.stdout.decode(errors="surrogateescape"))
        needed.sort(key=lambda pair: not pair[0].startswith("libtorque."))
        if needed and needed[0][0].startswith("libtorque."):
            return command, [p for n, p in reversed(needed) if not n.startswith(_IN_EVERY_PROCESS)]
    return "", []
