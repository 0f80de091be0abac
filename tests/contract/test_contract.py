from contextlib import ExitStack

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.contract.guards_off import GUARDS, switched_off
from tests.contract.machine import FLAVOURS, Cluster
from tests.contract.referee import Referee


def test_the_contract_holds_whatever_happens():
    before = Referee.changes
    run_state_machine_as_test(Cluster, settings=settings(max_examples=60, stateful_step_count=80))
    assert Referee.changes - before > 20, "the runs must reach repairs to mean anything"


def play(script, denied):
    machine = Cluster()
    machine.start(FLAVOURS[0], denied)
    try:
        for name, *arguments in script:
            getattr(machine, name)(*arguments)
    finally:
        machine.teardown()


@pytest.mark.parametrize("guard", GUARDS)
def test_the_machine_notices_a_guard_that_is_off(guard):
    _, script, denied = GUARDS[guard]
    play(script, denied)
    with ExitStack() as patches:
        for patch in switched_off(guard):
            patches.enter_context(patch)
        with pytest.raises(AssertionError):
            play(script, denied)
