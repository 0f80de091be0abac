import os

import pytest

from tests.lab.watcher import QUICK, Watcher
from torquewatch.reading.tracker import ReadLimits

AS_IN_A_LARGE_QUEUE = ReadLimits(small_queue=0)


def reading(lab):
    """The usual reader with Maui, and the commands without. A real lab can be given any."""
    usual = "libtorque" if lab.scheduler == "maui" else "commands"
    reader = os.environ.get("TORQUEWATCH_READER", usual)
    return {"reader": reader, "limits": None if reader == "commands" else AS_IN_A_LARGE_QUEUE}


@pytest.fixture
def watch(tmp_path):
    def make(lab, rules=None, **settings):
        return Watcher(
            lab, tmp_path, QUICK | (rules or {}), poll_interval="3s", **reading(lab) | settings
        )

    return make


@pytest.fixture
def shipped(tmp_path):
    """A watcher with the shipped times. A real cluster needs a fast clock for it."""

    def make(lab, rules=None, hours=1, **settings):
        watcher = Watcher(lab, tmp_path, rules, **reading(lab) | settings)
        watcher.patience = hours * 3600
        return watcher

    return make


@pytest.fixture
def scheduled_lab(lab):
    if lab.scheduler == "none":
        pytest.skip("this needs a scheduler")
    return lab


@pytest.fixture
def missing_file(lab):
    return f"{getattr(lab, 'folder', '/data')}/in.dat"
