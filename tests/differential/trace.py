"""What was done to a real cluster, and what changed there after each step."""

import json
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path

TRACES = Path(__file__).parent.parent / "data" / "differential"
NEVER_ANSWERED = -1


@dataclass
class Step:
    """Times are seconds since the trace began."""

    do: str  # "USER COMMAND...", "crash NODE" and the like, "create PATH", "restart" or "wait"
    script: str = ""
    at: int = 0
    seen: int = 0
    status: int = 0
    log: list[str] = field(default_factory=list)
    changes: dict[str, dict | None] = field(default_factory=dict)

    def perform(self, lab, run):
        """Returns the last exit status. `run` runs a command as a user."""
        return [self._perform(lab, run, *shlex.split(part)) for part in self.do.split("; ")][-1]

    def _perform(self, lab, run, first, *words):
        if first in ("crash", "boot", "unplug", "plug"):
            getattr(lab, first)(*words)
        elif first == "create":
            lab.create_file(*words)
        elif first == "defertime":
            lab.set_defer_time(int(*words))
        elif first == "restart":
            lab.stop_server()
            lab.start_server()
        elif first != "wait":
            if words[0] == "qsub":
                words += ("-j", "oe", "-o", "/dev/null")
            result = run(first, *words, stdin=self.script + "\n")
            return NEVER_ANSWERED if result.cut == "timeout" else result.status
        return 0


@dataclass
class Trace:
    version: str
    scheduler: str
    seed: int
    began: int
    steps: list[Step] = field(default_factory=list)

    @property
    def name(self):
        return f"{self.version}-{self.scheduler}-{self.seed}"

    def save(self, path):
        """A step a line, without its empty fields."""
        head = asdict(self)
        steps = ({key: value for key, value in step.items() if value} for step in head.pop("steps"))
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in (head, *steps))
        path.write_text("".join(lines))

    @classmethod
    def load(cls, path):
        head, *steps = map(json.loads, path.read_text().splitlines())
        return cls(**head, steps=[Step(**step) for step in steps])
