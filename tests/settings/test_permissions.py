"""Files that other users could change."""

import os

import pytest

from tests.helpers import cli
from tests.lab.watcher import write_site
from torquewatch.site import load_site
from torquewatch.system.errors import ConfigError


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


@pytest.mark.parametrize("way", ["missing", "linked", "sendmail", "notify"])
def test_a_program_that_others_can_put_in_place_is_refused(tmp_path, way):
    (anyones := tmp_path / "anyones").mkdir()
    anyones.chmod(0o1777 if way == "missing" else 0o777)
    settings = {"confirm_off": f"{anyones}/off"}
    if way == "linked":
        (anyones / "off").symlink_to("/bin/true")
        (tmp_path / "off").symlink_to("anyones/off")
        settings = {"confirm_off": f"{tmp_path}/off"}
    elif way == "notify":
        settings = {"notify": f"{anyones}/notify"}
    elif way == "sendmail":
        settings = {"mail": {"owners": True, "sendmail": f"{anyones}/sendmail"}}
    with pytest.raises(ConfigError, match="anyones can be written by anyone"):
        load_site(write_site(tmp_path, allow=["comment"], **settings)).refuse_unsafe_files()
