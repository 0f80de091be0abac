from pathlib import Path

import click

from torquewatch.cli import common, controls, options
from torquewatch.cluster.selection import Selection


@click.command()
@options.config_option
@click.option("--rule", help="Instead, restart this rule after its repairs kept failing.")
def resume(config: Path | None, rule: str | None) -> None:
    """End a pause, or restart a stopped rule."""
    if rule is None:
        controls.change(config, controls.end_pause)
        return
    Selection(rules=[rule]).refuse_unknown_rules(common.open_site(config).rules)
    controls.change(config, lambda state: controls.restart_rule(state, rule.lower()))
