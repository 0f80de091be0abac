"""What a qsub command line and a script's #PBS lines ask for."""

import getopt
import re
import shlex
from collections.abc import Sequence

from torquewatch.cluster.job import Resources
from torquewatch.errors import ConfigError
from torquewatch.text import clip

Options = list[tuple[str, str]]

_QSUB_OPTIONS = "a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz"
_NEXT_RESOURCE = re.compile(r",(?=\s*[\w.]+=)")


def parse_arguments(words: Sequence[str]) -> tuple[Options, list[str]]:
    try:
        return getopt.gnu_getopt(list(words), _QSUB_OPTIONS)
    except getopt.GetoptError as error:
        raise ConfigError(f"qsub would not take that: {error}") from None


def parse_directives(script: str, prefix: str = "#PBS") -> Options:
    """Like qsub, it stops at the first line that is a command."""
    options: Options = []
    for line in script.replace("\\\n", "").split("\n"):
        line = line.strip()
        if prefix and line.startswith(prefix):
            try:
                words = shlex.split(line.removeprefix(prefix), comments=True)
            except ValueError as error:
                raise ConfigError(f"{clip(line, 60)}: {error}") from None
            options += parse_arguments(words)[0]
        elif line and not line.startswith(("#", ":")):
            break
    return options


def requested(options: Options) -> tuple[Resources, str]:
    """The resources and the queue. A later option overrides an earlier one."""
    resources, queue = {}, ""
    for option, value in options:
        if option == "-l":
            for item in _NEXT_RESOURCE.split(value.strip(", ")):
                name, _, amount = item.partition("=")
                resources[name.strip().lower()] = amount.strip()
        elif option == "-q":
            queue = value
        elif option == "-L" or (option == "-W" and value.lower().startswith("x=")):
            resources[f"qsub {option}"] = value  # changes the request in ways not modelled here
    return tuple(sorted(resources.items())), queue
