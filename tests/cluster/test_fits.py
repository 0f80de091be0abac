import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import RECORDINGS, cli

CLUSTER = RECORDINGS / "torque-6.1.3/never-fits"  # 3 nodes of 4 cores and 24 GB; node01 is fast


def fits(*words, folder=CLUSTER):
    result = cli("fits", "--from", folder, "--format", "json", *words)
    answer = json.loads(result.stdout)
    assert result.exit_code == (answer["fits"] is False)
    return answer


@pytest.mark.parametrize(
    "resources",
    [
        "nodes=6",
        "procs=100",
        "nodes=3:ppn=4",
        "nodes=2:ppn=2,mem=30gb",
        "nodes=node02+NODE01",
        "nodes=1:fast",
        "ncpus=2,pmem=20gb",
    ],
)
def test_what_runs_on_maui(resources):
    assert fits("-l", resources)["verdict"] == "yes"


@pytest.mark.parametrize(
    ("resources", "limit", "largest"),
    [
        ("nodes=48:ppn=8,mem=64gb", "ppn", "nodes=3:ppn=4"),
        ("nodes=48", "nodes", "nodes=12:ppn=1"),
        ("ncpus=8", "ppn", "nodes=1:ppn=4"),
        ("nodes=1:gpus=2", "gpus", "nodes=1:ppn=1"),
        ("nodes=2:fast:ppn=4", "nodes", "nodes=1:ppn=4:fast"),
        ("MEM=760GB", "mem", "nodes=1:ppn=1,mem=24102mb"),
        ("nodes=1:ppn=4,pmem=10gb", "pmem", "nodes=1:ppn=4,pmem=6025mb"),
    ],
)
def test_a_no_names_the_limit_and_a_request_that_fits(resources, limit, largest):
    answer = fits("-l", resources)
    assert (answer["fits"], answer["limit"], answer["largest_request"]) == (False, limit, largest)
    assert fits("-l", largest)["fits"]


@pytest.mark.parametrize(
    "words",
    [
        "-l nodes=2,partition=other",
        "-l nodes=48:ppn=x",
        "-l nodes=48#shared",
        "-l nodes=48 -L tasks=1",
        "-l nodes=48 -q a@b",
    ],
)
def test_what_is_not_understood_is_never_called_impossible(words):
    assert fits(*words.split())["verdict"] == "unknown"


def test_nodes_that_are_down_give_another_answer():
    answer = fits("-l", "nodes=3:ppn=4", folder=RECORDINGS / "torque-6.1.3/dead-node")
    assert (answer["verdict"], answer["down_nodes"]) == ("not-now", ["node01"])


def test_qsub_counts_hosts_unless_nodect_is_raised():
    assert (
        fits("-l", "nodes=6", folder=RECORDINGS / "torque-6.1.3/empty")["largest"]
        == "3 nodes of 1 core"
    )


def test_maui_runs_a_job_that_names_no_known_host_if_qsub_lets_it_in():
    assert fits("-l", "nodes=node09:ppn=5")["verdict"] == "unknown"
    assert fits("-l", "nodes=node09", folder=RECORDINGS / "torque-6.1.3/empty")["fits"] is False


def test_moab_heeds_procs():
    assert not fits("-l", "procs=100", folder=RECORDINGS / "composed/walltime-race")["fits"]


def test_queue_limits_and_routing(tmp_path):
    folder = shutil.copytree(CLUSTER, tmp_path / "c")
    up = "    enabled = True\n    started = True\n"
    (folder / "qstat-Q-f.out").write_text(
        f"Queue: batch\n    queue_type = Route\n    route_destinations = short,long\n{up}\n"
        f"Queue: short\n    resources_max.walltime = 01:00:00\n{up}\n"
        f"Queue: long\n    resources_max.walltime = 48:00:00\n    resources_max.nodect = 1\n{up}\n"
    )
    assert fits("-l", "walltime=2:00:00", folder=folder)["fits"]
    assert (
        fits("-l", "walltime=2:00:00", "-q", "short", folder=folder)["largest_request"]
        == "walltime=01:00:00"
    )
    assert not fits("-l", "walltime=2:00:00,nodes=2", folder=folder)["fits"]
    assert "'long'" in fits("-q", "lnog", folder=folder)["reason"]


