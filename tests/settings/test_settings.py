"""Config and rule files, as people write them."""

import os
import tomllib

import pytest

from tests.helpers import RECORDINGS, cli, report_from
from tests.lab.watcher import write_site
from torquewatch.settings.toml_file import parse_duration
from torquewatch.site import load_site
from torquewatch.system.errors import ConfigError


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
    assert len(rules) == 18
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


@pytest.mark.parametrize("action", ["hold", "hand-over", "requeue", "delete", "purge", "release"])
def test_no_rule_can_switch_a_precondition_off(sim, watch, action):
    sim.start("alice", "-r n -l nodes=3:ppn=4")
    sim.submit("alice", "-h")
    sim.submit("alice", "-a 203701010000")
    sim.submit("alice", "-h -t 1-2")
    sim.batch_hold(sim.submit("alice"))
    watcher = watch(
        sim, rules={"reckless": f'after = "1s"\nrepair = "{action}"\nwhen.user = "alice"'}
    )
    watcher.watch(600)
    assert len(watcher.last.assessment.decisions) == 7
    assert watcher.changes == []


@pytest.mark.parametrize(
    "name", ["torquewatch.toml", "rules.d", "rules.d/node-down.toml", "off", "."]
)
@pytest.mark.parametrize("bits", [0o002, 0o020])
def test_files_that_others_can_write_are_refused_once_changes_are_allowed(tmp_path, name, bits):
    def site(allow):
        return load_site(
            write_site(tmp_path, {"node-down": ""}, allow=allow, confirm_off=f"{tmp_path}/off")
        )

    (tmp_path / "off").touch()
    site(["comment"]).refuse_unsafe_files()
    (tmp_path / name).chmod((tmp_path / name).stat().st_mode | bits)
    site([]).refuse_unsafe_files()
    for command in ("run", "repair"):
        result = cli(command, config=site(["comment"]).path)
        assert (result.exit_code, "can be written by" in result.stderr) == (2, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_may_use_the_daemons_state_folder_but_not_its_config(tmp_path):
    site = load_site(write_site(tmp_path, allow=["comment"]))
    site.config.state_dir.mkdir(0o750)
    os.chown(site.config.state_dir, 4711, 4711)
    site.refuse_unsafe_files()
    cli("pause", "--for", "1h", "--why", "test", config=site.path)
    assert {path.stat().st_uid for path in site.config.state_dir.iterdir()} == {4711}
    os.chown(site.path, 4711, 4711)
    with pytest.raises(ConfigError, match="belongs to another user"):
        site.refuse_unsafe_files()


@pytest.mark.parametrize("way", ["missing", "linked", "sendmail"])
def test_a_program_that_others_can_put_in_place_is_refused(tmp_path, way):
    (anyones := tmp_path / "anyones").mkdir()
    anyones.chmod(0o1777 if way == "missing" else 0o777)
    settings = {"confirm_off": f"{anyones}/off"}
    if way == "linked":
        (anyones / "off").symlink_to("/bin/true")
        (tmp_path / "off").symlink_to("anyones/off")
        settings = {"confirm_off": f"{tmp_path}/off"}
    elif way == "sendmail":
        settings = {"mail": {"owners": True, "sendmail": f"{anyones}/sendmail"}}
    with pytest.raises(ConfigError, match="anyones can be written by anyone"):
        load_site(write_site(tmp_path, allow=["comment"], **settings)).refuse_unsafe_files()
