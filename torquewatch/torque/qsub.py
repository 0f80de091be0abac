"""What a qsub command line and a script's #PBS lines ask for."""

import getopt
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import compress, product

from torquewatch.cluster.job import Resources
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import clip

Options = list[tuple[str, str]]

_QSUB_OPTIONS = "a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz"
_NEXT_RESOURCE = re.compile(r",(?=\s*[\w.]+=)")
# Options whose value may hold spaces, and those of them that often hold another program's options.
_ARGUMENT_LISTS = frozenset({"-F", "-v", "-x"})
_FREE_TEXT = _ARGUMENT_LISTS | {f"-{letter}" for letter in "ACdDeMoPSTuwW"}
_MOST_DOUBTFUL = 6


def parse_arguments(words: Sequence[str]) -> tuple[Options, list[str]]:
    try:
        return getopt.gnu_getopt(list(words), _QSUB_OPTIONS)
    except getopt.GetoptError as error:
        raise ConfigError(f"qsub would reject these options: {error}") from None


def parse_directives(script: str, prefix: str = "#PBS") -> Options:
    """Reads a script's directives as qsub does: up to the first command, and also after a `#`."""
    options: Options = []
    lines = iter(script.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if prefix and line.lstrip().startswith(prefix):
            while line.endswith("\\"):
                line = line[:-1] + next(lines, "")
            try:
                words = shlex.split(line.strip().removeprefix(prefix))
            except ValueError as error:
                raise ConfigError(f"{clip(line, 60)}: {error}") from None
            options += parse_arguments(words)[0]
        elif line.strip() and not line.lstrip().startswith("#") and not line.startswith(":"):
            break
    return options


def requested(options: Options) -> tuple[Resources, str]:
    """The resources and the queue. A later option overrides an earlier one."""
    resources, queue = {}, ""
    for option, value in options:
        if option == "-l":
            for item in _items(value):
                name, _, amount = item.partition("=")
                resources[name.strip().lower()] = amount.strip()
        elif option == "-q":
            queue = value
        elif option == "-L" or (option == "-W" and value.lower().startswith("x=")):
            resources[f"qsub {option}"] = value  # changes the request in ways not modelled here
    return tuple(sorted(resources.items())), queue


def readings(
    directives: Options, command_lines: Sequence[Options], version: str
) -> Iterator[tuple[Resources, str]]:
    """Each request that this version may make of them. An empty version stands for any."""
    # Before version 4, the first #PBS line that names a resource wins. Later it is the last.
    orders = [] if version.startswith(("2.", "3.")) else [directives]
    if not version or not orders:
        given = [("-l", item) for o, value in directives if o == "-l" for item in _items(value)]
        orders.append([pair for pair in directives if pair[0] != "-l"] + given[::-1])
    for script, command_line in product(orders, command_lines):
        yield requested(script + command_line)


def possible_command_lines(words: Sequence[str], version: str) -> list[Options]:
    """What the user may have typed, given the words that qsub passed to a submit filter.

    They pass through a shell: unquoted before version 6, and then in quotes that an apostrophe
    ends. So an option that follows free text may be part of that text, as in `-F 'x -q 30'`.
    """
    options, operands = parse_arguments(words)
    free_text = _ARGUMENT_LISTS if version.startswith(("6.", "7.")) else _FREE_TEXT
    taken_apart = any(value.startswith("-") for o, value in options if o not in ("-p", "-l"))
    if taken_apart or len(operands) > 1 or any(w.startswith("-") and w != "-" for w in operands):
        raise ConfigError("the command line was taken apart on its way to the filter")
    # With -x, the text is the command, which may stand anywhere.
    starts = [0 if o == "-x" else at for at, (o, _) in enumerate(options) if o in free_text]
    first = min(starts, default=len(options))
    doubtful = [pair for pair in options[first:] if _bears_on_request(*pair)]
    if len(doubtful) > _MOST_DOUBTFUL or "-C" in dict(options[first + 1 :]):
        raise ConfigError("the command line can be read in too many ways")
    choices = product((True, False), repeat=len(doubtful))
    return [options[:first] + list(compress(doubtful, kept)) for kept in choices]


def _bears_on_request(option: str, value: str) -> bool:
    return requested([(option, value)]) != ((), "")


def _items(resource_list: str) -> list[str]:
    return _NEXT_RESOURCE.split(resource_list.strip(", "))
