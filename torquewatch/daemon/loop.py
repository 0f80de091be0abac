"""The long-running process: one poll at a time, signals, metrics and systemd's watchdog."""

import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from prometheus_client import write_to_textfile

from torquewatch import __version__
from torquewatch.daemon import systemd
from torquewatch.daemon.courier import Courier
from torquewatch.daemon.listener import Listener
from torquewatch.daemon.log import log, log_poll
from torquewatch.daemon.metrics import Metrics
from torquewatch.daemon.notices import Notices
from torquewatch.daemon.schedule import PollSchedule
from torquewatch.journal.locks import Lock
from torquewatch.site import Site, load_site
from torquewatch.system.clock import Clock
from torquewatch.system.errors import BusyError, ConfigError, JournalError
from torquewatch.system.process import Result, Runner, SystemRunner
from torquewatch.watchdog import Poll, Watchdog

_TIME_TO_FINISH = 10  # after SIGTERM, before running commands are cut off
_TICK = 0.25  # how often the main thread looks at signals and the clock, and answers systemd


class _Heartbeat:
    """Runs commands, and notes when each must have ended, to tell a long poll from a hung one."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.alive_until = 0.0

    def run(self, argv: Sequence[str], timeout: float, stdin: bytes = b"") -> Result:
        self.expect_within(timeout)
        return self.runner.run(argv, timeout, stdin)

    def expect_within(self, seconds: float) -> None:
        self.alive_until = time.monotonic() + seconds + 5


class Daemon:
    def __init__(
        self,
        site: Site,
        runner: Runner | None = None,
        clock: Clock | None = None,
        identity: str = "",
        speed: float = 1,
        on_poll: Callable[[Poll], None] = log_poll,
    ) -> None:
        """`speed` shortens the time between polls, for a simulator's fast clock."""
        self._runner, self._clock, self._identity = runner, clock, identity
        self._speed, self._on_poll = speed, on_poll
        self._next_site: Site | None = None
        self._adopt(site)
        self.metrics = Metrics(site)
        self._listener = Listener(site.config.metrics, self.metrics.registry)
        self._notices = Notices(site.config.state_dir, self.watchdog.clock)
        self._courier = Courier(self._notices, site.config, self.watchdog.clock, runner)
        self._stopping = self._reloading = self._polling = False
        self._schedule = PollSchedule(self._poll, site.config.poll_interval / speed)
        folder = site.config.state_dir
        self._lock = Lock(folder / "daemon.lock", f"another daemon is using {folder}")
        self._lock_fault = ""
        self._displaced: BusyError | None = None

    def stop(self, *_: object) -> None:
        self._stopping = True

    def reload(self, *_: object) -> None:
        self._reloading = True

    def run(self) -> None:
        config = self.watchdog.site.config
        with ExitStack() as stack:
            stack.callback(self._lock.close)
            self._keep_lock()
            stack.callback(self._listener.close)
            self._listener.keep_up()
            stack.callback(self._notices.close)
            self._courier.start()
            stack.callback(self._courier.stop)
            self._handle_signals(stack)
            allowed = ", ".join(config.allow) or "nothing (a dry run)"
            log.info(
                "torquewatch %s reads through %s and may do: %s",
                __version__,
                self.watchdog.cluster.choice.reader.name,
                allowed,
            )
            self._supervise()
        if self._displaced:
            raise self._displaced

    def _keep_lock(self) -> None:
        """Takes the daemon's lock, or keeps it.

        Each poll calls this, since the file may have been removed, or unusable at the start.
        """
        try:
            self._lock.take(0.2)  # `status` holds it for an instant
        except BusyError:
            raise
        except JournalError as error:
            if str(error) != self._lock_fault:
                log.error("repairing nothing until this is fixed: %s", error)
            self._lock_fault = str(error)
        else:
            self._lock_fault = ""

    def _supervise(self) -> None:
        """Starts the polls, then serves signals and systemd's watchdog until told to stop."""
        self._schedule.start()
        systemd.notify("READY=1")
        try:
            while not self._stopping:
                if self._reloading:
                    self._load_again()
                if self._is_alive():
                    systemd.notify("WATCHDOG=1")
                self._schedule.follow_clock()
                self._listener.keep_up()
                time.sleep(_TICK)
        finally:
            systemd.notify("STOPPING=1")
            self._shut_down()

    def _is_alive(self) -> bool:
        if self._polling:
            return time.monotonic() < self._heartbeat.alive_until
        return not self._schedule.is_overdue

    def _poll(self) -> float:
        """Polls once, and returns the seconds from the start of this poll to the next."""
        site, self._next_site = self._next_site, None
        delay: float = (site or self.watchdog.site).config.poll_interval
        if self._stopping:
            return delay
        self._polling = True
        try:
            self._keep_lock()
            if site:
                self.watchdog.journal.close()
                self._adopt(site)
                self._courier.config = site.config
            watchdog = self.watchdog
            self._heartbeat.expect_within(delay)
            poll = watchdog.poll(
                lambda: not (self._stopping or self._next_site or self._lock_fault)
            )
            delay = poll.delay
            try:
                self._notices.write(watchdog.site, poll)
                self._courier.wake()
            finally:
                self._publish(poll)
        except BusyError as error:
            self._displaced, self._stopping = error, True
        except MemoryError:
            log.error("this poll ran out of memory; free some, or raise the daemon's limit")
        except Exception:
            log.exception("this poll failed because of a fault in torquewatch; please report it")
        finally:
            self._polling = False
        return delay / self._speed

    def _publish(self, poll: Poll) -> None:
        site = self.watchdog.site
        self.metrics.update(site, poll, time.time())
        if path := site.config.metrics.textfile:
            try:
                write_to_textfile(str(path), self.metrics.registry)
                path.chmod(0o644)  # node_exporter runs as another user
            except OSError as error:
                log.error("cannot write %s: %s", path, error.strerror)
        systemd.notify(f"STATUS={poll.state.last_poll.summary}")
        self._on_poll(poll)

    def _adopt(self, site: Site) -> None:
        self._heartbeat = _Heartbeat(self._runner or SystemRunner(site.config.command_path))
        self.watchdog = Watchdog(site, self._heartbeat, self._clock, self._identity)

    def _load_again(self) -> None:
        """Reads the config and rules for the next poll, or keeps the old ones if they are wrong."""
        self._reloading, old = False, self.watchdog.site
        systemd.notify("RELOADING=1")
        try:
            site = load_site(old.path)
            site.refuse_unsafe_files()
            Watchdog(site, self._heartbeat)
            if (site.config.state_dir, site.config.metrics.listen) != (
                old.config.state_dir,
                old.config.metrics.listen,
            ):
                raise ConfigError("to change state_dir or metrics.listen, restart the daemon")
        except (ConfigError, OSError) as error:
            self.metrics.config_up = False
            log.error("keeping the old config: %s", error)
        else:
            self.metrics.config_up, self._next_site = True, site
            log.info("config reloaded; may do: %s", ", ".join(site.config.allow) or "nothing")
            self._schedule.poll_now()
        systemd.notify("READY=1")

    def _handle_signals(self, stack: ExitStack) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in (
                (signal.SIGTERM, self.stop),
                (signal.SIGINT, self.stop),
                (signal.SIGHUP, self.reload),
            ):
                stack.callback(signal.signal, number, signal.signal(number, handler))

    def _shut_down(self) -> None:
        """Lets the running poll end, and cuts off its commands if that takes too long.

        A command that is cut off keeps its intent in the journal, for the next start.
        """
        self._stopping = True
        cut_off = threading.Timer(_TIME_TO_FINISH, self._cut_off_commands)
        cut_off.start()
        self._schedule.stop()
        cut_off.cancel()
        self.watchdog.journal.close()
        log.info("stopped")

    def _cut_off_commands(self) -> None:
        if isinstance(self._heartbeat.runner, SystemRunner):
            self._heartbeat.runner.give_up.set()
