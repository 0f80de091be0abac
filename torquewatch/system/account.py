"""The person behind this process."""

import getpass
import os


def who() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()
