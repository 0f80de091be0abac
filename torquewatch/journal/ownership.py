"""Creating `state_dir` and its files so that a command run by root locks no daemon out."""

import os
import pwd
from pathlib import Path

from torquewatch.system.errors import JournalError

ACCOUNT = "torquewatch"  # as in the shipped unit


def daemons_account() -> tuple[int, int] | None:
    """Its user and group, if the site has made it."""
    try:
        entry = pwd.getpwnam(ACCOUNT)
    except KeyError:
        return None
    return entry.pw_uid, entry.pw_gid


def open_private(path: Path) -> int:
    """Opens a file of `state_dir`. What root creates there goes to the folder's owner."""
    if not path.parent.is_dir():
        _make_folder(path.parent)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o640)
    try:
        status = os.fstat(descriptor)
        if os.geteuid() == 0 and status.st_size == 0 and status.st_nlink == 1:
            folder = path.parent.stat()
            os.fchown(descriptor, folder.st_uid, folder.st_gid)
            os.fchmod(descriptor, 0o640)  # whatever root's umask is
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _make_folder(folder: Path) -> None:
    if os.geteuid() != 0:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        return
    missing = [part for part in (folder, *folder.parents) if not part.exists()]
    account = daemons_account()
    above = missing[-1].parent if missing else folder.parent
    if (owner := above.stat().st_uid) not in (0, account and account[0]):
        raise JournalError(
            f"{folder} does not exist, and {above} belongs to {_name(owner)}. Create the folder "
            f"for the daemon's user: install -d -m 750 -o USER {folder}"
        )
    for part in reversed(missing):
        part.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.fchmod(descriptor, 0o750 if part == folder else 0o755)
            if account and part == folder:
                os.fchown(descriptor, *account)
        finally:
            os.close(descriptor)


def ownership_advice(path: Path) -> str:
    """The end of an error message, if this user cannot use the file until root has acted."""
    nearest = next(filter(os.path.exists, (path, path.parent)), None)
    user = _name(os.geteuid())
    if nearest is None:
        return f". Create its folder: install -d -m 750 -o {user} {path.parent}"
    if os.access(nearest, os.R_OK | os.W_OK) or nearest.stat().st_uid != 0:
        return ""
    return f". It belongs to root; if {user} is the daemon's user: chown -R {user}: {path.parent}"


def _name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
