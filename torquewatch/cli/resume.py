from pathlib import Path

import click

from torquewatch.cli import common, controls, options
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import unknown_name


@click.command()
@options.config_option
@click.option("--rule", help="Instead, restart this rule after its repairs kept failing.")
def resume(config: Path | None, rule: str | None) -> None:
    """End a pause, or restart a stopped rule."""
    if rule is None:
        controls.change(config, controls.end_pause)
        return
    name, known = rule.lower(), common.open_site(config).rules
    if name not in known:
        raise ConfigError(unknown_name("rule", rule, known))
    controls.change(config, lambda state: controls.restart_rule(state, name))
