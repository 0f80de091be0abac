"""Hands the outbox's messages to sendmail and to the notify command, off the poll's thread."""

import os
import threading
import time
from dataclasses import dataclass

from torquewatch.daemon.log import log
from torquewatch.daemon.notices import CHANNELS, Notices, is_wanted
from torquewatch.journal.outbox import Channel, Message
from torquewatch.settings.config import Config
from torquewatch.settings.permissions import unsafe_command
from torquewatch.system.clock import Clock
from torquewatch.system.process import Result, Runner, SystemRunner
from torquewatch.system.text import span

_FIRST_WAIT, _LONGEST_WAIT = 30, 900
_LOOK_EVERY = 5
_TIME_TO_FINISH = 5  # after SIGTERM. A message that is cut off is sent at the next start


@dataclass(frozen=True)
class _Retry:
    at: float  # by the monotonic clock
    wait: float


class Courier:
    """Each channel has a thread, so that a hung sendmail or a flood to owners delays no other."""

    def __init__(
        self, notices: Notices, config: Config, clock: Clock, runner: Runner | None = None
    ) -> None:
        self.config = config
        self._notices, self._clock, self._runner = notices, clock, runner
        self._retries: dict[Channel, dict[str, _Retry]] = {channel: {} for channel in CHANNELS}
        self._woken = {channel: threading.Event() for channel in CHANNELS}
        self._stopping, self._give_up = False, threading.Event()
        self._threads = [threading.Thread(target=self._serve, args=[c]) for c in CHANNELS]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        for woken in self._woken.values():
            woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        deadline = time.monotonic() + _TIME_TO_FINISH
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._give_up.set()
        for thread in self._threads:
            thread.join()

    def deliver(self, channel: Channel) -> None:
        """Tries each of the channel's messages whose time has come, the oldest first."""
        messages = self._notices.outbox.messages
        retries = {key: retry for key, retry in self._retries[channel].items() if key in messages}
        self._retries[channel], held_up = retries, set()
        for key, message in sorted(messages.items()):
            topic, retry = (message.to, message.about), retries.get(key)
            if message.channel != channel or not is_wanted(message, self.config):
                continue
            if self._stopping or topic in held_up or (retry and self._clock.monotonic() < retry.at):
                held_up.add(topic)
            elif _is_settled(message, result := self._hand_over(message)):
                # A deletion rests on the warning, so a mail that may be queued is not enough.
                self._notices.remove(key, message.warns_of if result.ok else ())
            else:
                held_up.add(topic)
                wait = 2 * retry.wait if retry else _FIRST_WAIT
                # A sendmail that hangs may have taken the mail, so each try may be a repeat.
                if channel == "notify" or result.cut != "timeout":
                    wait = min(wait, _LONGEST_WAIT)
                retries[key] = _Retry(self._clock.monotonic() + wait, wait)
                what = f"mail to {message.to}" if message.to else "the notify command"
                log.error(
                    "%s failed, and is tried again in %s: %s", what, span(wait), result.problem
                )

    def _serve(self, channel: Channel) -> None:
        while not self._stopping:
            self._woken[channel].wait(_LOOK_EVERY)
            self._woken[channel].clear()
            try:
                self.deliver(channel)
            except Exception:
                log.exception(
                    "a delivery failed because of a fault in torquewatch; please report it"
                )

    def _hand_over(self, message: Message) -> Result:
        """The recipient is an argument, so nothing in the message can add one."""
        config, runner = self.config, self._runner
        if message.channel == "notify":
            command = config.notify_command
            if config.allow and (fault := unsafe_command(command)):
                return Result(command[:1], 126, stderr=fault.encode(), cut="missing")
        else:
            command = [config.mail.sendmail, "-i", "--", message.to]
        if runner is None:
            runner = system = SystemRunner(config.command_path)
            system.give_up = self._give_up
        result = runner.run(command, config.command_timeout, message.content.encode())
        # The notify command's arguments may hold a secret, which must stay out of the log.
        return Result(command[:1], result.status, result.stdout, result.stderr, result.cut)


def _is_settled(message: Message, result: Result) -> bool:
    """sendmail's "temporary failure" means that it has queued the mail, and will try by itself."""
    if message.channel == "notify":
        return result.ok
    if result.status == os.EX_TEMPFAIL and b"fatal:" in result.stderr:
        return False  # Postfix's way to say that it has queued nothing
    if result.status == os.EX_NOUSER:
        log.error(
            "mail to %s is given up, as there is no such user: %s", message.to, result.problem
        )
    elif result.status == os.EX_TEMPFAIL:
        log.warning("mail to %s counts as queued; see `mailq`: %s", message.to, result.problem)
    return result.ok or result.status in (os.EX_TEMPFAIL, os.EX_NOUSER)
