"""Refuses config, rules and programs that other users could change.

Whoever can write a file that steers an armed daemon has its rights over every job.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torquewatch.settings.config import Config
from torquewatch.system.errors import ConfigError


def refuse_unsafe_files(config: Config, settings: Iterable[Path]) -> None:
    """Raises ConfigError if changes are allowed and another user could alter one of the files."""
    if not config.allow:
        return
    owners = {0, os.geteuid()}
    scripts = [*_scripts(config.confirm_off_command), *_scripts(config.notify_command)]
    programs = [*config.programs, *config.command_path, *scripts]
    # A settings file that is missing is checked when it is first loaded; a program is not.
    paths = [*filter(os.path.exists, settings), *map(Path, filter(os.path.isabs, programs))]
    checks = [(path, owners) for path in paths]
    if os.access(config.state_dir, os.F_OK):  # it is the daemon's, even when root runs `repair`
        daemon = {config.state_dir.stat().st_uid} if os.geteuid() == 0 else set()
        checks.append((config.state_dir, owners | daemon))
    for path, trusted in checks:
        if fault := _writable_by_others(path, trusted):
            raise ConfigError(
                f"{path} is not safe from other users: {fault}. The config allows changes to jobs, "
                "so fix that with chown or chmod first"
            )


def unsafe_confirm_off(config: Config) -> str:
    return unsafe_command(config.confirm_off_command)


def unsafe_command(command: Sequence[str]) -> str:
    """Says how another user could change one of the site's commands, or returns "".

    It is checked before each run, since nothing reloads when that file changes.
    """
    paths = map(Path, [command[0], *_scripts(command)])
    return next(filter(None, map(unsafe_program, paths)), "")


def unsafe_program(path: Path) -> str:
    """Says how another user could change this program or library, or is empty."""
    return _writable_by_others(path, {0, os.geteuid()})


def _scripts(command: Sequence[str]) -> list[str]:
    """Returns the files among a command's arguments, as in `/bin/sh /etc/torquewatch/off`."""
    return [*filter(os.path.isfile, filter(os.path.isabs, command[1:]))]


def _writable_by_others(path: Path, trusted_users: set[int]) -> str:
    """Says how someone else could change, replace or create this file, or is empty."""
    for part, shielded in _on_the_way(path.absolute()):
        status = part.lstat()
        if status.st_uid not in trusted_users:
            return f"{part} belongs to another user"
        # In a folder like /tmp, others can add files but not replace ours.
        if part.is_symlink() or (shielded and status.st_mode & stat.S_ISVTX):
            continue
        if status.st_mode & stat.S_IWOTH:
            return f"{part} can be written by anyone"
        if status.st_mode & stat.S_IWGRP:
            return f"{part} can be written by its group"
    return ""


def _on_the_way(path: Path, has_child: bool = False, links: int = 0) -> Iterator[tuple[Path, bool]]:
    """Yields each folder, link and file on the way to `path`, and whether the next part exists."""
    for part in [path, *path.parents]:
        if exists := os.path.lexists(part):
            yield part, has_child
        if exists and part.is_symlink() and links < 8:
            yield from _on_the_way(part.parent / part.readlink(), has_child, links + 1)
        has_child = exists