@pytest.mark.parametrize(
    "saved_as", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")]
)
def test_a_scripts_directives(tmp_path, saved_as):
    script = tmp_path / "job.sh"
    script.write_bytes(
        saved_as("#PBS -N x\n\n#PBS -l nodes=48 # many\necho\n#PBS -l nodes=1\n").encode()
    )
    assert not fits(script)["fits"]
    assert fits("-l", "nodes=2", script)["fits"]


@pytest.mark.parametrize(
    ("folder", "directive", "status"),
    [
        (CLUSTER, b"nodes=48", 255),
        (CLUSTER, b"nodes=1", 0),
        (CLUSTER, b"nodes='", 0),
        ("/nonexistent", b"nodes=48", 0),
    ],
)
def test_the_filter_passes_the_script_on_unchanged(folder, directive, status):
    script = b"#PBS -l " + directive + b"\r\necho \xe9\x00"
    result = cli("fits", "--filter", "--from", folder, "--", "-N", "x", "job.sh", stdin=script)
    assert (result.exit_code, result.stdout_bytes) == (status, script)


def test_the_filter_script_lets_the_job_in_when_the_program_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [f"{tmp_path}/torquewatch"])
    (script := tmp_path / "filter").write_text(cli("export", "submit-filter").stdout)
    result = subprocess.run(
        ["sh", script, "-l", "nodes=48"], input=b"sleep 1\n", capture_output=True
    )
    assert (result.returncode, result.stdout) == (0, b"sleep 1\n")


@pytest.mark.parametrize(
    ("version", "words", "script", "status"),
    [
        ("2.5.13", "-F x.bam -q 30", b"", 0),
        ("4.2.10", "-o my file -l nodes=48", b"", 0),
        ("4.2.10", "-l nodes=48 -o out", b"", 255),
        ("6.1.3", "-o out -l nodes=48", b"", 255),
        ("6.1.3", "-I run -q 30 -x", b"", 0),
        ("6.1.3", "-F x -C y", b"y -l nodes=48\n", 0),
        ("6.1.3", "", b"\xef\xbb\xbf#PBS -l nodes=48\n", 0),
        ("2.5.13", "", b"#PBS -l nodes=1\n#PBS -l nodes=48\n", 0),
        ("4.2.10", "", b"#PBS -l nodes=1\n#PBS -l nodes=48\n", 255),
        ("", "", b"#PBS -l nodes=1\n#PBS -l nodes=48\n", 0),
        ("", "", b"#PBS -l nodes=48\n#PBS -l nodes=1\n", 0),
    ],
)
def test_the_filter_reads_options_as_that_version_does(tmp_path, version, words, script, status):
    server = shutil.copytree(CLUSTER, tmp_path / "c") / "qstat-B-f.out"
    said = f"    pbs_version = {version}\n" * bool(version)
    server.write_text(re.sub(r".*pbs_version.*\n", said, server.read_text()))
    result = cli("fits", "--filter", "--from", server.parent, "--", *words.split(), stdin=script)
    assert result.exit_code == status


@pytest.mark.parametrize("resources", ["mem=760gb", "pmem=760gb", "nodes=node09"])
def test_without_a_known_scheduler_only_what_none_would_run_is_impossible(tmp_path, resources):
    folder = shutil.copytree(CLUSTER, tmp_path / "c", ignore=shutil.ignore_patterns("show*"))
    assert fits("-l", resources, folder=folder)["verdict"] == "unknown"
    assert fits("-l", "nodes=48", folder=folder)["verdict"] == "never"


def test_a_job_that_asks_for_nodes_gets_no_default_for_cores(tmp_path):
    folder = shutil.copytree(CLUSTER, tmp_path / "c")
    (folder / "qstat-Q-f.out").write_text(
        "Queue: batch\n    resources_default.ncpus = 8\n    enabled = True\n    started = True\n"
    )
    assert fits("-l", "nodes=1", folder=folder)["fits"]
