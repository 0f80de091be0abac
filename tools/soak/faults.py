"""What befalls the nodes and the server, with the jobs that each fault is to hit."""

from tests.lab.base import NODES
from tools.soak.site import BOUND_QUEUES, MINUTE, full

_LONG = 15 * MINUTE


def _pinned(day, node, user, kind, options="", seconds=60):
    options = f"-q batch -l nodes={full(node)} {options}"
    return day.people.submit(user, kind, options, seconds, needs=(node,))


def _wide(day, nodes, kind, pinned):
    request = "+".join(map(full, nodes)) if pinned else "2"
    return day.people.start_on(
        "+".join(nodes), "bob", kind, f"-q batch -l nodes={request}", _LONG,
        wide=True, needs=nodes if pinned else (),
    )  # fmt: skip


def _array_on(day, node):
    """One member stays queued, which shows that nobody has deleted the array."""
    options = f"-t 1-3 {day.people.in_seconds(100)}"
    last = day.truth.of(_pinned(day, node, "alice", "array on the node", options, _LONG)).tasks[-1]
    yield 20
    day.people.hold(last, "u")
    yield 60 * MINUTE
    day.people.delete(last)


def _victims(day, node):
    """Starts one job of each kind on the node, and returns those that a person will delete."""
    people, attempt = day.people, day.attempt
    other = day.random.choice([name for name in NODES if name != node])

    def start(user, kind, options="", **known):
        return attempt(people.start_on, node, user, kind, f"-q batch {options}", _LONG, **known)

    start("alice", "rerunnable")
    start("alice", "not rerunnable", "-r n")
    # Maui ignores the tie, and would restart the job before it is untied if its queue ran.
    attempt(people.start_on, node, "bob", "tied", "-q paused", _LONG, tied_to=node)
    attempt(day.site.qmgr, "set queue paused started = false")
    attempt(_wide, day, (node, other), "first node dies", pinned=True)
    attempt(_wide, day, (other, node), "second node dies", pinned=day.random.random() < 0.5)
    if awaited := start("alice", "has a dependant", "-r n"):
        attempt(people.dependant, awaited)
    day.start(_array_on(day, node))
    limited = [attempt(_pinned, day, node, "bob", "limited on the node", "-t 1-3%2", _LONG)]
    for nodes in ((node, other), (other, node)):
        options = f"-q batch -t 1-3%2 -l nodes={'+'.join(map(full, nodes))}"
        limited.append(
            attempt(people.submit, "alice", "limited and wide", options, _LONG, True, needs=nodes)
        )
    return start("bob", "deleted on the node"), limited


def _bystander(day, job):
    """An administrator holds a job whose id contains this job's."""
    site, people = day.site, day.people
    following = site.do("root", "qmgr -c 'list server next_job_number'").split()[-1]
    site.qmgr(f"set server next_job_number = {job}0007")
    try:
        bystander = people.submit("bob", "bystander", "-q batch -h")
    finally:
        site.qmgr(f"set server next_job_number = {following}")
    yield 3 * MINUTE
    people.batch_hold(bystander)
    people.owner(bystander, "qrls")
    yield 70 * MINUTE
    yield from day.release(bystander)


def _held_after_a_defer(day, node):
    """Maui then shows its own old reason beside the administrator's hold."""
    job = _pinned(day, node, "bob", "held after a defer")
    for _ in range(20):
        yield 30
        if day.scheduled.get(job) == "Deferred":
            break
    yield 2 * MINUTE
    # Two polls lie between this hold and a defer on either side, or the case is left out.
    if day.scheduled.get(job) == "Deferred":
        day.people.batch_hold(job)
        yield 65 * MINUTE
        yield from day.release(job)


def crash(day, node):
    site, truth, flag = day.site, day.truth, day.folder / "off" / node
    deleted, limited = _victims(day, node)
    yield 4 * MINUTE
    site.crash(node)
    flag.touch()
    truth.begin("off", node, site.now())
    day.people.note("fault", node, "crash")
    # The server has not noticed yet, so this job's start fails.
    if job := day.attempt(_pinned, day, node, "alice", "start fails"):
        day.start(_bystander(day, job))
    yield 5 * MINUTE
    if deleted:
        day.people.delete(deleted)
    day.start(_held_after_a_defer(day, node))
    yield 30 * MINUTE
    flag.unlink()
    site.boot(node)
    truth.end("off", node, site.now())
    day.people.note("fault", node, "boot")
    day.start(day.insist("qmgr -c 'set queue paused started = true'"))
    yield 45 * MINUTE
    for array in limited:
        day.delete_if_queued(array)


