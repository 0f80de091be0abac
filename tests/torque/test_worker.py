"""The real worker as a child process, on stand-ins for libtorque and pbs_python."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import require
from torquewatch.cluster.job_table import JobTable
from torquewatch.reading.readers import choose_reader
from torquewatch.settings.config import Config
from torquewatch.site import Site
from torquewatch.system.errors import ConfigError, ReadError
from torquewatch.system.process import Commands, Result, SystemRunner
from torquewatch.torque.library import WORKER, LibraryReader
from torquewatch.watchdog import Watchdog

HERE = Path(__file__).parent
QUEUE = [
    b"1.head\tjob_state=R\tmtime=100\tResource_List.nodes=2:ppn=4\tVariable_List=KEY=secret",
    b"2.head\tjob_state=H\tmtime=200\tAccount_Name= latin\xe9\x1b\tJob_Name=" + b"x" * 10**5,
    b"3[].head\tjob_state=Q\tmtime=100\tjob_array_request=1-2%1\tVariable_List=KEY=secret",
    b"3[1].head\tjob_state=Q\tmtime=100",
]


@pytest.fixture(scope="module")
def torque(tmp_path_factory):
    """An installation whose qselect uses the stand-in, and whose qstat is a script."""
    require("cc")
    folder = tmp_path_factory.mktemp("torque")
    library = folder / "libtorque.so.2"
    shared = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    subprocess.run(["cc", *shared, HERE / "libtorque.c", "-o", library], check=True)
    main = b'int pbs_connect(char *); int main(void) { return pbs_connect("x"); }'
    linked = ["-x", "none", library, f"-Wl,-rpath,{folder}", "-o", folder / "qselect"]
    subprocess.run(["cc", "-x", "c", "-", *linked], input=main, check=True)
    (folder / "qstat").write_text("#!/bin/sh\nexit 1\n")
    (folder / "qstat").chmod(0o755)
    shutil.copy(HERE / "fake_pbs.py", folder / "pbs.py")
    return folder


@pytest.fixture
def queue(tmp_path, monkeypatch, torque):
    monkeypatch.setenv("QUEUE", str(path := tmp_path / "queue"))
    monkeypatch.setenv("PYTHONPATH", str(torque))
    monkeypatch.chdir(tmp_path)
    path.write_bytes(b"\n".join(QUEUE) + b"\n")
    return path


@pytest.fixture(params=["libtorque", "pbs_python"])
def reader(request, torque, queue):
    libraries = [str(torque / "libtorque.so.2")] if request.param == "libtorque" else []
    return LibraryReader(Commands(SystemRunner(), 60), libraries)


def test_every_job_and_parent_is_read(reader):
    listing = reader.everything()
    assert set(listing.ids) == {"1.head", "2.head", "3[1].head"}
    assert listing.jobs["1.head"].resources == (("nodes", "2:ppn=4"),)
    assert listing.jobs["2.head"].account == "latin\ufffd\ufffd"
    assert listing.parents["3[].head"].array_request == "1-2%1"


def test_only_what_changed_or_was_asked_for_is_read_again(reader, queue):
    known = JobTable(reader.everything().jobs)
    queue.write_bytes(b"\n".join([*QUEUE[1:], b"4.head\tjob_state=Q\tmtime=300"]) + b"\n")
    listing = reader.changes(known, 250, ["3[1].head", "1.head"], 0)
    assert set(listing.ids) == {"2.head", "3[1].head", "4.head"}
    assert listing.jobs.keys() == {"4.head", "3[1].head"}


def test_no_environment_or_huge_value_leaves_the_worker(reader, monkeypatch):
    outputs, run = [], SystemRunner.run
    monkeypatch.setattr(SystemRunner, "run", lambda *a: outputs.append(run(*a)) or outputs[-1])
    reader.everything()
    assert b"secret" not in outputs[0].stdout and len(outputs[0].stdout) < 10_000


def test_a_short_id_finds_its_job(reader):
    assert reader.jobs(["2", "1.he", "9"]).keys() == {"1.head", "2.head"}
    assert (reader.members("3[]"), reader.members("9[]")) == ({}, None)


def test_a_server_that_is_down_is_no_empty_queue(reader, queue):
    queue.unlink()
    with pytest.raises(ReadError, match="error 111"):
        reader.everything()


def test_a_crash_or_hang_in_libtorque_fails_one_read(reader):
    with pytest.raises(ReadError):
        reader.jobs(["666.head"])
    assert reader.jobs(["1.head"])
    reader.commands = Commands(SystemRunner(), 1)
    with pytest.raises(ReadError, match="did not answer in time"):
        reader.jobs(["999.head"])


def test_the_library_is_the_one_that_the_sites_commands_use(torque, queue):
    reader, why = choose_reader(Config(), Commands(SystemRunner([str(torque)]), 60))
    assert why == f"qselect uses {torque}/libtorque.so.2"
    assert reader.jobs(["1.head"])


def test_libtorque_gets_the_sites_copy_of_a_library_that_python_also_has(queue, tmp_path):
    """The archive has its own libz, libcrypto and libgcc_s, which may not suit libtorque."""

    def build(name, source, *words):
        argv = ["cc", "-fPIC", "-x", "c", "-", "-x", "none", *words, "-o", tmp_path / name]
        subprocess.run(argv, input=source, text=True, check=True)
        return tmp_path / name

    libz = build("libz.so.1", "int only_here;", "-shared", "-Wl,-soname,libz.so.1")
    needs_it = "extern int only_here; int *needed = &only_here;"
    parts = HERE / "libtorque.c", libz, "-shared", "-Wl,-soname,libtorque.so.2"
    library = build("libtorque.so.2", needs_it, *parts)
    main = 'int pbs_connect(char *); int main(void) { return pbs_connect("x"); }'
    build("qstat", main, library, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    reader, _ = choose_reader(Config(), Commands(SystemRunner([str(tmp_path)]), 60))
    assert (reader.name, "1.head" in reader.everything().jobs) == ("libtorque", True)


def test_an_armed_daemon_loads_no_library_that_others_can_write(torque, request):
    request.addfinalizer(lambda: (torque / "libtorque.so.2").chmod(0o755))
    (torque / "libtorque.so.2").chmod(0o757)
    commands = Commands(SystemRunner([str(torque)]), 60)
    reader, why = choose_reader(Config(allow=("hold",)), commands)
    assert reader.name == "commands" and "can be written by anyone" in why
    with pytest.raises(ConfigError, match="can be written by anyone"):
        choose_reader(Config(allow=("hold",), reader="libtorque"), commands)


def test_the_commands_take_over_from_a_library_that_cannot_be_loaded(sim):
    class Runner:
        def run(self, argv, timeout, stdin=b""):
            real = SystemRunner() if WORKER in argv else sim.runner("root")
            return real.run(argv, timeout, stdin)

    job = sim.submit("alice")
    cluster = Watchdog(Site(Config(), {}), Runner(), sim.clock, "root@head").cluster
    assert job in cluster.read().jobs
    assert cluster.choice.reader.name == "commands" and "/simulated/" in cluster.choice.why


def test_a_cut_off_answer_is_no_shorter_queue(sim):
    class Runner:
        def run(self, argv, timeout, stdin=b""):
            return Result(argv, 0, sim.runner("root").run(argv, timeout, stdin).stdout[:-9])

    sim.submit("alice")
    with pytest.raises(ReadError, match="cut off"):
        LibraryReader(Commands(Runner(), 60)).everything()
