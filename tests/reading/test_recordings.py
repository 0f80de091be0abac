"""Real TORQUE's output, and the simulator's likeness to it."""

import json
import re
import shlex
import shutil

import pytest

from tests.helpers import RECORDINGS, report_from
from tests.lab.simulated import SimulatedLab
from torquewatch.reading.saved import read_saved

EXPECTED = json.loads((RECORDINGS / "expected.json").read_text())


def check(report, expected):
    findings = report["findings"]
    assert report["jobs"] == expected["jobs"]
    for rule, subjects in expected.get("found", {}).items():
        assert set(subjects) <= {f["subject"] for f in findings if f["rule"] == rule}
    assert not {f["subject"] for f in findings} & set(expected.get("healthy", ()))
    for finding in findings:
        if finding["subject"] in expected.get("untouched", ()) and finding["decision"] == "repair":
            assert all(command[2].startswith("comment=") for command in finding["commands"])
    assert len({f["subject"] for f in findings}) == len(findings), "one cause, one finding"


def copy_of(name, folder, without=""):
    ignore = shutil.ignore_patterns(*without.split())
    return shutil.copytree(RECORDINGS / name, folder / "copy", ignore=ignore)


@pytest.mark.parametrize("name", EXPECTED)
def test_every_verdict_holds(name):
    check(report_from(RECORDINGS / name), EXPECTED[name])


@pytest.mark.parametrize("name", EXPECTED)
def test_every_verdict_holds_from_text_alone(name, tmp_path):
    check(report_from(copy_of(name, tmp_path, "qstat-x* pbsnodes-x*")), EXPECTED[name])


@pytest.mark.parametrize(
    "name", [name for name in EXPECTED if "awkward" not in name and "composed" not in name]
)
def test_text_and_xml_give_the_same_jobs(name, tmp_path):
    def essentials(snapshot):
        jobs = snapshot.jobs.values()
        return {
            j.id: (j.state, j.substate, j.ctime, j.exec_host, j.depend, j.resources) for j in jobs
        }

    as_text = read_saved(copy_of(name, tmp_path, "qstat-x* pbsnodes-x*"))
    assert essentials(as_text) == essentials(read_saved(RECORDINGS / name))


@pytest.mark.parametrize(
    ("name", "subject", "command"),
    [
        ("torque-6.1.3/stage-in", "1.head", ["qhold", "-h", "o", "1.head"]),
        ("composed/walltime-race", "2.head", ["mjobctl", "-u", "batch", "2"]),
        ("composed/walltime-race", "11.head", ["mjobctl", "-u", "batch", "11"]),
    ],
)
def test_two_hours_later_the_repair_is_due(name, subject, command, tmp_path):
    folder = copy_of(name, tmp_path)
    (folder / "taken-at").write_text(str(int(read_saved(folder).taken_at) + 7200))
    (finding,) = [f for f in report_from(folder)["findings"] if f["subject"] == subject]
    assert (finding["decision"], finding["commands"][0]) == ("repair", command)


def test_one_look_cannot_tell_that_an_orphans_tasks_have_run(tmp_path):
    folder = copy_of("torque-2.5.13/array-orphan", tmp_path)
    (folder / "taken-at").write_text(str(int(read_saved(folder).taken_at) + 7200))
    (finding,) = [f for f in report_from(folder)["findings"] if f["subject"] == "1[].head"]
    assert (finding["decision"], finding["commands"]) == ("tell", [])
    assert "never seen" in finding["reason"]


@pytest.mark.parametrize("version", ["6.1.3", "2.5.13"])
def test_forged_text_is_named_and_yields_no_finding(version, tmp_path):
    report = report_from(copy_of(f"torque-{version}/awkward-text", tmp_path, "qstat-x*"))
    (line,) = [line for line in report["unknown"] if line.startswith("untrustworthy")]
    assert {"1.head", "7.head", "9.head"} <= set(re.findall(r"\d+\.head", line))
    assert report["findings"] == []


def test_one_file_gives_a_report_that_names_what_it_lacked(tmp_path):
    shutil.copy(RECORDINGS / "torque-6.1.3/stage-in/qstat-f.out", tmp_path)
    report = report_from(tmp_path)
    assert [f["rule"] for f in report["findings"]] == ["stage-in-failed"]
    assert any(
        line.startswith("nodes:") and "job-on-dead-node" in line for line in report["unknown"]
    )


def test_hidden_members_make_no_orphans(tmp_path):
    folder = copy_of("torque-6.1.3/arrays-healthy", tmp_path, "*-t.out")
    assert report_from(folder)["findings"] == []


def test_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    folder = copy_of("torque-6.1.3/rm-failure", tmp_path, "qstat-x* pbsnodes-x*")
    clean = report_from(folder)
    for path in [*folder.rglob("*.out"), folder / "taken-at"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert report_from(folder) == clean


_ENTRY = re.compile(r"^(?:# (\w+) is off|(\w+)\$ (.*)\n((?:(?!\w+\$ |# ).*\n)*))", re.MULTILINE)
_REPLAYED = ("qhold", "qrls", "qalter", "qrerun", "qdel", "qrun", "sethold", "releasehold")


@pytest.mark.parametrize(
    "transcript",
    [
        "torque-6.1.3/stage-in", "torque-6.1.3/dead-node", "torque-6.1.3/scheduler-holds",
        "torque-6.1.3/dependants", "torque-2.5.13/stage-in", "torque-2.5.13/dependants",
    ],
)  # fmt: skip
def test_the_simulator_answers_as_the_transcripts_do(transcript):
    old = "2.5.13" in transcript
    lab = SimulatedLab("2.5.13", "none") if old else SimulatedLab()
    compared = 0
    for node, user, line, answer in _ENTRY.findall((RECORDINGS / f"{transcript}.txt").read_text()):
        script, piped, command = line.rpartition(" | qsub")
        if node:
            lab.crash(node)
        elif piped or (line.split()[0] in _REPLAYED and "$(" not in line):
            result = lab.run(user, *shlex.split(f"qsub {command}" if piped else line), stdin=script)
            status = f"[exit {result.status}]" * bool(result.status)
            assert f"{result.said} {status}".split() == answer.split(), line
            compared += 1
        lab.clock.sleep(5)
    assert compared >= 6
