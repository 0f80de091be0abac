"""Whatever stops a command gives one line, and never the exit status that means "stuck"."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import CHECKOUT, NO_CONFIG, RECORDINGS, cli
from tests.lab.watcher import write_site
from torquewatch.cli import main

STUCK = RECORDINGS / "torque-6.1.3/stage-in"
REPORT = ("report", "--from", STUCK)
# Without these two capabilities, a file's mode binds root too.
BOUND_BY_MODES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def run(*words, config=NO_CONFIG, before=(), stdout=subprocess.PIPE, stderr=subprocess.PIPE):
    command = [*before, sys.executable, "-m", "torquewatch", "-c", config, *words]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(
        command, cwd=CHECKOUT, env=env, input="true\n", stdout=stdout, stderr=stderr, text=True
    )


def assert_one_line(done, status, *words):
    (line,) = done.stderr.splitlines()
    assert line.startswith("torquewatch: ")
    assert all(str(word) in line for word in words), line
    assert done.returncode == status


@pytest.fixture
def close():
    """Takes all rights to a path away, until the test ends."""
    if BOUND_BY_MODES and subprocess.run([*BOUND_BY_MODES, "true"]).returncode:
        pytest.skip("root cannot give up its right to read every file here")
    closed = []
    yield lambda path: (closed.append(path), path.chmod(0))
    for path in closed:
        path.chmod(0o700)


@pytest.mark.parametrize(
    ("closed", "words"),
    [
        ("capture", "rules test mine"),
        ("capture/qstat-x.out", "rules test mine"),
        ("capture", "report --from {}/capture"),
        ("capture", "capture {}/capture"),
        ("torquewatch.toml", "status"),
        ("rules.d/mine.toml", "rules list"),
        ("job.sh", "fits {}/job.sh"),
    ],
)
def test_a_file_that_cannot_be_read(tmp_path, close, closed, words):
    rule = 'when.state = "W"\nmust_match = [{ capture = "../capture" }]'
    config = write_site(tmp_path, {"mine": rule})
    shutil.copytree(STUCK, tmp_path / "capture")
    (tmp_path / "job.sh").touch()
    close(tmp_path / closed)
    done = run(*words.format(tmp_path).split(), config=config, before=BOUND_BY_MODES)
    assert_one_line(done, 2, closed)


@pytest.mark.parametrize(
    "words", [REPORT, ["--help"], ["fits", "--filter", "--from", STUCK]], ids=lambda words: words[0]
)
def test_a_full_disk_under_stdout(words):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert_one_line(run(*words, stdout=full), 3, "No space left on device")


def test_a_full_disk_under_stderr_too():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert run(*REPORT, stdout=full, stderr=full).returncode not in (0, 1)


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert_one_line(run(*REPORT, stdout=pipe), 3, "Broken pipe")


def test_a_listing_that_is_larger_than_the_memory(tmp_path):
    with (tmp_path / "qstat-f.out").open("w") as sparse:
        sparse.truncate(900 * 2**20)
    done = run("report", "--from", tmp_path, before=["prlimit", f"--as={500 * 2**20}"])
    assert_one_line(done, 3, "ran out of memory")


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOMEM, "no memory"), ImportError("failed to map segment")], ids=repr
)
def test_other_signs_of_too_little_memory(monkeypatch, error):
    monkeypatch.setattr("torquewatch.cli.common.open_site", raising(error))
    result = cli("rules", "list")
    assert (result.exit_code, result.stderr.count("\n"), "memory" in result.stderr) == (3, 1, True)


def test_a_fault_in_torquewatch_keeps_its_traceback(monkeypatch, capsys):
    monkeypatch.setattr("torquewatch.cli.common.open_site", raising(KeyError("odd")))
    monkeypatch.setattr(sys, "argv", ["torquewatch", "rules", "list"])
    with pytest.raises(SystemExit, match="3"):
        main()
    assert "Traceback" in capsys.readouterr().err
