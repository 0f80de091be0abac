"""Where the rules, units and dashboards that come with the program are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped(folder: str) -> Path:
    """A wheel carries these folders inside the package; a checkout has them at its top."""
    packaged = _PACKAGE / "data" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder
