"""Config files, as people write them."""

import pytest

from tests.helpers import cli
from torquewatch.settings.toml_file import parse_duration
from torquewatch.site import load_site


@pytest.mark.parametrize(
    "text",
    [
        "90m",
        "90 min",
        "90 Minutes",
        "1h30m",
        "1 hour, 30 minutes",
        "1.5h",
        "01:30:00",
        "5400s",
        "PT1H30M",
    ],
)
def test_spellings_of_a_duration(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize(
    "value", [90, "90", "1:30", "-5m", "5 months", "P1M", "", "1e9h", "nan", "1,5h"]
)
def test_an_ambiguous_duration_is_refused(value):
    with pytest.raises(ValueError, match=r"no unit|no duration"):
        parse_duration(value)


def test_case_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    clean, typed = tmp_path / "clean.toml", tmp_path / "typed.toml"
    clean.write_text('allow = ["hold"]\npoll_interval = "2m"\n[budgets]\nhold = 5\n')
    typed.write_bytes(
        b'\xef\xbb\xbfAllow = "HOLD"\r\nPoll-Interval = 00:02:00\r\n[Budgets]\r\nHold = "5"'
    )
    assert load_site(typed).config == load_site(clean).config


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alow = []", "'allow'"),
        ('allow = ["reqeue"]', "'requeue'"),
        ('allow = ["requeue"]', "trust_down_after"),
        ("[budgets]\npurg = 1", "'purge'"),
        ("[budgets]\npurge = -1", "budgets.purge"),
        ("trust_down_after = 30", "has no unit"),
        ('confirm_off = "ipmi"', "full path"),
        ('notify = "post-to-chat"', "notify must start with the full path"),
        ('mail.administrator = "root, -oQ/tmp"', "'-oQ/tmp' is no plain address"),
        ('mail.administrator = ["Ops <ops@example.org>"]', "no plain address"),
        ('mail.administrator = "ops@example..org"', "no plain address"),
        ('mail.domain = "@example.org"', "no domain"),
        ('mail.sender = "a\\nBcc: b"', "sender"),
        ("allow = []\nALLOW = []", "twice"),
        ('[metrics]\nlisten = "host"', "no address"),
        ("allow = [", "Invalid value"),
        ("allow =\xa0[]", r"\xa0"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_config_names_the_file_and_the_fix(tmp_path, text, words):
    (path := tmp_path / "site.toml").write_text(text)
    result = cli("report", config=path)
    assert result.exit_code == 2
    assert str(path) in result.stderr
    assert words in result.stderr
