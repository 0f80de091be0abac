"""The daemon as a real process, with its signals and its lock."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from tests.helpers import CHECKOUT, RECORDINGS, eventually
from tests.lab.watcher import write_site


class Daemon:
    """`torquewatch run`, with commands that replay a recording."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "log"
        (folder / "bin").mkdir()
        replay = (
            f'cat {RECORDINGS}/torque-6.1.3/stage-in/"$(basename "$0")$(echo "$*" | tr -d " ").out"'
        )
        scripts = {"qstat": f'[ -z "$1" ] || {replay}', "pbsnodes": replay}
        for name, script in scripts.items():
            self.script(name, script)
        self.config = self.configure()
        self.systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.systemd.bind(f"\0{folder.name}-{os.getpid()}")
        self.systemd.settimeout(60)
        self.process = self.start(self.log)

    def script(self, name, text):
        (draft := self.folder / "draft").write_text(f"#!/bin/sh\n{text}\n")
        draft.chmod(0o755)
        draft.rename(self.folder / "bin" / name)

    def configure(self, **settings):
        metrics = {"listen": "", "textfile": f"{self.folder}/torquewatch.prom"}
        path = [f"{self.folder}/bin"]
        return write_site(
            self.folder,
            command_path=path,
            scheduler="none",
            poll_interval="1s",
            metrics=metrics,
            **settings,
        )

    def start(self, log):
        argv = [
            sys.executable,
            "-m",
            "torquewatch",
            "run",
            "-c",
            self.config,
            "--log-format",
            "json",
        ]
        env = os.environ | {"NOTIFY_SOCKET": f"@{self.folder.name}-{os.getpid()}"}
        with log.open("w") as file:
            return subprocess.Popen(argv, stderr=file, env=env, cwd=CHECKOUT)

    def logs(self, words):
        def entries():
            return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

        return eventually(lambda: [entry for entry in entries() if words in entry["message"]])

    def hears(self, message):
        while self.systemd.recv(999) != message:
            pass


@pytest.fixture
def daemon(tmp_path):
    started = Daemon(tmp_path)
    yield started
    started.process.kill()
    started.process.wait()
    started.systemd.close()


def test_it_notifies_reloads_and_stops(daemon):
    daemon.hears(b"READY=1")
    daemon.hears(b"WATCHDOG=1")
    assert daemon.logs("stage-in failed")[0]["subject"] == "1.head"
    textfile = daemon.folder / "torquewatch.prom"
    daemon.config.write_text("alow = []")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.logs("keeping the old config")
    eventually(lambda: "torquewatch_config_up 0.0" in textfile.read_text())
    daemon.configure(allow=["comment"])
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: 'torquewatch_allowed{word="comment"} 1.0' in textfile.read_text())
    daemon.process.terminate()
    daemon.hears(b"STOPPING=1")
    assert daemon.process.wait(60) == 0


@pytest.mark.slow
def test_a_second_daemon_is_refused_but_not_after_kill_9(daemon):
    daemon.logs("poll:")
    assert daemon.start(daemon.folder / "second").wait(60) == 2
    assert "another daemon" in (daemon.folder / "second").read_text()
    daemon.process.kill()
    daemon.process.wait()
    daemon.process = daemon.start(daemon.log)
    daemon.logs("poll:")


@pytest.mark.parametrize("made_again", [False, True])
@pytest.mark.slow
def test_a_second_daemon_is_refused_after_the_state_folder_was_removed(daemon, made_again):
    daemon.logs("poll:")
    daemon.process.send_signal(signal.SIGSTOP)  # or it might lock a new file first
    try:
        shutil.rmtree(daemon.folder / "state")
        if made_again:
            (daemon.folder / "state").mkdir(0o750)
        second = daemon.start(daemon.folder / "second")
        try:
            assert second.wait(60) == 2
        finally:
            second.kill()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert "another daemon" in (daemon.folder / "second").read_text()
    eventually((daemon.folder / "state/daemon.lock").exists)


def test_a_daemon_stops_if_another_has_locked_a_new_file(daemon):
    """As one in another network namespace could, where the lock's name is not seen."""
    daemon.logs("poll:")
    with (daemon.folder / "other").open("w") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        (daemon.folder / "other").replace(daemon.folder / "state/daemon.lock")
        assert daemon.process.wait(60) == 2
    assert "another daemon" in daemon.log.read_text()


@pytest.mark.slow
def test_it_stops_while_the_server_hangs(daemon):
    daemon.configure(command_timeout="1h")
    daemon.logs("poll:")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.logs("reloaded")
    daemon.script("qstat", f"touch {daemon.folder}/hung; sleep 600")
    eventually((daemon.folder / "hung").exists)
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0


@pytest.mark.slow
def test_a_hung_sendmail_delays_no_poll_and_its_mail_outlives_a_restart(daemon):
    daemon.script("sendmail", f"touch {daemon.folder}/hung; sleep 600")
    mail = {"administrator": "root", "sendmail": f"{daemon.folder}/bin/sendmail"}
    daemon.logs("poll:")
    daemon.configure(command_timeout="1h", mail=mail)
    daemon.process.send_signal(signal.SIGHUP)
    eventually((daemon.folder / "hung").exists)
    polls = len(daemon.logs("poll:"))
    eventually(lambda: len(daemon.logs("poll:")) > polls + 1)
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0
    daemon.script("sendmail", f"cat >> {daemon.folder}/mailbox")
    daemon.process = daemon.start(daemon.log)
    eventually(lambda: "In the last 24 hours" in (daemon.folder / "mailbox").read_text())
