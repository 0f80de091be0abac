"""What is shipped: the wheel, the unit and the example files."""

import re
import subprocess
import sys
import zipfile

import pytest
from click.testing import CliRunner

from tests.helpers import CHECKOUT, RECORDINGS, cli, require
from torquewatch.cli import torquewatch
from torquewatch.cli.export import FILES
from torquewatch.settings.config import Config, load_config

SINCE_SYSTEMD_219 = {
    "Description", "Wants", "After", "Type", "User", "Group", "UMask", "PermissionsStartOnly",
    "ExecStartPre", "ExecStart", "ExecReload", "SyslogIdentifier", "SyslogLevel", "WatchdogSec",
    "Restart", "RestartSec", "RestartPreventExitStatus", "KillMode", "TimeoutStopSec",
    "ProtectSystem", "ProtectHome", "WantedBy",
}  # fmt: skip


@pytest.mark.slow
def test_the_wheel_works_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def run(*words):
        argv = [sys.executable, "-m", "torquewatch", *words]
        return subprocess.run(argv, cwd=tmp_path / "site", capture_output=True, text=True).stdout

    assert f"{tmp_path}/site/torquewatch/data/rules" in run("rules", "show", "node-down")
    assert "stage-in-failed" in run("report", "--from", RECORDINGS / "torque-6.1.3/stage-in")
    assert all(run("export", name) for name in FILES)


def test_the_unit_suits_el7_and_torques_clients():
    settings = set(re.findall(r"^(\w+)=", cli("export", "unit").stdout, re.MULTILINE))
    assert settings <= SINCE_SYSTEMD_219
    assert not re.search(
        r"^(PrivateTmp|DynamicUser)", cli("export", "hardening").stdout, re.MULTILINE
    )


@pytest.mark.parametrize("hardened", [False, True])
def test_systemd_verifies_the_unit(tmp_path, monkeypatch, hardened):
    require("systemd-analyze")
    (tmp_path / "torquewatch").touch(0o755)
    monkeypatch.setattr(sys, "argv", [f"{tmp_path}/torquewatch"])
    (unit := tmp_path / "torquewatch.service").write_text(cli("export", "unit").stdout)
    if hardened:
        (tmp_path / "torquewatch.service.d").mkdir()
        (tmp_path / "torquewatch.service.d/hardening.conf").write_text(
            cli("export", "hardening").stdout
        )
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "torquewatch" not in result.stderr


def test_the_commented_config_shows_the_defaults(tmp_path):
    examples = (
        "confirm_off ",
        "trust_down_after",
        "may_be_off",
        "command_path",
        "textfile",
        "domain",
        "administrator",
        "contact",
        "notify",
    )
    lines = [re.sub(r"^#(?=\w)", "", line) for line in cli("export", "config").stdout.splitlines()]
    (path := tmp_path / "c.toml").write_text("\n".join(lines))
    assert load_config(path).confirm_off
    assert load_config(path).may_be_off
    path.write_text("\n".join(line for line in lines if not line.startswith(examples)))
    assert load_config(path) == Config()


@pytest.mark.parametrize(
    ("answer", "status"),
    [("echo Chassis Power is off", 0), ("echo Chassis Power is on", 1), ("exit 1", 1)],
)
def test_the_ipmi_example_confirms_only_a_node_that_is_off(tmp_path, answer, status):
    (tmp_path / "ipmitool").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "ipmitool").chmod(0o755)
    script = CHECKOUT / FILES["confirm-off"]
    assert (
        subprocess.run(["/bin/sh", script, "node01"], env={"PATH": f"{tmp_path}:/bin"}).returncode
        == status
    )


def test_completion_and_version():
    assert "_TORQUEWATCH_COMPLETE" in cli("export", "bash-completion").stdout
    assert cli("--version").stdout.startswith("torquewatch, version ")


def test_no_color(monkeypatch):
    words = ["report", "--from", str(RECORDINGS / "torque-6.1.3/stage-in")]
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in CliRunner().invoke(torquewatch, words, color=True).stdout
    monkeypatch.delenv("NO_COLOR")
    assert "\x1b" in CliRunner().invoke(torquewatch, words, color=True).stdout
