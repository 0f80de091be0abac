import sys

import click

from torquewatch.simulator.demo import run_demo


@click.command()
@click.option(
    "--serve",
    metavar="ADDRESS",
    is_flag=False,
    flag_value="127.0.0.1:9737",
    default="",
    help="Keep staging failures, and serve metrics for the dashboard.  [127.0.0.1:9737]",
)
def demo(serve: str) -> None:
    """Watch the daemon repair five failures on a simulated cluster."""
    sys.exit(0 if run_demo(serve) else 1)
