"""How a job ended: its exit status in words, and its lines in the server's log."""

import re
import signal
from collections.abc import Iterator, Mapping, Sequence

from torquewatch.cluster.job import Job
from torquewatch.cluster.server import Server
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.cluster.units import clock_text, parse_clock, parse_size
from torquewatch.outputs.why import ASK, Reason
from torquewatch.system.text import clip, listed

_AGAIN = "Submit it again. If that happens again, tell an administrator."
_MORE_TIME = "Submit it again with more walltime."
_MORE_MEMORY = "Submit it again with more memory."
_OF_TORQUE = {
    -1: ("its node could not set it up, as when a prologue fails or another node refuses", _AGAIN),
    -2: ("its node could not set it up, as when its user or home folder is missing there", ASK),
    -3: ("its node could not start it, as when a prologue or making its cgroups fails", ASK),
    -4: ("pbs_mom was restarted under it", _AGAIN),
    -5: ("pbs_mom was restarted under it; it has a checkpoint", _AGAIN),
    -6: ("pbs_mom was restarted under it; it has a checkpoint", _AGAIN),
    -7: ("it could not be restarted from its checkpoint", _AGAIN),
    -8: ("its shell or script could not be run", "Check the script's first line, and qsub -S."),
    -9: (
        "its output files could not be created",
        "Check the folders of qsub -o and -e, and your quota.",
    ),
    -10: ("TORQUE killed it for using more memory than it asked for", _MORE_MEMORY),
    -11: ("TORQUE killed it at the end of its walltime", _MORE_TIME),
    -12: ("TORQUE killed it for using more CPU time than its cput", "Ask for more cput."),
    -13: ("its node could not make its cgroups", ASK),
    -14: ("its node's prologue failed", ASK),
}
_OF_A_SHELL = {126: "a command could not be run", 127: "a command was not found"}
_OF_A_SIGNAL = {
    signal.SIGKILL: "qdel, the scheduler or the kernel's out-of-memory killer sends that",
    signal.SIGTERM: "qdel sends that, and so does a scheduler that enforces a limit",
    signal.SIGSEGV: "the program crashed",
    signal.SIGABRT: "the program gave up",
    signal.SIGXCPU: "it reached a limit on CPU time",
    signal.SIGXFSZ: "it reached a limit on file size",
}
_ENDED_BY_THE_SERVER = {
    "rejected by all possible destinations": (
        "the server dropped it, since no destination of its routing queue would take it",
        "`torquewatch fits` with the same options names the limit in its way.",
    ),
    "can never be satisfied": (
        "the server deleted it, taking its dependency for one that can never be met",
        "Submit it again.",
    ),
    "aborted on PBS Server initialization": ("the server dropped it at a restart", _AGAIN),
    "missing array struct": ("the server dropped it, having lost the record of its array", _AGAIN),
    "without checking MOM": ("an administrator purged it with qdel -p", ASK),
}
_READ_ITS_OUTPUT = "Read its error output."
_FIELD = re.compile(r"(Exit_status|resources_used\.\w+)=(\S+)")
_NOT_WORTH_TELLING = (
    "Not sending email",
    "preparing to send",
    "job_id: ",
    "on_job_exit",
    "threading",
)


def reasons(job: Job, snapshot: Snapshot, log: Sequence[str]) -> Iterator[Reason]:
    for words, (text, advice) in _ENDED_BY_THE_SERVER.items():
        if any(words in line for line in log):
            yield Reason(text, advice)
    nodes = filter(None, map(snapshot.nodes.get, job.nodes))
    if job.exit_status and (down := [node.name for node in nodes if node.down]):
        yield Reason(f"it ran on {listed(down)}, which is down now", _AGAIN)
    fields = dict(_FIELD.findall(" ".join(log)))
    status = job.exit_status
    if status is None and re.fullmatch(r"-?\d{1,9}", fields.get("Exit_status", "")):
        status = int(fields["Exit_status"])
    if status is None:
        yield Reason("it has no exit status: it was deleted or aborted before it ran to an end")
    else:
        text, advice = meaning(status, job, snapshot.server, fields)
        yield Reason(f"it ended with status {status}: {text}", advice)
    for line in log:
        if deleted := re.search(r";Job deleted at request of (\S+)$", line):
            yield Reason(f"{clip(deleted[1], 60)} deleted it, or a job that it depended on")
            break
    if job.output_undelivered or any("Post job file processing error" in line for line in log):
        node = next(iter(job.nodes), "its first node")
        yield Reason(
            f"its output was not copied back; it is on {node}, in TORQUE's undelivered folder",
            "Fetch it from there, and check that the folders of qsub -o and -e can be written.",
        )


def meaning(
    status: int, job: Job, server: Server, fields: Mapping[str, str] = {}
) -> tuple[str, str]:
    """An exit status in words, and what the owner can do. `fields` are those of the log's line."""
    used = job.walltime_used or parse_clock(fields.get("resources_used.walltime"))
    if status and used and job.walltime and used >= job.walltime:
        return f"it was killed at the end of its walltime of {clock_text(job.walltime)}", _MORE_TIME
    for name in ("mem", "vmem"):
        asked, peak = parse_size(job.resource(name)), fields.get(f"resources_used.{name}")
        if status and asked and (parse_size(peak) or 0) >= asked:
            return f"it used {peak} of {name}, and had asked for {job.resource(name)}", _MORE_MEMORY
    if status == -10 and server.before_version_4:
        return "TORQUE killed it for going over its walltime or another limit", "Ask for more."
    if status < 0:
        return _OF_TORQUE.get(status, ("TORQUE could not run it", ASK))
    if status == 0:
        return "its script reported success", ""
    # TORQUE adds 256 to a signal that killed the script, and a shell 128 for one of its commands.
    if (
        number := status - (256 if status > 256 else 128)
    ) in signal.valid_signals() and number < 32:
        sent = signal.Signals(number)
        killed = f"{'it' if status > 256 else 'a command of its script'} was killed by {sent.name}"
        return "; ".join(filter(None, (killed, _OF_A_SIGNAL.get(sent)))), _READ_ITS_OUTPUT
    return _OF_A_SHELL.get(status, "its script reported a failure"), _READ_ITS_OUTPUT


def story(log: Sequence[str]) -> list[str]:
    """The log's lines as a time and a message, with each repeated message given once."""
    told: dict[str, str] = {}
    for parts in (line.split(";", 5) for line in log):
        if len(parts) == 6 and not parts[5].startswith(_NOT_WORTH_TELLING):
            message = clip(parts[5].partition(" resources_used")[0], 160)
            told.pop(message, None)
            told[message] = parts[0].partition(".")[0]
    return [f"{when}  {message}" for message, when in told.items()]
