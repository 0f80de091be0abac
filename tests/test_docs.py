"""The manual says what the code does."""

import re

import msgspec
import pytest

from tests.helpers import CHECKOUT, RECORDINGS, cli
from tests.lab.watcher import write_site
from tools.reference import regenerated
from torquewatch.diagnosis.rules import Example, RuleFile
from torquewatch.settings.config import Config

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def page(name):
    return (CHECKOUT / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_tables_are_current_and_links_lead_somewhere(path):
    text = path.read_text()
    assert text == regenerated(text), "run `make docs`"
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (path.parent / target).exists(), target


def keys(struct, prefix=""):
    for field in msgspec.structs.fields(struct):
        if isinstance(field.default, msgspec.Struct):
            yield from keys(field.type, f"{field.name}.")
        else:
            yield prefix + field.name


def test_every_setting_is_documented():
    assert [key for key in keys(Config) if f"`{key}`" not in page("config.md")] == []
    assert [
        key for key in (*keys(RuleFile), *keys(Example)) if f"`{key}`" not in page("own-rules.md")
    ] == []


def test_the_tests_that_the_evidence_page_names_exist():
    source = "".join(path.read_text() for path in (CHECKOUT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", page("evidence.md"))
    assert len(named) > 30
    assert [name for name in named if f"def {name}(" not in source] == []


def test_the_how_to_rule_works_as_printed(tmp_path):
    rule = re.search(r"```toml\n(.*?)```", page("own-rules.md"), re.DOTALL)[1]
    assert len(rule.splitlines()) <= 10
    config = write_site(tmp_path, {"far-future": rule})
    (tmp_path / "captures").mkdir()
    (tmp_path / "captures/incident").symlink_to(RECORDINGS / "torque-6.1.3/stage-in")
    assert "2 passed, 0 failed" in cli("rules", "test", "far-future", config=config).stdout


def test_the_readmes_report_is_real():
    shown = re.search(r"--from (\S+)\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    assert cli("report", "--from", CHECKOUT / shown[1]).stdout == shown[2]
