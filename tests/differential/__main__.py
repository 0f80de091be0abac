"""Records a sequence on a real cluster, and says where the simulator differs from it."""

import sys
from pathlib import Path

import click

from tests.differential.draw import Drawer
from tests.differential.draw_arrays import ArrayDrawer
from tests.differential.draw_maui import MauiDrawer
from tests.differential.record import Recorder
from tests.differential.replay import differences
from tests.differential.trace import TRACES
from tests.lab.real import RealLab


@click.command(help=__doc__)
@click.argument("control")
@click.option("--seed", type=int, required=True)
@click.option("--steps", default=120, show_default=True)
@click.option("--longest-wait", default=7200, show_default=True, help="In the cluster's seconds.")
@click.option("--arrays", is_flag=True, help="Draw mostly arrays, starts and holds.")
@click.option("--into", type=click.Path(file_okay=False, path_type=Path), default=TRACES)
def main(control, seed, steps, longest_wait, arrays, into):
    lab = RealLab(control)
    drawer = MauiDrawer if lab.scheduler == "maui" else ArrayDrawer if arrays else Drawer
    recorder = Recorder(lab, drawer(seed, lab, longest_wait), seed)
    trace = recorder.trace
    try:
        for _ in recorder.record(steps):
            trace.save(into / f"{trace.name}.jsonl")
    finally:
        lab.close()
    found = list(differences(trace))
    for number, text in found:
        click.echo(f"step {number} ({trace.steps[number].do}): {text}")
    hours = trace.steps[-1].seen / 3600
    click.echo(f"{trace.name}: {len(trace.steps)} steps, {hours:.1f} h, {len(found)} differences")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
