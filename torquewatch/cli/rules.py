import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torquewatch.cli import common

if TYPE_CHECKING:
    from torquewatch.diagnosis.rules import Rule


@click.group()
def rules() -> None:
    """List, show and test the rules."""


@rules.command("list")
@common.config_option
def list_rules(config: Path | None) -> None:
    """List every rule, with its repair."""
    from torquewatch.system.text import printable

    for name, rule in sorted(common.open_site(config).rules.items()):
        repair = ", ".join(rule.file.repair) or "tell" if rule.file.enabled else "disabled"
        mark = "*" if len(rule.paths) > 1 else " "
        click.echo(printable(f"{name:<21}{mark} {repair:<15} {rule.file.description}".rstrip()))


@rules.command()
@click.argument("name")
@common.config_option
def show(name: str, config: Path | None) -> None:
    """Show a rule with the site's overrides, and each fact that it can use."""
    from torquewatch.diagnosis.facts import FACTS
    from torquewatch.system.text import printable

    rule = _named(common.open_site(config).rules, name)
    lines = [f"# {path}" for path in rule.paths]
    lines += _as_toml(rule)
    lines += ["", f"# Facts about a {rule.file.subject}"]
    lines += [
        f"#   {n:<23} {fact.kind:<9} {fact.meaning}" for n, fact in FACTS[rule.file.subject].items()
    ]
    common.print_lines(map(printable, lines))


@rules.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@common.config_option
def test(names: tuple[str, ...], config: Path | None) -> None:
    """Run the examples in rule files. Exits 1 if one fails."""
    from torquewatch.diagnosis.examples import run_examples
    from torquewatch.system.text import printable

    known = common.open_site(config).rules
    chosen = [_named(known, name) for name in names] or list(known.values())
    passed = failed = 0
    for rule in (rule for rule in chosen if rule.file.enabled):
        outcomes = list(run_examples(rule, known))
        if not outcomes:
            click.echo(f"none  {rule.name} has no examples")
        for outcome in outcomes:
            kind = "must match" if outcome.must_match else "must not match"
            line = f"{'FAIL' if outcome.fault else 'ok':<5} {rule.name} {kind}: {outcome.title}"
            click.echo(printable(f"{line}: {outcome.fault}" if outcome.fault else line))
            passed, failed = passed + (not outcome.fault), failed + bool(outcome.fault)
    click.echo(f"examples: {passed} hold, {failed} do not")
    sys.exit(int(failed > 0))


def _named(known: Mapping[str, "Rule"], name: str) -> "Rule":
    from torquewatch.system.errors import ConfigError
    from torquewatch.system.text import unknown_name

    if name.lower() not in known:
        raise ConfigError(unknown_name("rule", name, known))
    return known[name.lower()]


def _as_toml(rule: "Rule") -> Iterator[str]:
    """With every default filled in. JSON's spelling of these values is TOML's too."""
    import json
    from collections import defaultdict

    from msgspec.structs import asdict

    from torquewatch.settings.toml_file import Duration

    def spelt(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(spelt, value))}]"
        if isinstance(value, Duration):
            size, unit = next(
                (s, u) for s, u in ((3600, "h"), (60, "m"), (1, "s")) if s == 1 or not value % s
            )
            return f'"{value / size:.10g}{unit}"'
        return json.dumps(value, ensure_ascii=False)

    for key, value in asdict(rule.file).items():
        if key not in ("when", "must_match", "must_not_match"):
            yield f"{key} = {spelt(value)}"
    yield ""
    yield "[when]"
    tests = defaultdict(list)
    for condition in rule.conditions:
        operands = condition.operands
        tests[condition.fact.name].append(
            f"{condition.operator} = {spelt(operands[0] if len(operands) == 1 else operands)}"
        )
    yield from (f"{fact} = {{ {', '.join(parts)} }}" for fact, parts in tests.items())
