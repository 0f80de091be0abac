"""Output from production sites. It is under other licences, so it lives outside the project."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers import CHECKOUT, report_from
from torquewatch.scheduler import moab, showq
from torquewatch.system.errors import ReadError
from torquewatch.torque import fulltext, xml

CAPTURES = Path(os.environ.get("TORQUEWATCH_CAPTURES", CHECKOUT.parent / "shared/captures"))
if not CAPTURES.is_dir():
    pytest.skip("TORQUEWATCH_CAPTURES names no folder of captures", allow_module_level=True)
EXPECTED = json.loads((CAPTURES / "expected.json").read_text())


def captures(*prefixes):
    return pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith(prefixes)])


def text_of(name):
    return (CAPTURES / name).read_text(errors="replace")


@captures("torque/qstat")
def test_jobs(name):
    if name.endswith(".xml"):
        jobs = xml.parse_jobs(text_of(name))
    else:
        jobs, doubtful = fulltext.parse_jobs(text_of(name))
        assert not doubtful
    assert EXPECTED[name] == {
        "jobs": len(jobs),
        "jobs_by_state": Counter(job.state for job in jobs.values()),
        "array_job_ids": [job_id for job_id in jobs if "[" in job_id],
        "held_jobs": {job.id: job.holds for job in jobs.values() if job.holds},
        "jobs_with_comment": sum(bool(job.comment) for job in jobs.values()),
    }


@captures("torque/pbsnodes")
def test_nodes(name):
    nodes = (xml if name.endswith(".xml") else fulltext).parse_nodes(text_of(name)).values()
    assert EXPECTED[name] == {
        "nodes": len(nodes),
        "nodes_by_state": Counter(node.state for node in nodes),
        "nodes_with_jobs": sum(bool(node.jobs) for node in nodes),
        "nodes_with_note": sum(bool(node.note) for node in nodes),
    }


@captures("moab/showq", "moab/mjobctl")
def test_scheduler_listings(name):
    parse = moab.parse_jobs if name.endswith(".xml") else showq.parse_showq
    jobs, expected = parse(text_of(name)).values(), EXPECTED[name]
    assert len(jobs) == expected["jobs"]
    assert Counter(job.state for job in jobs) == Counter(expected["jobs_by_state"])
    assert Counter(job.section for job in jobs) == Counter(expected["jobs_by_queue"])
    assert {job.id: [m.text for m in job.messages] for job in jobs if job.scheduler_holds} == {
        held["id"]: [m["text"] for m in held["messages"]]
        for held in expected["batch_or_defer_holds"]
    }
    assert {j.id: j.block_reason for j in jobs if j.block_reason} == expected.get(
        "block_reasons", {}
    )


def test_an_error_in_place_of_a_listing_is_no_empty_cluster():
    with pytest.raises(ReadError):
        xml.parse_nodes(text_of("torque/pbsnodes-x_6.1.2_error-unknown-node.txt"))
    with pytest.raises(ReadError):
        moab.parse_jobs(text_of("moab/client_2019_error-timeout.txt"))


@pytest.mark.parametrize(
    ("patterns", "findings"),
    [
        ("qstat-f_6.1.3*", {"scheduler-refusal": 52}),
        ("qstat-f_6.1.3* pbsnodes-a_6.1.3_gpus*", {"scheduler-refusal": 52}),
        ("qstat-f_2015*", {}),
        ("qstat-f_2014* pbsnodes-a_2014* showq_2014*", {"unknown-to-scheduler": 6}),
        # Three members ask for nine hosts of three. pbs_sched's own comment on them agrees.
        ("qstat-x_6.1.2_arrays* pbsnodes-x_6.1.2_re*", {"never-fits": 3}),
        ("qstat-x_2013*", {}),
        ("pbsnodes-a_2012*", {"node-down": 1}),
        ("pbsnodes-a_2020*", {"node-down": 4}),
        ("pbsnodes-a_6.1.3_down*", {"node-down": 1}),
    ],
)
def test_there_are_no_false_alarms(patterns, findings, tmp_path):
    for pattern in patterns.split():
        (path,) = CAPTURES.glob(f"*/{pattern}")
        shutil.copyfile(path, tmp_path / f"{path.name.partition('_')[0]}.out")
    # By today's date, every job in them has waited for years.
    found = [f["rule"] for f in report_from(tmp_path)["findings"] if f["severity"] != "note"]
    assert Counter(found) == findings


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("maui/checkjob-v_2005_rmfailure_excerpt.txt", "rm-failure"),
        ("moab/checkjob_2007_walltime-race_excerpt.txt", "walltime-race"),
    ],
)
def test_a_pasted_checkjob_is_diagnosed_as_it_stands(name, rule):
    assert [finding["rule"] for finding in report_from(CAPTURES / name)["findings"]] == [rule]
