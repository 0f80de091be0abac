"""Rule files, as people write them."""

import tomllib

import pytest

from tests.helpers import RECORDINGS, cli, report_from
from tests.lab.watcher import write_site
from torquewatch.site import load_site
from torquewatch.system.errors import ConfigError


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("stage-in-failed", 'aftr = "5m"', "'after'"),
        ("stage-in-failed", 'repair = ["hodl"]', "'hold'"),
        ("stage-in-failed", 'after = "0"', "must have lasted"),
        ("stage-in-failed", 'summary = "{stagein_file}"', "'stagein_files'"),
        ("stagein-failed", "enabled = false", "'stage-in-failed'"),
        ("mine", "[when]\nsubstat = 37", "'substate'"),
        ("mine", '[when]\nsubstate = "x"', "a whole number"),
        ("mine", "[when]\nstart_count = { atleast = 3 }", "'at_least'"),
        ("mine", '[when]\nfits = "nevr"', "'never'"),
        ("mine", 'subject = "node"\nrepair = "comment"\n[when]\ndown = true', "only jobs"),
        ("mine", 'yields_to = "never-fit"\n[when]\nstate = "Q"', "'never-fits'"),
    ],
)
def test_a_wrong_rule_names_the_file_and_the_nearest_name(tmp_path, name, text, words):
    with pytest.raises(ConfigError) as error:
        load_site(write_site(tmp_path, {name: text}))
    assert f"rules.d/{name}.toml" in str(error.value)
    assert words in str(error.value)


def test_an_override_changes_single_keys(tmp_path):
    rules = {
        "restart-loop": 'after = "1h"\n[when]\nstart_count = { at_least = 9 }',
        "node-down": "enabled = false",
    }
    config = write_site(tmp_path, rules)
    shown = tomllib.loads(cli("rules", "show", "restart-loop", config=config).stdout)
    assert shown["after"] == "1h"
    assert shown["when"]["start_count"] == {"at_least": 9}
    assert shown["when"]["since_last_start"] == {"at_most": "5m"}
    findings = report_from(RECORDINGS / "torque-6.1.3/dead-node", config=config)["findings"]
    assert {finding["rule"] for finding in findings} == {"job-on-dead-node"}


def test_every_shipped_rule_has_advice_and_examples_that_hold(tmp_path):
    rules = load_site(write_site(tmp_path)).rules.values()
    assert len(rules) == 36
    assert all(r.file.advice and r.file.must_match and r.file.must_not_match for r in rules)
    assert cli("rules", "test").exit_code == 0


def test_a_sites_rule_is_tested_against_a_capture(tmp_path):
    rule = f"""
        summary = "{{user}} put it off"
        when = {{ State = "w", substate = 30 }}
        must_match = [{{ capture = "{RECORDINGS}/torque-6.1.3/stage-in", subject = "SUBJECT" }}]
    """
    config = write_site(tmp_path, {"put-off": rule.replace("SUBJECT", "2")})
    assert cli("rules", "test", "put-off", config=config).exit_code == 0
    findings = report_from(RECORDINGS / "torque-6.1.3/stage-in", config=config)["findings"]
    assert [f["summary"] for f in findings if f["rule"] == "put-off"] == ["bob put it off"] * 2
    result = cli(
        "rules",
        "test",
        "put-off",
        config=write_site(tmp_path, {"put-off": rule.replace("SUBJECT", "1")}),
    )
    assert (result.exit_code, "substate is 37" in result.stdout) == (1, True)
