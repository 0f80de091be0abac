"""Delivery, when the command or sendmail fails."""

import pytest

from tests.daemon.post import NOTIFY, Post
from torquewatch.daemon import notices

QUICK = {"scheduler-stalled": 'after = "0"'}


def stall_and_recover(sim, post):
    sim.stop_scheduler()
    post.polls(1)
    sim.start_scheduler()
    post.polls(1)


def test_a_failing_command_loses_nothing_and_keeps_the_order(sim, watch):
    post = Post(watch(sim, notify=NOTIFY, rules=QUICK))
    post.status = 75  # this means "queued" only from sendmail
    stall_and_recover(sim, post)
    post.polls(14)
    assert post.tries == 5, "at minutes 1, 2, 3, 5 and 9"
    post.restart()
    post.status = 0
    post.polls(2)
    assert [status for status, _, _ in post.told] == ["started", "ended"]


@pytest.mark.parametrize(("status", "tries", "mails"), [(75, 1, 1), (67, 1, 0), (1, 2, 1)])
def test_what_sendmails_exit_status_means(sim, watch, status, tries, mails):
    post = Post(watch(sim, mail={"administrator": "root"}))
    post.status = status
    post.polls(1)
    post.status = 0
    post.polls(1, every=900)
    post.restart()
    post.polls(1)
    assert (post.tries, len(post.mails)) == (tries, mails)


def test_a_mail_that_postfix_could_not_queue_is_tried_again(sim, watch):
    post = Post(watch(sim, mail={"administrator": "root"}))
    post.status, post.stderr = 75, b"sendmail: fatal: open /etc/postfix/main.cf: Permission denied"
    post.polls(1)
    post.status, post.stderr = 0, b""
    post.polls(1)
    assert (post.tries, len(post.mails)) == (2, 1)


def test_the_outbox_is_bounded(sim, watch, monkeypatch, caplog):
    monkeypatch.setattr(notices, "MOST_WAITING", 3)
    post = Post(watch(sim, notify=NOTIFY, rules=QUICK))
    post.status = 1
    for _ in range(2):
        stall_and_recover(sim, post)
    assert len(post.watcher.watchdog.journal.load_outbox().messages) == 3
    post.polls(1, every=notices.LONGEST_WAIT + 1)
    assert post.watcher.watchdog.journal.load_outbox().messages == {}
    assert "gave up on 3 undelivered messages" in caplog.text


def test_a_command_that_others_can_now_write_is_not_run(sim, watch, tmp_path, caplog):
    (command := tmp_path / "notify").touch(0o755)
    post = Post(watch(sim, notify=f"{command} secret", rules=QUICK))
    command.chmod(0o777)
    stall_and_recover(sim, post)
    assert post.tries == 0
    assert "can be written by anyone" in caplog.text
    command.chmod(0o755)
    post.status = 1
    post.polls(2)
    assert caplog.messages[-1].endswith("exited 1")
    assert "secret" not in caplog.text
