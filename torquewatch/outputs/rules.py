"""Rules as text, for `rules list` and `rules show`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import asdict

from torquewatch.diagnosis.facts import FACTS
from torquewatch.diagnosis.rules import Rule
from torquewatch.settings.toml_file import Duration
from torquewatch.system.text import printable


def table(rules: Mapping[str, Rule]) -> Iterator[str]:
    """Yields a line for each rule. A star marks a rule that the site overrides."""
    for name, rule in sorted(rules.items()):
        repair = ", ".join(rule.file.repair) or "tell" if rule.file.enabled else "disabled"
        mark = "*" if len(rule.paths) > 1 else " "
        yield printable(f"{name:<21}{mark} {repair:<15} {rule.file.description}".rstrip())


def in_full(rule: Rule) -> list[str]:
    """Returns the rule as TOML, with its files above it and the facts it can use below."""
    lines = [f"# {path}" for path in rule.paths]
    lines += _as_toml(rule)
    lines += ["", f"# Facts about a {rule.file.subject}"]
    lines += [
        f"#   {n:<23} {fact.kind:<9} {fact.meaning}" for n, fact in FACTS[rule.file.subject].items()
    ]
    return [printable(line) for line in lines]


def _as_toml(rule: Rule) -> Iterator[str]:
    """Yields the rule's keys with every default filled in. TOML spells them as JSON does."""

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
        if key not in ("when", "must_match", "must_not_match") and value is not None:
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
