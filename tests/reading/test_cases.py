"""Situations that people have reported, and saved output as people really paste it."""

import json
import re
import shutil

import pytest

from tests.helpers import CHECKOUT, RECORDINGS, cli, report_from

CASES = CHECKOUT / "tests/data/cases"
# The findings, and words that one of them must say in its summary or its advice.
ANSWERS = {
    "array-parent-running": ("orphaned-array 7[]", "no members"),
    "array-slots-never-released": ("array-stalled 11[], stuck-exiting 1", "qalter -t 99999%N"),
    "array-userhold-in-moab": ("unknown-to-scheduler 7[]", r"mjobctl -u user '^7\[[0-9]+\]$'"),
    "capture-loses-dead-maui": ("scheduler-stalled cluster", "does not answer"),
    "down-but-reporting": ("node-down node03, queue-stopped 1, rm-failure 2", "reported 4 s ago"),
    "fits-vmem": ("never-fits 51", "for vmem, it asks for 32 GB"),
    "job-script-missing": ("rm-failure 1", "script is still in server_priv/jobs"),
    "jobs-joined-by-plus": ("", ""),
    "maui-queue-stopped": ("queue-stopped 1, rm-failure 2", "qstart short"),
    "mom-lost-job": ("lost-by-node 9", "node03 is up and does not list it"),
    "no-scheduler-running": ("scheduler-stalled cluster", "See that one runs"),
    "nodes-never-joined": ("no-usable-node cluster, node-down node01", "offline by itself"),
    "offline-no-note": ("offline-without-note node03, offline-without-note node04", "no note"),
    "output-undelivered": ("output-not-delivered 1", "undelivered folder"),
    "over-maui-hard-limit": ("over-hard-limit 1", "needs 8 of MAXPROC"),
    "planned-maintenance": ("", ""),
    "queue-neednodes": ("never-fits 7", "its queue needs nodes with debug"),
    "queued-for-600-days": ("queued-for-weeks 5", "600 days"),
    "queued-job-holds-cores": ("idle-job-holds-cores 5", "node02"),
    "refusal-wrong-advice": ("scheduler-refusal 5", "request less"),
    "reservation-left-behind": ("endless-reservation 1", "releaseres maint.0"),
    "route-deadlock": ("cannot-be-routed 9", "max_user_queuable of 1, taken by job 10"),
    "sched-nodect-limit": ("", ""),
    "sched-not-woken": ("scheduler-stalled cluster", "pbs_server has not been calling it"),
    "sched-queue-stopped": ("queue-stopped 4", "qstart short"),
    "showq-alone": ("", ""),
    "starting-for-hours": ("stuck-starting 5", "(which does not list it) for 12 h"),
    "transit": ("stuck-starting 5", "in transit"),
    "waits-for-memory": ("", ""),
}


def keys(report):
    return sorted(f"{f['rule']} {f['subject'].removesuffix('.head')}" for f in report["findings"])


@pytest.mark.parametrize("case", ANSWERS)
def test_the_report_names_the_cause(case):
    result = cli("report", "--from", CASES / case, "--format", "json")
    report, (expected, words) = json.loads(result.stdout), ANSWERS[case]
    assert ", ".join(keys(report)) == expected
    assert words in " ".join(f"{f['summary']} {f['advice']}" for f in report["findings"])
    assert result.exit_code == any(f["severity"] != "note" for f in report["findings"])


@pytest.mark.parametrize(
    ("case", "job", "words"),
    [
        ("array-userhold-in-moab", "7[]", "7[0]: a user hold in the scheduler"),
        ("array-userhold-in-moab", "7[1]", "unknown-to-scheduler (7[].head)"),
        ("no-scheduler-running", "1", "scheduler-stalled (cluster)"),
        ("output-undelivered", "1", "it is on node01, in TORQUE's undelivered folder"),
        ("over-maui-hard-limit", "3", "user bob may have 4 cores running and has 3"),
        ("planned-maintenance", "1", "slip in before that: qalter -l walltime=03:"),
        ("planned-maintenance", "1", "3 nodes (node01, node02, node03): reserved before"),
        ("planned-maintenance", "1", "expects it to start at"),
        ("queued-for-600-days", "5", "no cause was found"),
        ("sched-nodect-limit", "8", "resources_available.nodect: queue batch has 2, and 2 are in"),
        ("waits-for-memory", "5", "memory: running jobs have asked for too much"),
    ],
)
def test_explain_answers_the_ticket(case, job, words):
    assert words in cli("explain", job, "--from", CASES / case).stdout


def test_explain_reassures_nobody_without_evidence():
    text = cli("explain", "5", "--from", CASES / "queued-for-600-days").stdout
    assert "tracejob 5" in text and "checked" in text
    assert "Wait" not in text and "Nothing is needed" not in text


def test_what_is_critical_leads_the_report():
    lines = cli("report", "--from", CASES / "nodes-never-joined").stdout.splitlines()
    assert lines[2].startswith("CRITICAL no-usable-node")


