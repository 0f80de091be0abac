"""A watchdog on a lab, with its config on disk and a record of what it changes."""

import json
from contextlib import closing, contextmanager

from msgspec.structs import replace

from torquewatch.journal.state import Control
from torquewatch.journal.store import Journal
from torquewatch.plan.offers import Offer, if_vouched
from torquewatch.settings.config import WORDS
from torquewatch.simulator.cluster import CONFIRM_OFF
from torquewatch.site import load_site
from torquewatch.watchdog import Watchdog

CHANGING = ("qhold", "qrls", "qalter", "qrerun", "qdel", "releasehold")

# Short enough for a real cluster.
QUICK = {
    "stage-in-failed": 'after = "5s"\nretry_after = ["10s", "15s"]',
    "orphaned-array": 'after = "15s"',
    "job-on-dead-node": 'after = "30s"\nhold_after_requeue = "150s"',
    **dict.fromkeys(
        ("rm-failure", "walltime-race", "scheduler-hold"), 'after = "5s"\nretry_after = "20s"'
    ),
}


def is_change(argv):
    return argv[0] in CHANGING or list(argv[:2]) in (["mjobctl", "-u"], ["pbsnodes", "-o"])


def job_named_in(argv):
    """Without the escapes and anchors that Maui needs."""
    return argv[-1].replace("\\", "").strip("^$")


def write_site(folder, rules=None, **settings):
    settings = {"state_dir": str(folder / "state"), "reader": "commands", **settings}
    lines = []
    for key, value in settings.items():
        members = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        lines += [
            f"{name} = {json.dumps(item)}" for name, item in members.items() if item is not None
        ]
    (folder / "rules.d").mkdir(parents=True, exist_ok=True)
    for name, text in (rules or {}).items():
        (folder / "rules.d" / f"{name}.toml").write_text(text)
    (folder / "torquewatch.toml").write_text("\n".join(lines) + "\n")
    return folder / "torquewatch.toml"


class Killed(BaseException):
    """Ends a poll as kill -9 would: nothing catches it, and nothing more is written."""


class Breach(BaseException):
    """Carries a failed assertion past the handlers that keep one job's error from the others."""


@contextmanager
def raising_breaches():
    try:
        yield
    except Breach as breach:
        raise breach.__cause__ from None


class Watcher:
    """Everything is allowed unless a setting says otherwise."""

    patience = 400  # seconds that `until` waits

    def __init__(self, lab, folder, rules=None, user="root", limits=None, **settings):
        self.lab, self.user, self.limits = lab, user, limits
        usual = {"allow": WORDS, "confirm_off": CONFIRM_OFF, "torque_home": lab.torque_home}
        self.config_path = write_site(folder, rules, **usual | settings)
        self.commands, self.events = [], []
        self.intercept = lambda argv, run: run()
        self.before_repair = lambda: None
        self.site, self.watchdog = load_site(self.config_path), None
        self.restart()

    def restart(self):
        if self.watchdog:
            self.watchdog.journal.close()
        self.watchdog = Watchdog(self.site, self, self.lab.clock, f"{self.user}@head", self.limits)

    def run(self, argv, timeout, stdin=b""):
        def really():
            self.commands.append(list(argv))
            return self.lab.runner(self.user).run(argv, timeout, stdin)

        try:
            return self.intercept(list(argv), really)
        except AssertionError as breach:
            raise Breach from breach

    @property
    def changes(self):
        return [argv for argv in self.commands if is_change(argv)]

    def changes_to(self, job_id):
        """The commands, without their last argument and without a comment's text."""
        names = (job_id, job_id.partition(".")[0])
        mine = [argv[:-1] for argv in self.changes if job_named_in(argv) in names]
        return ["comment" if "-W" in argv else " ".join(argv) for argv in mine]

    def poll(self):
        with raising_breaches():
            self.last = self.watchdog.poll(go_on=self._go_on)
        self.events += self.last.events
        assert not self.last.assessment.errors
        assert not [event for event in self.last.events if "torquewatch failed" in event.text]
        return self.last

    def _go_on(self):
        self.before_repair()
        return True

    def _store(self, edit):
        with closing(Journal(self.site.config.state_dir, self.lab.clock)) as journal:
            journal.save(edit(journal.load()))

    def control(self, kind, target="", seconds=3600):
        def add(state):
            control = Control(kind, target, "root", "a test", state.timeline.steady + seconds)
            return replace(state, controls={**state.controls, control.key: control})

        self._store(add)

    def restart_stopped_rules(self):
        if any(rule.stopped for rule in self.watchdog.state.rules.values()):
            self._store(lambda state: replace(state, rules={}))

    def vouch_for(self, subject):
        """What `repair` shows, and the answer that a yes to its question about this job gives."""
        shown = self.watchdog.prepare([subject])
        (asked,) = [d for d in shown.decisions if d.finding.subject == subject and d.question]
        decision = if_vouched(self.site.config, shown, [asked])[0]
        assert decision.will_act, decision.reason
        return shown, [Offer([decision], decision.question)], "root"

    def decision(self, subject):
        return next(
            (d for d in self.last.assessment.decisions if d.finding.subject == subject), None
        )

    def verdict(self, subject):
        decision = self.decision(subject)
        return decision and (decision.finding.rule.name, decision.verdict)

    def happened(self, kind, subject):
        return [event for event in self.events if (event.kind, event.subject) == (kind, subject)]

    def until(self, condition, limit=None):
        deadline = self.lab.clock.monotonic() + (limit or self.patience)
        while self.poll() and not condition():
            story = "\n".join(f"{e.subject} {e.kind}: {e.text}" for e in self.events[-25:])
            assert self.lab.clock.monotonic() < deadline, f"it did not happen in time:\n{story}"
            self.lab.clock.sleep(self.watchdog.site.config.poll_interval)

    def watch(self, seconds):
        end = self.lab.clock.monotonic() + seconds
        self.until(lambda: self.lab.clock.monotonic() >= end, seconds + 3600)
