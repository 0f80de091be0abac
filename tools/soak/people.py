"""The commands of owners and administrators. Each is noted in the truth as it is run."""

import re
import time

from tools.soak.site import CommandError, full, short
from tools.soak.truth import Act, Submission

# Every process of a run shares a lock, so a new run sees at once that an old one still lives.
_SCRIPT = """job=${{PBS_JOBID%%.*}}
nodes=$(cut -d. -f1 $PBS_NODEFILE | uniq | paste -sd,)
note() {{ echo "$1 $job $EPOCHSECONDS $nodes" >> {folder}/runs; }}
exec 9>> "{folder}/locks/$job"
flock -n -x 9 || note twice
flock -s 9
note start
{work} && note end
"""


class People:
    def __init__(self, site, truth, folder):
        self.site, self.truth, self.folder = site, truth, folder
        self.slot_limit = False  # whether the server has max_slot_limit now
        (folder / "runs").touch()
        (folder / "runs").chmod(0o666)
        (folder / "locks").mkdir()
        (folder / "locks").chmod(0o1777)
        self._pbsdsh = site.do("root", "command -v pbsdsh")

    def note(self, who, job, text):
        now = self.site.now()
        self.truth.acts[job].append(Act(now, who, text))
        with (self.folder / "people").open("a") as log:
            print(self.truth.when(now), who, job, text, file=log)

    def submit(self, user, kind, options="", seconds=60, wide=False, **known):
        work = "false" if known.get("fails") else f"sleep {seconds}"
        if wide:
            work = f'{self._pbsdsh} -u /usr/bin/flock -s "{self.folder}/locks/$job" /bin/{work}'
        script = _SCRIPT.format(folder=self.folder, work=work)
        name = kind.replace(" ", "-")[:15]
        qsub = f"qsub -N {name} -S /bin/bash -o /dev/null -j oe -m n {options}"
        job = short(self.site.do(user, qsub, script))
        size = re.search(r"-t 1-(\d+)", options)
        tasks = [f"{job[:-2]}[{n + 1}]" for n in range(int(size[1]))] if size else [job]
        self.truth.submissions[job] = Submission(
            job, user, kind, tasks, rerunnable="-r n" not in options,
            slot_limit=bool(size) and (self.slot_limit or "%" in options), **known,
        )  # fmt: skip
        self.note(user, job, f"qsub {options} ({kind})")
        return job

    def start_on(self, node, user, kind, options="", seconds=1500, **known):
        """A job that runs on that node without having asked for it."""
        job = self.submit(user, kind, f"-h {options}", seconds, **known)
        if known.get("tied_to"):
            self.run("root", job, f"qalter -l neednodes={full(node)}")
        self.run("root", job, f"qrun -H {'+'.join(map(full, node.split('+')))}")
        self.owner(job, "qrls")
        return job

    def dependant(self, job, how="afterok", kind="dependant", **known):
        depend = f"-W 'depend={how}:{job}.{full('head')}'"
        return self.submit(self.truth.of(job).user, kind, depend, waits_for=job, **known)

    def in_seconds(self, seconds):
        return time.strftime("-a %Y%m%d%H%M.%S", time.gmtime(self.site.now() + seconds))

    def run(self, who, job, command):
        self.note(who, job, command)
        self.site.do(who, f"{command} '{job}'")

    def owner(self, job, command):
        self.run(self.truth.of(job).user, job, command)

    def hold(self, job, kind):
        self.run("root" if kind == "o" else self.truth.of(job).user, job, f"qhold -h {kind}")
        self.truth.begin(f"hold {kind}", job, self.site.now())

    def lift(self, job, kind):
        assert "[" not in job, "qrls on an array's member can hang the server"
        self.truth.end(f"hold {kind}", job, self.site.now())
        self.run("root" if kind == "o" else self.truth.of(job).user, job, f"qrls -h {kind}")

    def comment(self, job):
        self.run("root", job, "qalter -W 'comment=see ticket 4711 before you touch this'")
        self.truth.begin("comment", job, self.site.now())

    def batch_hold(self, job):
        """Maui exits 0 on a job that it has not read yet, so this looks at the result."""
        self.note("root", job, "sethold -b")
        try:
            self.site.do("root", f"sethold -b '^{job}$'; checkjob {job} | grep -q '^Holds:.*Batch'")
        except CommandError:
            self.delete(job)  # a busy Maui may yet set the hold, so the truth would be unknown
            raise
        self.truth.begin("batch hold", job, self.site.now())

    def delete(self, job):
        self.truth.begin("deleted", job, self.site.now())
        try:
            self.owner(job, "qdel")
        except CommandError as error:  # as it must on a dead node
            self.note(self.truth.of(job).user, job, f"failed: {error}")

    def set_slot_limit(self, limit):
        self.site.qmgr(
            f"set server max_slot_limit = {limit}" if limit else "unset server max_slot_limit"
        )
        self.slot_limit = bool(limit)
        self.note("root", "server", f"max_slot_limit = {limit}")