@pytest.mark.parametrize(
    ("case", "options", "answer"),
    [
        ("fits-vmem", "-l nodes=1:ppn=16,vmem=32gb", "no: for vmem"),
        ("fits-vmem", "-l nodes=1:ppn=16,vmem=16gb", "yes"),
        ("fits-gives-up-early", "-l nodes=8:ppn=8 -l partition=big", "no: it asks for 8 nodes"),
        ("fits-gives-up-early", "-l nodes=8 -W x=NACCESSPOLICY:SINGLEJOB", "no: it asks for 8"),
        ("fits-gives-up-early", "-l nodes=2 -l partition=big", "cannot tell"),
        ("queue-neednodes", "-q debug", "no: its queue needs nodes with debug"),
    ],
)
def test_fits(case, options, answer):
    assert cli("fits", "--from", CASES / case, *options.split()).stdout.startswith(answer)


def edited(tmp_path, source, name, edit):
    shutil.copytree(source, folder := tmp_path / "saved")
    (folder / name).write_text(edit((folder / name).read_text()))
    return folder


def test_a_ghost_queue_takes_no_job(tmp_path):
    def as_a_ghost(text):
        return text.replace("    enabled", "    ghost_queue = True\n    enabled")

    folder = edited(tmp_path, CASES / "fits-vmem", "qstat-Q-f.out", as_a_ghost)
    assert "ghost_queue" in cli("fits", "--from", folder, "-l", "nodes=1").stdout


def test_memory_that_a_down_node_does_not_report_is_unknown(tmp_path):
    def without_node03(text):
        node03 = r"(<name>node03</name><state>)free(.*?)<status>.*?</status>"
        return re.sub(node03, r"\1down\2", text)

    folder = edited(tmp_path, CASES / "fits-vmem", "pbsnodes-x.out", without_node03)
    assert cli("fits", "--from", folder, "-l", "mem=900gb").stdout.startswith("cannot tell: only")


PASTED = {
    "expand": lambda line: line.expandtabs(),
    "double-spaced": lambda line: f"{line}\n",
    "trailing spaces": lambda line: f"{line}  ",
    "no indent": lambda line: line.lstrip(" "),
    "unexpand": lambda line: re.sub("^    ", "\t", line),
    "indented": lambda line: f"    {line}",
    "quoted": lambda line: f"> {line}",
    "quoted and expanded": lambda line: f"> > {line.expandtabs()}".rstrip(),
    "Windows": lambda line: f"{line}\r",
}


def as_text_only(tmp_path, recording):
    ignored = shutil.ignore_patterns("*-x*", "qselect*")
    return shutil.copytree(RECORDINGS / recording, tmp_path / "text", ignore=ignored)


@pytest.mark.parametrize("form", PASTED)
@pytest.mark.parametrize(
    "recording", ["torque-6.1.3/stage-in", "torque-6.1.3/dead-node", "torque-6.1.3/rm-failure"]
)
def test_pasted_text_gives_the_clean_files_findings(tmp_path, recording, form):
    clean = report_from(folder := as_text_only(tmp_path, recording))
    for path in folder.rglob("*.out"):
        lines = path.read_text().splitlines()
        path.write_text("".join(f"{PASTED[form](line)}\n" for line in lines))
    assert clean["findings"] and report_from(folder) == clean


@pytest.mark.parametrize("name", ["qstat-f*.out", "pbsnodes-a.out"])
def test_an_emptied_file_is_no_empty_cluster(tmp_path, name):
    for path in (folder := as_text_only(tmp_path, "torque-6.1.3/stage-in")).glob(name):
        path.write_text("")
    assert cli("report", "--from", folder).exit_code == 3


def test_a_list_of_only_the_blocked_jobs_does_not_pass_for_the_whole_queue(tmp_path):
    def blocked_only(text):
        return text[text.index("BLOCKED JOBS") :]

    folder = edited(tmp_path, CASES / "waits-for-memory", "showq.out", blocked_only)
    assert (cli("report", "--from", folder).exit_code, report_from(folder)["findings"]) == (3, [])


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (RECORDINGS / "torque-6.1.3/stage-in/qstat-f.out", ["stage-in-failed 1"]),
        (CASES / "transit/qstat-x-t.out", ["stuck-starting 5"]),
        (CASES / "nodes-never-joined/pbsnodes-x.out", ["node-down node01"]),
        (CASES / "job-script-missing/checkjob-v/1.out", ["rm-failure 1"]),
    ],
)
def test_one_file_is_enough(tmp_path, path, found):
    assert keys(report_from(shutil.copy(path, tmp_path / "from a mail.txt"))) == found


def test_a_file_of_another_kind_is_named(tmp_path):
    (path := tmp_path / "job.sh").write_text("#!/bin/sh\n")
    result = cli("report", "--from", path)
    assert result.exit_code == 3 and "is no output of qstat" in result.stderr
