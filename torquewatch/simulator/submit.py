"""The simulated qsub."""

import re

from torquewatch.simulator import arrays, dependencies
from torquewatch.simulator.records import SimJob
from torquewatch.simulator.reply import Refusal
from torquewatch.simulator.requests import start_time
from torquewatch.simulator.server import SimServer
from torquewatch.torque import qsub as qsub_options


def qsub(server: SimServer, user: str, words: list[str], script: str) -> str:
    pairs, _ = qsub_options.parse_arguments(words)
    options = dict(pairs)
    extra = dict(value.partition("=")[::2] for option, value in pairs if option == "-W")
    resources, queue = qsub_options.requested(pairs)
    sleep, status = re.search(r"sleep (\d+)", script), re.search(r"exit (\d+)", script)
    job = SimJob(
        id=f"{server.next_number}{'[]' if '-t' in options else ''}.head",
        owner=user,
        ctime=server.now,
        mtime=server.now,
        name=options.get("-N", "STDIN"),
        queue=queue or server.settings.get("default_queue", "batch"),
        account=options.get("-A", ""),
        state="T",
        holds=frozenset("u" if "-h" in options else ""),
        resources={"nodes": "1", "walltime": "01:00:00", **dict(resources)},
        environment=f",{options['-v']}" if "-v" in options else "",
        stagein=extra.get("stagein", ""),
        execution_time=start_time(options["-a"]) if "-a" in options else None,
        rerunnable=options.get("-r") != "n",
        fault_tolerant="-f" in options,
        runtime=int(sleep[1]) if sleep else 0,
        script_status=int(status[1]) if status else 0,
    )
    server.next_number += 1
    bound = server.queues[job.queue].get("resources_default.neednodes")
    job.neednodes = bound or job.resources["nodes"]
    job.resources["nodect"] = str(sum(chunk.count for chunk in job.request.chunks))
    if arrays.queue_is_full(server, job.queue, len(arrays.indices(options.get("-t", "0")))):
        raise Refusal(200, "qsub: submit error (Maximum number of jobs already in queue)")
    if "-t" in options:
        job.array = arrays.parse(server, options["-t"], options.get("-i"))
    if "depend" in extra:
        job.after = _dependencies(server, extra["depend"])
    server.jobs[job.id] = job
    server.evaluate(job)
    dependencies.register(server, job)
    job.modified = True
    server.save(job)
    arrays.make_members(server, job)
    return f"{job.id}\n"


def _dependencies(server: SimServer, text: str) -> list[tuple[str, str]]:
    after = []
    for kind, *targets in (part.split(":") for part in text.split(",")):
        for target in targets:
            other = server.find(target)
            on_a_job = other and not server.old and not kind.endswith("array")
            if not other or (on_a_job and not dependencies.is_unmet(server, kind, other.id)):
                raise Refusal(208, "qsub: submit error (Invalid Job Dependency)")
            after.append((kind, other.id))
    return after
