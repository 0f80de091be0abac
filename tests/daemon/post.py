"""A watcher's notices, delivered to lists instead of sendmail and the notify command."""

import json
from email import message_from_bytes, policy

from torquewatch.daemon.courier import Courier
from torquewatch.daemon.notices import CHANNELS, Notices
from torquewatch.system.process import Result

NOTIFY = "/usr/bin/true"


class Post:
    def __init__(self, watcher):
        self.watcher, self.mails, self.notified = watcher, [], []
        self.status, self.cut, self.tries, self.stderr = 0, "", 0, b""
        self.notices = None
        self.restart()

    def restart(self):
        self.watcher.restart()
        self.reopen()

    def reopen(self):
        if self.notices:
            self.notices.close()
        config, clock = self.watcher.site.config, self.watcher.lab.clock
        self.notices = Notices(config.state_dir, clock)
        self.courier = Courier(self.notices, config, clock, self)

    def run(self, argv, timeout, stdin=b""):
        self.tries += 1
        if self.status in (0, 75) and not self.stderr and argv[0].endswith("sendmail"):
            assert argv[1:-1] == ["-i", "--"]
            self.mails.append((argv[-1], message_from_bytes(stdin, policy=policy.default)))
        elif not self.status:
            self.notified.append(json.loads(stdin))
        return Result(argv, self.status, stderr=self.stderr, cut=self.cut)

    def polls(self, count, every=60):
        for _ in range(count):
            self.watcher.lab.clock.sleep(every)
            self.send(self.watcher.poll())

    def send(self, poll):
        self.notices.write(self.watcher.site, poll)
        for channel in CHANNELS:
            self.courier.deliver(channel)

    def record(self, *events):
        """Writes events into the journal, as another process would."""
        journal = self.watcher.watchdog.journal
        journal.save(journal.load(), events)

    @property
    def told(self):
        return [(notice["status"], notice["rule"], notice["subject"]) for notice in self.notified]

    def texts(self, address):
        return [mail.get_content() for to, mail in self.mails if to == address]
