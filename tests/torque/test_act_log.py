"""Reading who did what from the server's log files."""

import time

import pytest

from torquewatch.cluster.acts import Act
from torquewatch.torque import act_log
from torquewatch.torque.act_log import ActLog

NOON = 1798891200  # 2027-01-02
DAY = 86400


def line(text, job="7.head", at=NOON, version=6):
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(at))
    start = f"{stamp}.941;08;PBS_Server.24" if version == 6 else f"{stamp};0008;PBS_Server"
    return f"{start};Job;{job};{text}\n"


HELD = line("Holds o set at request of root@head")
DELETED = line("Job deleted at request of alice@head")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def kinds(acts):
    return [act.kind for act in acts.on("7.head")]


@pytest.mark.parametrize("version", [2, 6])
def test_each_kind_of_line(tmp_path, version):
    said = ("Holds uo set", "Job Modified", "Holds o released", "Job Run", "Job deleted")
    lines = [line(f"{text} at request of bob@login1", version=version) for text in said]
    (tmp_path / "20270102").write_text("".join(lines))
    assert ActLog(tmp_path).read(NOON, NOON).on("7.head.example.org") == [
        Act("hold", NOON, "bob@login1", "uo"),
        Act("change", NOON, "bob@login1"),
        Act("release", NOON, "bob@login1", "o"),
        Act("delete", NOON, "bob@login1"),
    ]


def test_a_half_written_line_is_read_once_it_is_whole(tmp_path):
    log, today = ActLog(tmp_path), tmp_path / "20270102"
    today.write_text(HELD + DELETED[:-8])
    assert kinds(log.read(NOON, NOON)) == ["hold"]
    append(today, DELETED[-8:])
    assert log.read(NOON, NOON).on("7")[-1].who == "alice@head"
    assert kinds(log.read(NOON, NOON)) == ["hold", "delete"]


def test_a_file_that_the_server_rolls_over_loses_no_line(tmp_path):
    log, today = ActLog(tmp_path), tmp_path / "20270102"
    today.write_text(HELD)
    log.read(NOON, NOON)
    append(today, line("Job Modified at request of root@head"))
    today.rename(tmp_path / "20270102.1")
    today.write_text(DELETED)
    for reader in (log, ActLog(tmp_path)):
        acts = reader.read(NOON, NOON)
        assert (kinds(acts), acts.covers(NOON)) == (["hold", "change", "delete"], True)


@pytest.mark.parametrize(
    ("names", "fault"),
    [
        (["20270102"], "20270101 is missing"),
        (["20270101.gz", "20270102"], "20270101.gz is compressed"),
        (["20270101"], "20270102 is missing"),
    ],
)
def test_a_day_that_cannot_be_read_is_not_taken_for_quiet(tmp_path, names, fault):
    for name in names:
        (tmp_path / name).write_text(HELD)
    acts = ActLog(tmp_path).read(NOON - DAY, NOON)
    assert not acts.covers(NOON - DAY)
    assert fault in acts.fault


def test_a_file_that_was_emptied_is_not_taken_for_whole(tmp_path):
    log, today = ActLog(tmp_path), tmp_path / "20270102"
    today.write_text(HELD * 2)
    assert log.read(NOON, NOON).covers(NOON)
    today.write_text(DELETED)
    assert not log.read(NOON, NOON).covers(NOON)


def test_a_log_past_the_limits_is_not_taken_for_whole(tmp_path, monkeypatch):
    (tmp_path / "20270102").write_text(HELD * 10)
    assert not ActLog(tmp_path).read(NOON - 20 * DAY, NOON).covers(NOON - 20 * DAY)
    monkeypatch.setattr(act_log, "_CHUNK", len(HELD))
    monkeypatch.setattr(act_log, "MOST_BYTES", 6 * len(HELD))
    log = ActLog(tmp_path)
    assert "more than the limit" in log.read(NOON, NOON).fault
    assert log.read(NOON, NOON).covers(NOON)


def test_a_jobs_name_is_no_line_of_its_own(tmp_path):
    forged = line(f"Job Queued at request of eve@head, job name = {DELETED.strip()}", job="8.head")
    (tmp_path / "20270102").write_bytes(forged.encode() + b"\xe9\x00\n" + HELD.encode())
    assert kinds(ActLog(tmp_path).read(NOON, NOON)) == ["hold"]


def test_a_later_days_file_gives_only_its_deletes_until_that_day_comes(tmp_path):
    log = ActLog(tmp_path)
    (tmp_path / "20270101").touch()
    (tmp_path / "20270102").write_text(HELD + DELETED)
    assert kinds(log.read(NOON - DAY, NOON - DAY)) == ["delete"]
    assert "hold" in kinds(log.read(NOON - DAY, NOON))
