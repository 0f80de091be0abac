"""The long form of the property test.

python -m tools.search [--steps 1000000] [--seed 1] [--guards]
"""

import argparse
import time
from contextlib import ExitStack

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.contract.guards_off import GUARDS, switched_off
from tests.contract.machine import Cluster
from tests.contract.referee import Referee

SETTINGS = settings(
    max_examples=20, stateful_step_count=250, deadline=None, database=None,
    phases=[Phase.generate], suppress_health_check=list(HealthCheck), report_multiple_bugs=False,
)  # fmt: skip


def search(steps, first_seed, **overrides):
    Cluster.steps = Referee.changes = 0
    number = first_seed * 10**6
    while Cluster.steps < steps:
        number += 1
        run_state_machine_as_test(
            seed(number)(lambda: Cluster()), settings=settings(SETTINGS, **overrides)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--guards", action="store_true", help="search with each guard off in turn")
    options, started = parser.parse_args(), time.monotonic()
    if not options.guards:
        search(options.steps, options.seed)
        minutes = (time.monotonic() - started) / 60
        print(f"{Cluster.steps:,} steps, {Referee.changes:,} changes judged, {minutes:.0f} min")
        return
    for guard in GUARDS:
        with ExitStack() as patches:
            for patch in switched_off(guard):
                patches.enter_context(patch)
            try:
                search(options.steps, options.seed, verbosity=Verbosity.quiet)
                print(f"{guard}: not noticed in {Cluster.steps:,} steps", flush=True)
            except AssertionError as error:
                print(f"{guard}: noticed after {Cluster.steps:,} steps: {error!s:.60}", flush=True)


if __name__ == "__main__":
    main()
