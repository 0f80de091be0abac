"""Whatever a parser is given, it answers with a result or a clear error."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import CHECKOUT, RECORDINGS, cli
from torquewatch.cluster.job import Job
from torquewatch.system.errors import CutOffError, ReadError, TorquewatchError
from torquewatch.torque import index, qsub, server_log, xml
from torquewatch.torque.records import make_node

PIECES = [
    b"\n", b"\x00", b"\xff", b"<", b">", b"&", b" = ", b"-1", b"0", b"9" * 30, b"9" * 19,
    b"[", b"[]", b":", b",",
    b"\n\t", b"</Job>", b"\nJob Id: ", b'"', b"{", b"}", b"+", b"/", b"\xc2\xb2", b"true", b"=",
]  # fmt: skip
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)),
    min_size=1,
    max_size=6,
)


def edited(data, changes):
    for place, removed, added in changes:
        at = int(place * len(data))
        data = data[:at] + added + data[at + removed :]
    return data


@pytest.mark.parametrize(
    ("recording", "name"),
    [
        *[
            ("torque-6.1.3/rm-failure", name)
            for name in ("qstat-x-t", "pbsnodes-x", "showq", "checkjob-v/1")
        ],
        *[
            ("torque-6.1.3/never-fits", name)
            for name in ("qstat-f-t", "pbsnodes-a", "qstat-B-f", "qstat-Q-f")
        ],
        ("torque-2.5.13/arrays-stuck", "qstat-f"),
        ("composed/walltime-race", "mjobctl-diag"),
    ],
)
def test_damaged_output(recording, name, tmp_path):
    text_form = shutil.ignore_patterns(*([] if "x" in name else ["*-x*"]))
    folder = shutil.copytree(RECORDINGS / recording, tmp_path / "copy", ignore=text_form)
    original = (folder / f"{name}.out").read_bytes()

    @settings(max_examples=40)
    @given(edits)
    def check(changes):
        (folder / f"{name}.out").write_bytes(edited(original, changes))
        assert cli("report", "--from", folder).exit_code in (0, 1, 3)

    check()


@settings(max_examples=120)
@given(st.sampled_from(sorted((CHECKOUT / "rules").glob("*.toml"))), edits)
def test_damaged_rule_files(rule, changes):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder) / "torquewatch.toml").touch()
        (Path(folder) / "rules.d").mkdir()
        (Path(folder) / "rules.d" / rule.name).write_bytes(edited(rule.read_bytes(), changes))
        assert cli("rules", "test", rule.stem, config=config).exit_code in (0, 1, 2)


@given(edits)
def test_damaged_requests(changes):
    text = edited(b"nodes=2:ppn=4:gpus=1:fast+node01,mem=8gb,walltime=1:00:00", changes).decode(
        errors="replace"
    )
    result = cli("fits", "--from", RECORDINGS / "torque-6.1.3/never-fits", "-l", text)
    assert result.stdout.startswith(("yes", "no:", "cannot tell"))


@given(edits)
def test_damaged_tables_and_scripts(changes):
    def text(original):
        return edited(original, changes).decode(errors="replace")

    with contextlib.suppress(TorquewatchError):
        assert all(job_id[0].isdigit() for job_id in index.parse_ids(text(b"1.head\n2[3].head\n")))
    with contextlib.suppress(TorquewatchError):
        options = qsub.parse_directives(text(b"#PBS -l nodes=1 -q 'long'\n#PBS -N x\n"))
        assert all(option.startswith("-") for option, _ in options)


def test_no_part_of_an_xml_listing_is_taken_for_the_whole():
    whole = (RECORDINGS / "torque-6.1.3/rm-failure/qstat-x.out").read_text().rstrip()
    for length in range(1, len(whole), 7):
        with pytest.raises(CutOffError):
            xml.parse_jobs(whole[:length])


def test_entities_cannot_be_declared():
    with pytest.raises(ReadError):
        xml.parse_jobs('<!DOCTYPE Data [<!ENTITY a "b">]><Data>&a;</Data>')


def test_core_ranges_and_a_message_that_imitates_a_report():
    status = "message=ERROR: a, b,rectime=5,state=down,physmem=1kb,rectime=77"
    node = make_node("n", {"state": "down", "jobs": "0,3-5/12.head,1/13[2].head", "status": status})
    assert (node.jobs, node.rectime, node.memory) == ({"12.head": 4, "13[2].head": 1}, 77, 1024)
    assert Job("1", "R", exec_host="b/0,3-5+a/1+b/7").nodes == ("b", "a")


def test_dependencies_in_each_spelling():
    job = Job("1", "H", depend="afterok:9.head@head:15001:10.head,afterokarray:4[][2].head,on:2")
    assert [dependency.target for dependency in job.dependencies] == ["9", "10", "4[]"]


def test_the_reason_for_a_rejected_dependency_is_tied_to_its_job():
    why = "Arrays may only be given array dependencies"
    rejection = (
        f"t;0080;S;Req;req_reject;Reject reply code=15004(Invalid request MSG={why}), "
        "aux=0, type=RegisterDependency, from @head\n"
    )
    log = (
        f"{rejection}t;0008;S;Job;2.head;Job Queued at request of alice@head\n"
        "t;0008;S;Job;2.head;Dependency request for job rejected by 1[].head\n"
        f"{rejection}t;0008;S;Job;7[1].head;Dependency on job 6.head released.\n"
    )
    assert server_log.parse_rejections(log) == {"2": why, "7[]": why}
