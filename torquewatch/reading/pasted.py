"""Undoing what mail and terminals do to a listing, and telling which command printed it."""

import re

from torquewatch.scheduler.checkjob import LOOKS_LIKE_CHECKJOB

_SAMPLE = 20_000  # characters that show how the whole text was changed
_ATTRIBUTE = re.compile(r"[\w.]+ =(?: |$)")
_HEADING = re.compile(r"(?:Job Id|Queue|Server): \S")
_CLEAN_START = re.compile(r"\s*^(?:Job Id|Queue|Server): \S+\n    \w.*\n[ \t]", re.MULTILINE)
_FOLDED_WITH_SPACES = re.compile(r"\n {8}")
_KINDS = (
    (re.compile(r"<Data>\s*<Job>"), "qstat-x-t"),
    (re.compile(r"<Data>\s*<Node>"), "pbsnodes-x"),
    (re.compile(r"<queue\b"), "showq--xml"),
    (re.compile(r"<Data>\s*<job\b"), "mjobctl-diag"),
    (re.compile(r"^\s*Job Id: ", re.MULTILINE), "qstat-f"),
    (re.compile(r"^active jobs-{3}", re.MULTILINE | re.IGNORECASE), "showq"),
    (LOOKS_LIKE_CHECKJOB, "checkjob"),
    (re.compile(r"^\S+\n\s+state = ", re.MULTILINE), "pbsnodes-a"),
)


def command_of(text: str) -> str | None:
    """The name that this output would have in a folder of saved output."""
    return next((name for pattern, name in _KINDS if pattern.search(text, 0, _SAMPLE)), None)


def without_margins(text: str) -> str:
    """Removes the quote marks or indent before every line, and the spaces after every line."""
    lines = [line for line in text[:_SAMPLE].split("\n")[:-1] if line.strip(" \t>")]
    if len(lines) < 2:
        return text
    left = min((line[: len(line) - len(line.lstrip(" \t>"))] for line in lines), key=len)
    right = min((line[len(line.rstrip(" \t")) :] for line in lines), key=len)
    if not left and not right:
        return text
    kept = (line.removeprefix(left).removesuffix(right) for line in text.split("\n"))
    return "\n".join(line if line.strip(" \t>") else "" for line in kept)


def as_qstat_printed_it(text: str) -> str:
    """Restores the indents of a `name = value` listing, in which a tab marks a folded line."""
    tabs_are_gone = "\n\t" not in text and _FOLDED_WITH_SPACES.search(text)
    if _CLEAN_START.search(text, 0, _SAMPLE) and not tabs_are_gone:
        return text
    lines: list[str] = []
    for line in filter(str.strip, text.split("\n")):
        if _HEADING.match(line):
            lines += "", line.rstrip()
        elif _ATTRIBUTE.match(line.lstrip()) and not line.startswith(" " * 8):
            lines.append(f"    {line.lstrip()}")
        else:
            lines.append("\t" + line.removeprefix("\t" if line[0] == "\t" else " " * 8))
    return "\n".join(lines) + "\n"


def as_pbsnodes_printed_it(text: str) -> str:
    lines = (line.strip() for line in text.split("\n") if line.strip())
    return "".join(f"     {line}\n" if " " in line else f"\n{line}\n" for line in lines)
