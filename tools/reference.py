"""Writes the manual's reference tables from the code: python -m tools.reference"""

import re
from pathlib import Path

import click

from torquewatch.cli import SUMMARIES, load_command
from torquewatch.daemon.metrics import GAUGES
from torquewatch.diagnosis.facts import FACTS
from torquewatch.plan.repairs import PHASES, TRANSITIONS
from torquewatch.site import load_rules
from torquewatch.system.text import span

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(*headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )


def rules():
    rows = (
        (
            f"`{name}`",
            rule.file.description,
            "" if rule.file.severity == "warning" else rule.file.severity,
            span(rule.file.after) if rule.file.after else "",
            ", ".join(rule.file.repair),
        )
        for name, rule in sorted(
            load_rules(None).items(), key=lambda item: (not item[1].file.repair, item[0])
        )
    )
    return table("Rule", "Finds", "Severity", "Must last", "Actions", rows=rows)


def facts():
    def rows(subject):
        for name, fact in sorted(FACTS[subject].items()):
            values = f" Values: {', '.join(f'`{value}`' for value in fact.values)}." * bool(
                fact.values
            )
            yield f"`{name}`", fact.kind, fact.meaning + values

    return "\n".join(
        f"## {s.capitalize()}\n\n" + table("Fact", "Type", "Meaning", rows=rows(s)) for s in FACTS
    )


def gauges():
    rows = ((f"`{name}`", ", ".join(labels), meaning) for name, (labels, meaning) in GAUGES.items())
    return table("Gauge", "Labels", "Meaning", rows=rows)


def commands():
    def rows(named, prefix):
        for name, command in sorted(named.items()):
            if isinstance(command, click.Group):
                yield from rows(command.commands, f"{name} ")
                continue
            arguments = command.collect_usage_pieces(click.Context(command))[1:]
            options = [
                p.opts[0]
                for p in command.params
                if isinstance(p, click.Option) and p.name != "config"
            ]
            usage = " ".join([prefix + name, *arguments])
            yield f"`{usage}`", command.help.partition("\n")[0], " ".join(f"`{o}`" for o in options)

    loaded = {name: load_command(name) for name in SUMMARIES}
    return table("Command", "What it does", "Options", rows=rows(loaded, ""))


def phases():
    arrows = (f"    {a} --> {b}: {when}\n" for (a, b), when in TRANSITIONS.items())
    drawing = "".join(arrows).replace("handed-over", "handed_over")
    rows = ((f"`{name}`", meaning) for name, meaning in PHASES.items())
    return f"```mermaid\nstateDiagram-v2\n    [*] --> idle\n{drawing}```\n\n" + table(
        "Phase", "Meaning", rows=rows
    )


def regenerated(text):
    makers = {maker.__name__: maker for maker in (rules, facts, gauges, commands, phases)}
    return _BLOCK.sub(lambda match: match[1] + makers[match[2]]() + match[3], text)


if __name__ == "__main__":
    for page in (Path(__file__).parent.parent / "docs").glob("*.md"):
        page.write_text(regenerated(page.read_text()))
