import pytest

from tests.lab.watcher import QUICK, Watcher


@pytest.fixture
def watch(tmp_path):
    def make(lab, rules=None, **settings):
        return Watcher(lab, tmp_path, QUICK | (rules or {}), poll_interval="3s", **settings)

    return make


@pytest.fixture
def shipped(tmp_path):
    """A watcher with the shipped times. A real cluster needs a fast clock for it."""

    def make(lab, rules=None, hours=1, **settings):
        watcher = Watcher(lab, tmp_path, rules, **settings)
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
