"""Stuck jobs and failing commands, for the tests of each fault."""

from dataclasses import replace

from torquewatch.system.process import Result

HOUR = 3600
REQUEUED_AND_HELD = ["qrerun -f", "qhold -h o", "comment"]


def on_dead_node(lab, options="-l nodes=node01"):
    job = lab.start("alice", options, "sleep 3500")
    lab.crash(lab.job(job).nodes[0])
    return job


def batch_held(lab, defer_time=150):
    lab.cluster.scheduler.defer_time = defer_time
    lab.crash("node03")
    return lab.submit("alice", "-l nodes=node03")


def black_hole(lab):
    lab.must("root", "qmgr -c 'set server keep_completed = 3600'")
    for user in ("alice", "bob") * 2:
        lab.start(user, "-N app -l nodes=node02", "exit 1")
    for user in ("alice", "bob"):
        lab.start(user, "-N app -l nodes=node01")
    return "node02"


def first(watcher, command, behave):
    """Lets `behave` answer the first command that starts with these words."""

    def intercept(argv, run):
        if " ".join(argv).startswith(command):
            watcher.intercept = lambda argv, run: run()
            return behave(argv, run)
        return run()

    watcher.intercept = intercept


FAILURES = {
    "gone": lambda argv, run: Result(argv, 111, stderr=b"cannot connect to server"),
    "hung": lambda argv, run: Result(argv, cut="timeout"),
    "half": lambda argv, run: replace(
        result := run(), stdout=result.stdout[: len(result.stdout) // 2]
    ),
}
