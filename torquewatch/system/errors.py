"""The failures that reach a person as a message, never as a traceback."""


class TorquewatchError(Exception):
    exit_status = 2


class ConfigError(TorquewatchError):
    """Wrong usage, or a config or rule file that cannot be used."""


class JournalError(TorquewatchError):
    """The journal cannot be read or written, so nothing may be repaired."""


class BusyError(JournalError):
    """Another torquewatch process holds the lock."""


class ReadError(TorquewatchError):
    """A command failed, or its output cannot be trusted to be whole."""

    exit_status = 3


class CutOffError(ReadError):
    """Output ended early. Asking again may help."""


class NotVisibleError(ReadError):
    """There is no way to read this source from here. That says nothing about its health."""


class TooLargeError(ReadError):
    """Output passed the size limit."""


def cannot_open(error: OSError) -> str:
    """Says which file could not be opened, why, and for a lack of rights what to do."""
    advice = ". Check the owner and mode of the file and of its folders"
    return f"cannot open {error.filename}: {error.strerror}" + (
        advice if isinstance(error, PermissionError) else ""
    )