def partition(day, node):
    site, truth = day.site, day.truth
    # A start on a cut-off node hangs Maui until the kernel gives up, and the kernel's clock is
    # not fast. So nothing is started until the server has noticed.
    yield from day.insist("schedctl -s")
    for options in ("-q batch", "-q batch -r n"):
        day.attempt(day.people.start_on, node, "alice", "cut off", options, 40 * MINUTE)
    yield 2 * MINUTE
    site.unplug(node)
    truth.begin("cut off", node, site.now())
    day.people.note("fault", node, "unplug")
    yield 6 * MINUTE
    day.start(day.insist("schedctl -r"))
    yield 21 * MINUTE
    site.plug(node)
    day.people.note("fault", node, "plug")
    # The kernel retries connections in real time, so the server may miss the node for long yet.
    while full(node) in (day.attempt(site.do, "root", "pbsnodes -l down") or ""):
        yield MINUTE
    truth.end("cut off", node, site.now())


def drain(day):
    """Drains the nodes to which queues are bound, for long enough to spend a job's attempts."""
    for queue, node in BOUND_QUEUES.items():
        day.people.run("root", full(node), "pbsnodes -N maintenance -o")
        day.truth.begin("drained", node, day.site.now())
        yield MINUTE
        day.attempt(day.people.submit, "alice", f"queue {queue}", f"-q {queue}", needs=(node,))
    yield 35 * MINUTE
    for node in BOUND_QUEUES.values():
        day.truth.end("drained", node, day.site.now())
        day.people.run("root", full(node), "pbsnodes -N '' -c")


def black_hole(day, node):
    """Two users' jobs fail on it, and work elsewhere. An administrator then mends it."""
    site, truth = day.site, day.truth
    site.eat_jobs(node)
    truth.begin("eats jobs", node, site.now())
    day.people.note("fault", node, "prologue fails")
    for user in ("alice", "bob") * 3:
        day.attempt(_pinned, day, node, user, "eaten")
        yield 20
    elsewhere = day.random.choice([name for name in NODES if name != node])
    day.attempt(_pinned, day, elsewhere, "alice", "works elsewhere", seconds=10 * MINUTE)
    for _ in range(16):
        yield MINUTE
        if not site.shell(node, "pgrep -x pbs_mom"):  # on 6.1.3 a failed prologue can crash it
            yield from _reboot(day, node)
    site.stop_eating_jobs(node)
    truth.end("eats jobs", node, site.now())
    truth.end("drained", node, site.now())
    day.people.run("root", full(node), "pbsnodes -N '' -c")
    day.attempt(_pinned, day, node, "alice", "works again")


def _reboot(day, node):
    day.people.note("fault", node, "pbs_mom has crashed")
    # It would crash again on the jobs that it finds.
    day.site.shell(node, f"rm -rf {day.site.home_inside}/mom_priv/jobs/*")
    day.site.crash(node)
    day.truth.begin("off", node, day.site.now() - MINUTE)
    yield 5
    day.site.boot(node)
    day.truth.end("off", node, day.site.now())


def broken_program(day, node, users):
    """The node is well, and must stay in service."""
    for user in users * 3:
        options = f"-q batch -l nodes={full(node)}"
        day.attempt(day.people.submit, user, "broken program", options, fails=True, needs=(node,))
        yield 20


def restart(day):
    day.restart_server()
    yield 0


def orphan(day):
    """A member's file is lost in a restart, so the parent outlives the other members."""
    options = f"-q batch -t 1-3 {day.people.in_seconds(7 * MINUTE)}"
    array = day.people.submit("alice", "orphan", options)
    yield 4 * MINUTE
    submission = day.truth.of(array)
    submission.orphan = True
    day.truth.begin("deleted", submission.tasks[0], day.site.now())
    day.restart_server(f"rm {day.site.home_inside}/server_priv/jobs/{array[:-2]}-1.*")
