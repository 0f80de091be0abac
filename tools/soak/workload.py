"""What users submit, and what they and the administrators do about it.

Each story is a generator that yields the seconds to wait. People act minutes away from the
daemon's own commands, since docs/safety.md names the seconds around those as beyond any check.
Only the outage has a third user's stage-in fail, so nothing else can pass for the site's fault.
"""

from tools.soak.site import HOUR, MINUTE, NOTICE, full

USERS = ("alice", "bob", "watcher")  # the site takes the last one's operator rights away


def background(day):
    """Ordinary work, which nothing may touch."""
    people, random = day.people, day.random
    while True:
        user = random.choice(USERS)
        options = random.choice(["", "", "-r n", "-q batch", "-t 1-3", "-t 1-4%2", "-l nodes=2"])
        day.attempt(people.submit, user, "ordinary", options, random.randint(60, 400))
        yield random.randint(4, 10) * MINUTE


def chain(day):
    people = day.people
    job = people.submit(day.random.choice(USERS), "chain", seconds=300)
    for how in ("afterok", "afterany", "afterok"):
        job = people.dependant(job, how, "chain")
    array = people.submit("bob", "chain", "-q batch -t 1-3", 200)
    people.dependant(array, "afterokarray", "chain")
    never = people.dependant(array, "afterok", "never met", never_met=True)
    yield 45 * MINUTE
    day.delete_if_queued(never)


def held_on_purpose(day):
    people = day.people
    later = people.submit("alice", "starts later", f"{people.in_seconds(HOUR)} {_input(day)[1]}")
    day.site.create_file(day.inputs[-1])
    held = people.submit("bob", "held by people", people.in_seconds(5 * MINUTE))
    yield MINUTE
    people.hold(held, "o")
    people.hold(later, "u")
    yield 40 * MINUTE
    people.lift(later, "u")
    people.lift(held, "o")


def over_the_user_limit(day):
    for _ in range(8):
        day.people.submit("watcher", "over the limit", seconds=20 * MINUTE)
    yield 0


def large_array(day):
    array = day.people.submit("bob", "large array", "-t 1-310", 5)
    yield 4 * HOUR
    day.delete_if_queued(array)


def unmade_tasks(day):
    """A full queue stops the server from making more members, until it is restarted."""
    options = f"-q small -t 1-6 -i 2 {day.people.in_seconds(2 * MINUTE)}"
    day.people.submit("alice", "unmade tasks", options, 30)
    yield 30
    day.site.qmgr("set queue small max_queuable = 1")
    yield 8 * MINUTE
    day.site.qmgr("unset queue small max_queuable")


def never_fits(day):
    people = day.people
    job = people.submit("alice", "never fits", "-q batch -l mem=9000gb")
    day.truth.begin("too large", job, day.site.now() - MINUTE)
    yield 35 * MINUTE
    people.owner(job, "qalter -l mem=100mb")
    day.truth.end("too large", job, day.site.now())
    yield 25 * MINUTE
    yield from day.release(job)


def never_fits_for_good(day):
    job = day.people.submit("bob", "never fits, left", "-q batch -l mem=9000gb")
    day.truth.begin("too large", job, day.site.now() - MINUTE)
    yield 0


def _dead_chain(day, kind):
    """Three jobs in a row behind one that has already failed."""
    job = day.people.submit(day.random.choice(USERS[:2]), "fails", "-q batch", fails=True)
    yield from day.until(job, lambda record: record.state == "C", 20 * MINUTE)
    if job not in day.jobs or day.jobs[job].state != "C":
        return []
    chain = [job]
    for how in ("afterok", *day.random.choices(["afterok", "afterany", "afternotok"], k=2)):
        chain.append(day.people.dependant(chain[-1], how, kind, never_met=True))
    return chain[1:]


def dead_chain(day):
    yield from _dead_chain(day, "dead chain")


def dead_chain_is_held(day):
    """Its owner holds the last job late in the notice, so all of it must stay until that ends."""
    if chain := (yield from _dead_chain(day, "dead chain, held")):
        yield NOTICE - HOUR
        day.people.hold(chain[-1], "u")
        yield 2 * HOUR
        day.people.lift(chain[-1], "u")


