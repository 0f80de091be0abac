"""`state_dir` when it is emptied, replaced, or first made by root."""

import os
import shlex
import shutil
import stat
import subprocess

import pytest

from tests.helpers import cli, failed_stage_in
from tests.lab.watcher import write_site
from torquewatch.journal import ownership
from torquewatch.journal.locks import Lock, locked
from torquewatch.journal.store import FILE_NAME, Event, Journal
from torquewatch.system.clock import Clock
from torquewatch.system.errors import BusyError, JournalError

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
EVENT = Event(1, "found", "rule", "1.head", "")


def emptied(folder):
    for path in folder.iterdir():
        path.unlink()


def made_again(folder):
    shutil.rmtree(folder)
    folder.mkdir(0o750)


def with_a_new_journal(folder):
    emptied(folder)
    Journal(folder, Clock()).load()


LOSSES = [emptied, shutil.rmtree, made_again, with_a_new_journal]


@pytest.mark.parametrize("lose", LOSSES)
def test_a_lock_outlives_its_file(tmp_path, lose):
    path = tmp_path / "state/repair.lock"
    with locked(path, 0, "busy"):
        lose(path.parent)
        with pytest.raises(BusyError), locked(path, 0.1, "busy"):
            pass
        with locked(tmp_path / "other/repair.lock", 0, "busy"):
            pass
    with locked(path, 0, "busy"):
        pass


@as_root
def test_another_user_cannot_keep_a_lock_taken(tmp_path):
    stranger = Lock(tmp_path / "lock", "busy")
    os.seteuid(4711)
    try:
        assert stranger._take_name()
    finally:
        os.seteuid(0)
    path = tmp_path / "lock"
    with locked(path, 0, "busy"), pytest.raises(BusyError), locked(path, 0, "busy"):
        pass
    with locked(path, 0, "busy"):
        stranger.close()


@pytest.mark.parametrize("lose", LOSSES)
def test_a_memory_is_not_saved_to_another_journal(tmp_path, lose):
    journal = Journal(tmp_path / "state", Clock())
    memory = journal.load()
    lose(tmp_path / "state")
    for use in (journal.save, journal.with_current_controls):
        with pytest.raises(JournalError, match="removed or replaced"):
            use(memory)
    journal.save(journal.load(), [EVENT])


def test_a_backup_that_is_copied_over_the_journal_is_noticed(tmp_path):
    journal = Journal(tmp_path, Clock())
    memory = journal.load()
    backup = journal.path.read_bytes()
    journal.save(memory, [EVENT])
    journal.path.write_bytes(backup)
    with pytest.raises(JournalError, match="removed or replaced"):
        journal.save(memory)


@pytest.mark.parametrize("lose", LOSSES)
def test_a_repair_stops_when_its_journal_is_lost(sim, watch, lose):
    failed_stage_in(sim)
    watcher = watch(sim)
    watcher.before_repair = lambda: lose(watcher.site.config.state_dir)
    watcher.until(lambda: watcher.last.journal_fault, limit=900)
    assert "removed or replaced" in watcher.last.journal_fault
    assert watcher.changes == []


def pause(config):
    before = os.umask(0o077)
    try:
        return cli("pause", "--for", "1h", "--why", "test", config=config)
    finally:
        os.umask(before)


def owner_and_mode(path):
    return path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)


@as_root
def test_root_creates_the_folder_for_the_daemons_account(tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "daemons_account", lambda: (4711, 4712))
    folder = tmp_path / "lib/state"
    assert pause(write_site(tmp_path, state_dir=str(folder))).exit_code == 0
    assert owner_and_mode(folder.parent) == (0, 0, 0o755)
    assert owner_and_mode(folder) == (4711, 4712, 0o750)
    assert owner_and_mode(folder / FILE_NAME) == (4711, 4712, 0o640)


@as_root
def test_without_that_account_root_says_how_to_hand_the_folder_over(tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "daemons_account", lambda: None)
    assert f"chown -R USER: {tmp_path}/state" in pause(write_site(tmp_path)).stderr


@as_root
def test_root_creates_no_folder_inside_another_users(tmp_path):
    (home := tmp_path / "home").mkdir()
    os.chown(home, 4713, 4713)
    result = pause(write_site(tmp_path, state_dir=str(home / "state")))
    assert (result.exit_code, "install -d" in result.stderr) == (2, True)
    assert list(home.iterdir()) == []


@as_root
def test_the_unit_hands_roots_files_to_the_daemon(tmp_path):
    pause(write_site(tmp_path))
    (tmp_path / "state/link").symlink_to(tmp_path / "torquewatch.toml")
    for line in cli("export", "unit").stdout.splitlines():
        if line.startswith("ExecStartPre="):
            command = line.partition("=")[2].replace("/var/lib/torquewatch", "FOLDER")
            command = command.replace("torquewatch", "4711").replace("FOLDER", f"{tmp_path}/state")
            subprocess.run(shlex.split(command), check=True)
    assert (tmp_path / "state" / FILE_NAME).stat().st_uid == 4711
    assert (tmp_path / "torquewatch.toml").stat().st_uid == 0
