from pathlib import Path

import click

from torquewatch.cli import common


@click.command()
@common.config_option
@common.format_option
def status(config: Path | None, output: str) -> None:
    """Show what the daemon may do, has left to spend, and is waiting for."""
    from torquewatch.journal.state import Memory
    from torquewatch.journal.store import Journal
    from torquewatch.plan.budget import Allowance
    from torquewatch.plan.controls import describe, in_force, pause_in_force
    from torquewatch.settings.config import WORDS, load_config
    from torquewatch.system.clock import Clock
    from torquewatch.system.text import counted, iso_time, printable, span

    settings = load_config(common.config_path(config))
    journal = Journal(settings.state_dir, Clock(), writable=False)
    memory = journal.load() if journal.was_created else Memory()
    now, last, allowance = (
        memory.timeline.steady,
        memory.last_poll,
        Allowance(settings, memory.spent),
    )
    polling = memory.is_watched
    allowed = list(last.allow if polling else settings.allow)
    stopped = sorted(name for name, state in memory.rules.items() if state.stopped)
    holding = sorted(case.job for case in memory.cases.values() if case.phase == "held")
    controls = [describe(control, now) for control in in_force(memory, now)]
    if output == "json":
        common.print_json(
            {
                "polling": polling,
                "last_poll": iso_time(last.at - memory.timeline.offset) if last.at else None,
                "summary": last.summary,
                "unknown": last.unknown,
                "allow": allowed,
                "budgets_left": {word: allowance.left(word) for word in WORDS},
                "paused": pause_in_force(memory, now) is not None,
                "controls": controls,
                "stopped_rules": stopped,
                "holding": holding,
                "for_a_person": last.for_a_person,
            }
        )
        return
    overdue = "" if polling else "; no daemon is polling, or it cannot write its journal"
    unloaded = (
        ["the config file now says otherwise: reload the daemon"]
        if set(allowed) != set(settings.allow)
        else []
    )
    sees_all = polling and not last.unknown
    sections = {
        "last poll": [
            f"{span(now - last.at)} ago: {last.summary}{overdue}" if last.at else "none yet"
        ],
        "not known": last.unknown,
        "allowed": [", ".join(allowed) or "nothing: a dry run", *unloaded],
        "budgets": [
            ", ".join(f"{w} {allowance.left(w)}/{settings.budget(w)}" for w in WORDS)
            + " left this hour"
        ],
        "controls": controls or ["not paused, nothing ignored"],
        "stopped": [f"{name}: torquewatch resume --rule {name}" for name in stopped],
        "holding": [f"{counted(len(holding), 'job')}, to be released later"] if holding else [],
        "for a person": last.for_a_person or ["nothing" if sees_all else "nothing that is known"],
    }
    common.print_lines(
        f"{'' if number else label:<13} {printable(line)}"
        for label, lines in sections.items()
        for number, line in enumerate(lines)
    )
