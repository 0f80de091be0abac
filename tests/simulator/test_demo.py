"""The demo."""

from tests.helpers import cli


def test_the_demo_repairs_all_five():
    result = cli("demo")
    assert result.exit_code == 0
    assert "Repaired 5 of 5" in result.stdout
    assert "Changed 0 of 3" in result.stdout
