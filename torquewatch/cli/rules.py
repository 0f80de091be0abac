import sys
from collections.abc import Mapping
from pathlib import Path

import click

from torquewatch.cli import common, options
from torquewatch.diagnosis.examples import run_examples
from torquewatch.diagnosis.rules import Rule
from torquewatch.outputs import rules as outputs
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import printable, unknown_name


@click.group()
def rules() -> None:
    """List, show and test the rules."""


@rules.command("list")
@options.config_option
def list_rules(config: Path | None) -> None:
    """List every rule, with its repair."""
    common.print_lines(outputs.table(common.open_site(config).rules))


@rules.command()
@click.argument("name")
@options.config_option
def show(name: str, config: Path | None) -> None:
    """Show a rule with the site's overrides, and each fact that it can use."""
    rule = _named(common.open_site(config).rules, name)
    common.print_lines(outputs.in_full(rule))


@rules.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.config_option
def test(names: tuple[str, ...], config: Path | None) -> None:
    """Run the examples in rule files. Exits 1 if one fails."""
    known = common.open_site(config).rules
    chosen = [_named(known, name) for name in names] or list(known.values())
    passed = failed = 0
    for rule in (rule for rule in chosen if rule.file.enabled):
        _open_captures(rule)
        outcomes = list(run_examples(rule, known))
        if not outcomes:
            click.echo(f"none  {rule.name} has no examples")
        for outcome in outcomes:
            kind = "must match" if outcome.must_match else "must not match"
            line = f"{'FAIL' if outcome.fault else 'ok':<5} {rule.name} {kind}: {outcome.title}"
            click.echo(printable(f"{line}: {outcome.fault}" if outcome.fault else line))
            passed, failed = passed + (not outcome.fault), failed + bool(outcome.fault)
    click.echo(f"examples: {passed} passed, {failed} failed")
    sys.exit(int(failed > 0))


def _named(known: Mapping[str, Rule], name: str) -> Rule:
    if name.lower() not in known:
        raise ConfigError(unknown_name("rule", name, known))
    return known[name.lower()]


def _open_captures(rule: Rule) -> None:
    """Raises OSError for a saved file that cannot be read, which is no fault of the rule."""
    for example in (*rule.file.must_match, *rule.file.must_not_match):
        if example.capture:
            for path in filter(Path.is_file, (rule.paths[-1].parent / example.capture).rglob("*")):
                path.open("rb").close()
