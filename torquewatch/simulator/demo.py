"""The real daemon against the simulator, on a fast clock."""

import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from torquewatch.daemon.loop import Daemon
from torquewatch.settings.config import WORDS, Config, Metrics
from torquewatch.simulator.cluster import CONFIRM_OFF, SimulatedCluster
from torquewatch.site import Site, load_rules
from torquewatch.system.errors import ConfigError
from torquewatch.system.text import clip, printable
from torquewatch.watchdog import Poll

FAILURES = ("stage-in-failed", "orphaned-array", "job-on-dead-node", "rm-failure", "walltime-race")
_MINUTES = 90
_SPEED, _SPEED_WHEN_SERVING = 2000, 30
_SHOWN = {"found": "yellow", "proof": None, "intent": "cyan", "repaired": "green", "left": "red"}


class _Story:
    def __init__(self) -> None:
        self.cluster = SimulatedCluster(scheduler="moab", nodes=6, wall=time.time())
        self.cluster.scheduler.defer_time = 120
        self.minute = 0
        self.repaired: set[str] = set()
        self.healthy: list[str] = []
        self.changed: set[str] = set()

    def show(self, poll: Poll) -> None:
        for event in poll.events:
            if event.kind == "repaired":
                self.repaired.add(event.rule)
            elif event.kind == "intent":
                self.changed.add(event.subject)
            if event.kind in _SHOWN and event.rule in FAILURES:
                word = {"intent": "runs", "proof": "checks"}.get(event.kind, event.kind)
                text = (
                    f"{event.rule}: {event.text}"
                    if event.kind in ("found", "repaired")
                    else event.text
                )
                label = click.style(f"{word:<8}", fg=_SHOWN[event.kind])
                self._say(f"{label} {event.subject:<9} {clip(printable(text), 110)}")

    def minutes(self) -> Iterator[None]:
        """Stages the failures, and lets a minute pass between polls."""
        cluster, nodes = self.cluster, self.cluster.server.nodes
        cluster.server.files.discard("/data/in.dat")
        self._submit("alice", "-W stagein=in.dat@head:/data/in.dat -l nodes=node06")
        array = self._submit("bob", "-t 1-3 -a 209901010000")
        self._submit("carol", "-l nodes=node01", 900)
        nodes["node03"].kill_delay = 150
        self._submit("dave", "-l nodes=node03:ppn=4,walltime=00:03:00", 9999)
        self._submit("erin", "-l nodes=node03:ppn=4")
        self.healthy = [
            self._submit("alice", "-a 209901010000 -W stagein=in.dat@head:/etc/hostname"),
            self._submit("bob", "-t 1-2 -h"),
            self._submit("carol", "-l nodes=node05,walltime=02:00:00", 80 * 60),
        ]
        self._narrate("Users submit jobs. One needs a file that is missing.")
        for minute in range(_MINUTES):
            if minute == 1:
                self._narrate("An array loses its members.")
                cluster.lose_members(array)
            elif minute == 2:
                self._narrate("node01 and node02 lose power.")
                cluster.crash("node01")
                cluster.crash("node02")
                self._submit("frank", "-l nodes=node02")
            elif minute == 20:
                self._narrate("node01 and node02 are back, and so is the file.")
                cluster.boot("node01")
                cluster.boot("node02")
                cluster.server.files.add("/data/in.dat")
            elif minute == 25:
                self._narrate(
                    "node05 loses its network. Its job runs on, so it must not be requeued."
                )
                cluster.unplug("node05")
            elif minute == 45:
                self._narrate("node05 is reachable again.")
                cluster.plug("node05")
            cluster.sleep(60)
            self.minute += 1
            yield

    def _submit(self, user: str, options: str, seconds: int = 600) -> str:
        result = self.cluster.run(user, "qsub", *shlex.split(options), stdin=f"sleep {seconds}")
        return result.text().strip()

    def _narrate(self, text: str) -> None:
        self._say(click.style(text, bold=True))

    def _say(self, line: str) -> None:
        click.echo(f"{self.minute // 60}:{self.minute % 60:02}  {line}")


def run_demo(listen: str) -> bool:
    """True if all five failures were repaired, and nothing else was touched."""
    click.echo("A simulated TORQUE cluster with Moab. Every repair is allowed; times are h:mm.\n")
    story = _Story()
    minutes = story.minutes()

    def between_polls(poll: Poll) -> None:
        nonlocal minutes
        story.show(poll)
        if next(minutes, "over") == "over":
            if listen:
                minutes = story.minutes()
            else:
                daemon.stop()

    with tempfile.TemporaryDirectory(prefix="torquewatch-demo-") as folder:
        logs = story.cluster.server.log_folder = Path(folder, "server_logs")
        logs.mkdir()
        story.cluster.server.log_version()
        try:
            config = Config(
                WORDS,
                CONFIRM_OFF,
                reader="commands",
                state_dir=Path(folder),
                torque_home=Path(folder),
                metrics=Metrics(listen),
            )
        except ValueError as error:
            raise ConfigError(str(error)) from None
        if listen:
            click.echo(f"Serving http://{listen}/metrics until you press Ctrl-C.\n")
        speed = _SPEED_WHEN_SERVING if listen else _SPEED
        site = Site(config, load_rules(None))
        daemon = Daemon(
            site, story.cluster.runner("root"), story.cluster, "root@head", speed, between_polls
        )
        daemon.run()
    repaired = [name for name in FAILURES if name in story.repaired]
    touched = story.changed.intersection(story.healthy)
    click.echo(
        f"\nRepaired {len(repaired)} of {len(FAILURES)} failures: {', '.join(repaired) or 'none'}."
    )
    click.echo(
        f"Changed {len(touched)} of {len(story.healthy)} healthy jobs that looked like them."
    )
    return bool(listen) or (len(repaired) == len(FAILURES) and not touched)
