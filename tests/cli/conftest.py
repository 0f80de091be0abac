"""Fixtures for the commands' tests."""

import pytest


@pytest.fixture
def armed(live, watch):
    return watch(live)
