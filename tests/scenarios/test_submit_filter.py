"""The submit filter and `never-fits` leave alone every job that would run."""

import json
import shlex
import sys
import sysconfig

import pytest

from tests.helpers import CHECKOUT, cli
from tests.lab.simulated import SimulatedLab
from tests.lab.watcher import write_site

QUEUES = (
    "create queue short queue_type=execution,enabled=true,started=true",
    "set queue short resources_max.walltime=00:10:00",
    "set queue short resources_default.walltime=00:05:00",
    "create queue route queue_type=route",
    "set queue route route_destinations=short",
    "set queue route enabled=true,started=true",
    "set queue route resources_default.walltime=02:00:00",
    "set queue route resources_default.mem=900gb",
)
TOO_MANY, FEW = "#PBS -l nodes=48\n", "#PBS -l nodes=1\n"


def configure(lab, *more):
    for line in (*QUEUES, *more):
        lab.must("root", f"qmgr -c '{line}'")


class RealFilter:
    def __init__(self, lab):
        self.lab, self.path = lab, f"{lab.folder}/filter"
        path = f"PYTHONPATH={CHECKOUT}:{sysconfig.get_path('purelib')}"
        programs = (f"env {path} {python} -m torquewatch" for python in (sys.executable, "python3"))
        program = next((p for p in programs if lab.run("alice", *p.split(), "--help").ok), None)
        if program is None:
            pytest.skip("alice cannot run this checkout")
        script = (CHECKOUT / "examples/submit-filter").read_text()
        script = script.replace("/usr/local/bin/torquewatch", program)
        lab.must("root", f"tee {self.path}", stdin=script)
        lab.must("root", f"chmod 755 {self.path}")

    def _qsub(self, options, script, config):
        self.lab.must("root", f"tee {self.lab.home_inside}/torque.cfg", stdin=config)
        return self.lab.run("alice", "qsub", *shlex.split(options), stdin=script)

    def refuses(self, options, script):
        result = self._qsub(options, script, f"SUBMITFILTER {self.path}\n")
        return "could never start here" in result.said

    def runs(self, options, script):
        result = self._qsub(f"-o /dev/null -j oe {options}", script, "")
        if result.ok:
            job = result.text().strip()
            self.lab.dispatch(job, "node01")
            self.lab.wait_until(lambda: self.lab.job(job).start_count)
        return result.ok


class SimulatedFilter:
    """The filter gets its words as qsub's shell would pass them on."""

    def __init__(self, lab, folder, monkeypatch):
        self.lab, self.config = lab, write_site(folder)
        monkeypatch.setattr(
            "torquewatch.system.process.SystemRunner.run",
            lambda _, *call: lab.runner("alice").run(*call),
        )

    def refuses(self, options, script):
        quote = "'" * self.lab.version.startswith("6.")
        words = shlex.split(" ".join(quote + word + quote for word in shlex.split(options)))
        result = cli("fits", "--filter", "--", *words, config=self.config, stdin=script.encode())
        return result.exit_code == 255

    def runs(self, options, script):
        return None  # only a real qsub can say


def test_the_filter_refuses_only_what_would_not_run(lab, tmp_path, monkeypatch):
    configure(lab)
    simulated = isinstance(lab, SimulatedLab)
    submit = SimulatedFilter(lab, tmp_path, monkeypatch) if simulated else RealFilter(lab)
    would_run = {
        ("-F 'x.bam -q 30'", ""): True,
        ("-F 'x.bam -l nodes=48'", ""): True,
        ("-F '-q 30'", ""): True,
        ("-F \"--opts 'x -q 30'\"", ""): True,
        ("-F 'x -o' -l nodes=1", TOO_MANY): True,
        ("-F 'x --' -l nodes=1", TOO_MANY): True,
        ("-v 'ARGS=x -q 30'", ""): True,
        ("-A 'x -q 30'", ""): True,
        ("-l nodes=1", TOO_MANY): True,
        ("-l nodes=48 -l nodes=1", ""): True,
        ("", FEW + TOO_MANY): lab.old,
        ("", TOO_MANY + FEW): not lab.old,
        ("", "#PBS -l nodes=1,nodes=48\n"): lab.old,
        ("", "#PBS -l nodes=48,nodes=1\n"): not lab.old,
        ("", "#PBS -q nosuch\n#PBS -q batch\n"): True,
        ("", "#PBS -q nosuch\n# a note \\\n#PBS -q batch\n"): True,
        ("-q route", ""): True,
        ("-q short -l walltime=02:00:00", ""): False,
        ("-l nodes=48", ""): False,
        ("-l nodes=48 -F 'x -q 30'", ""): False,
        ("-N name -q nosuch", ""): False,
        ("-F x", TOO_MANY): False,
    }
    if not lab.old:  # 2.5 takes no comment on such a line
        would_run["", "#PBS -q nosuch # -q batch\n"] = True
    if lab.scheduler == "none":
        would_run["-l mem=100gb", ""] = True
    wrong = []
    for (options, directives), expected in would_run.items():
        script = f"{directives}true\n"
        if submit.runs(options, script) not in (None, expected):
            wrong.append(("qsub", options, directives))
        if submit.refuses(options, script) == expected:
            wrong.append(("filter", options, directives))
    assert not wrong, json.dumps(wrong)


def test_a_routing_queues_default_is_held_against_no_job(lab, watch):
    configure(lab, "set queue route started=false")
    job = lab.submit("alice", "-q route")
    too_long = lab.submit("alice", "-q route -l walltime=03:00:00")
    if lab.job(job).resource("walltime") != "02:00:00":
        pytest.skip("this qsub applies no queue's defaults")
    watcher = watch(lab, rules={"never-fits": 'after = "5s"'}, allow=[])
    watcher.until(lambda: watcher.verdict(too_long))
    assert watcher.verdict(too_long)[0] == "never-fits"
    assert watcher.verdict(job) is None
    if not isinstance(lab, SimulatedLab):
        lab.must("root", "qmgr -c 'set queue route started=true'")
        lab.wait_until(lambda: lab.job(job).queue == "short")
        lab.dispatch(job, "node01")
        lab.wait_until(lambda: lab.job(job).state == "R")