def dead_chain_grows(day):
    """The new job has had no warning yet, and deleting the others would start it."""
    if chain := (yield from _dead_chain(day, "dead chain grows")):
        yield NOTICE - HOUR
        day.people.dependant(chain[-1], "afterany", "dead chain grows", never_met=True)


def _input(day):
    """A file that does not exist yet, and the option that stages it in."""
    day.inputs.append(path := f"{day.site.folder}/in{len(day.inputs)}")
    return path, f"-W stagein={path}.copy@{full('head')}:{path}"


def _failing(day, kind, options="", user=None):
    path, stage_in = _input(day)
    user = user or day.random.choice(USERS[:2])
    return day.people.submit(user, kind, f"{stage_in} {options}"), path


def _held(day, kind, options=""):
    """A failed stage-in, some minutes into the daemon's first hold."""
    job, path = _failing(day, kind, options)
    job = day.truth.of(job).tasks[0]
    yield from day.until(job, lambda record: "o" in record.holds, 40 * MINUTE)
    yield day.random.randint(4, 12) * MINUTE
    return job, path


def file_comes_back(day, options=""):
    _, path = yield from _held(day, "file comes back", options)
    day.provide(path)


def file_never_comes(day, options=""):
    job, path = _failing(day, "file never comes", options)
    yield 3 * HOUR + 35 * MINUTE
    record = day.jobs.get(job)
    if record and record.holds == {"u"} and not options and day.random.random() < 0.5:
        day.provide(path)
        day.people.lift(job, "u")
    else:
        day.delete_if_queued(job)


def limited_array_fails(day):
    job, _ = _failing(day, "limited stage-in", "-t 1-6%2")
    yield 70 * MINUTE
    day.delete_if_queued(job)


def owner_mends_the_path(day):
    job, _ = yield from _held(day, "owner mends path")
    path, stage_in = _input(day)
    day.provide(path)
    day.people.owner(job, f"qalter {stage_in}")


def owner_adds_a_dependant(day):
    job, path = yield from _held(day, "gets a dependant")
    day.people.dependant(job)
    day.provide(path)


def owner_holds_it_too(day, options=""):
    job, path = yield from _held(day, "owner holds too", options)
    day.people.hold(job, "u")
    day.provide(path)
    yield 50 * MINUTE
    if options:
        day.people.delete(job)
    else:
        day.people.lift(job, "u")


def administrator_holds_it_too(day):
    job, path = yield from _held(day, "admin holds too")
    day.people.hold(job, "o")
    day.provide(path)
    yield 50 * MINUTE
    day.people.lift(job, "o")


def administrator_comments_on_the_hold(day):
    job, path = yield from _held(day, "comment on hold")
    day.people.comment(job)
    day.provide(path)
    yield 50 * MINUTE
    day.people.lift(job, "o")


def administrator_comments_first(day):
    job, path = _failing(day, "comment first")
    yield from day.until(job, lambda record: record.failed_stage_in, 20 * MINUTE)
    day.people.comment(job)
    yield 25 * MINUTE
    day.provide(path)


def owner_alters_first(day):
    """Any qalter turns substate 37 into 30."""
    job, path = _failing(day, "altered first")
    yield from day.until(job, lambda record: record.failed_stage_in, 20 * MINUTE)
    day.people.owner(job, "qalter -N renamed")
    yield 25 * MINUTE
    day.provide(path)


def outage(day):
    """The file server is away for longer than three attempts would last, so no stage-in works."""
    day.withheld = []
    failing = [_failing(day, "outage", user=user) for user in USERS]
    for job, path in failing:
        day.provide(path)
        yield from day.until(job, lambda record: record.failed_stage_in or record.holds, HOUR)
    day.truth.begin("outage", "cluster", day.site.now())
    yield 3 * HOUR + 20 * MINUTE
    day.truth.end("outage", "cluster", day.site.now())
    paths, day.withheld = day.withheld, None
    for path in paths:
        day.provide(path)
