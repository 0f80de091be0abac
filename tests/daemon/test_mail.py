from email import message_from_bytes, policy

from tests.helpers import failed_stage_in
from torquewatch.daemon.mail import send_mail
from torquewatch.system.process import Result


class Mailbox:
    def __init__(self, watcher):
        self.watcher, self.messages, self.status = watcher, [], 0
        run = watcher.run
        watcher.run = lambda argv, timeout, stdin=b"": (
            self._deliver(argv, stdin)
            if argv[0].endswith("sendmail")
            else run(argv, timeout, stdin)
        )

    def _deliver(self, argv, data):
        if not self.status:
            self.messages.append((argv[1:], message_from_bytes(data, policy=policy.default)))
        return Result(argv, self.status)

    def polls(self, minutes):
        for _ in range(minutes):
            self.watcher.lab.clock.sleep(60)
            watchdog = self.watcher.watchdog
            watchdog.poll(after=lambda poll, watchdog=watchdog: send_mail(watchdog, poll))


def test_an_owner_gets_one_digest_and_no_repeat(sim, watch):
    jobs = [failed_stage_in(sim) for _ in range(3)]
    box = Mailbox(watch(sim, mail={"owners": True, "domain": "example.org"}))
    box.polls(60)
    assert box.messages == [], "nothing is sent while it is still being retried"
    box.polls(150)
    box.watcher.restart()
    box.polls(60)
    ((arguments, message),) = box.messages
    assert arguments == ("-i", "--", "alice@example.org")
    assert all(f"qrls {job}" in message.get_content() for job in jobs)


def test_an_owner_hears_of_a_requeue(sim, watch):
    sim.start("bob")
    sim.crash("node03")
    box = Mailbox(watch(sim, mail={"owners": True}))
    box.polls(15)
    assert ["it was requeued" in message.get_content() for _, message in box.messages] == [True]


def test_users_text_adds_no_header_or_recipient(sim, watch):
    assert sim.run("alice", "qsub", "-W", "stagein=a@head:/x\n.\nBcc: eve@example.org\n\n").ok
    failed_stage_in(sim, "-oQ/tmp")
    box = Mailbox(watch(sim, allow=[], mail={"owners": True}))
    box.polls(10)
    ((arguments, message),) = box.messages
    assert (arguments[-1], message["Bcc"]) == ("alice", None)
    assert "\nBcc" not in message.get_content()


def test_mail_that_was_refused_is_tried_again(sim, watch):
    failed_stage_in(sim)
    box = Mailbox(watch(sim, allow=[], mail={"owners": True}))
    box.status = 75
    box.polls(10)
    box.status = 0
    box.polls(40)
    assert len(box.messages) == 1


def test_the_daily_digest_of_a_dry_run_shows_what_would_be_done(sim, watch):
    job = failed_stage_in(sim)
    sim.clock.sleep(400)
    box = Mailbox(watch(sim, allow=[], mail={"administrator": "root"}))
    box.polls(30)
    ((_, message),) = box.messages
    assert "stage-in-failed: 1 would have been repaired" in message.get_content()
    assert f"would run: qhold -h o {job}" in message.get_content()
    sim.clock.sleep(86400)
    box.polls(2)
    assert len(box.messages) == 2
