import pytest

from tests.lab.watcher import QUICK, Watcher


@pytest.fixture
def watch(tmp_path):
    def make(lab, rules=None, **settings):
        return Watcher(lab, tmp_path, QUICK | (rules or {}), poll_interval="3s", **settings)

    return make


@pytest.fixture
def scheduled_lab(lab):
    if lab.scheduler == "none":
        pytest.skip("this needs a scheduler")
    return lab


@pytest.fixture
def missing_file(lab):
    return f"{getattr(lab, 'folder', '/data')}/in.dat"
