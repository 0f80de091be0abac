import shutil
import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from torquewatch.system.shipped import shipped

FILES = {
    "config": "examples/torquewatch.toml",
    "confirm-off": "examples/confirm-off-ipmi",
    "notify-webhook": "examples/notify-webhook",
    "submit-filter": "examples/submit-filter",
    "unit": "systemd/torquewatch.service",
    "hardening": "systemd/hardening.conf",
    "alerts": "monitoring/alerts.yml",
    "dashboard": "monitoring/dashboard.json",
}
SHELLS = ("bash", "zsh", "fish")
_USUAL_PLACE = "/usr/local/bin/torquewatch"


@click.command()
@click.argument(
    "name",
    type=click.Choice([*FILES, *(f"{shell}-completion" for shell in SHELLS)]),
    metavar="NAME",
)
def export(name: str) -> None:
    """Print a file that comes with the program.

    NAME is config, unit, hardening, alerts, dashboard, confirm-off, submit-filter,
    bash-completion, zsh-completion or fish-completion.
    """
    if completion := get_completion_class(name.removesuffix("-completion")):
        root = click.get_current_context().find_root().command
        click.echo(completion(root, {}, "torquewatch", "_TORQUEWATCH_COMPLETE").source())
        return
    folder, _, file = FILES[name].partition("/")
    click.echo((shipped(folder) / file).read_text().replace(_USUAL_PLACE, _own_path()), nl=False)


def _own_path() -> str:
    called = Path(sys.argv[0])
    return (
        str(called.absolute())
        if called.name == "torquewatch"
        else shutil.which("torquewatch") or _USUAL_PLACE
    )
