"""A real lab, set up as a site that is not the default."""

import re
import shlex
import time
from dataclasses import dataclass
from xml.etree import ElementTree

from tests.lab.base import NODES
from tests.lab.real import RealLab

MINUTE, HOUR = 60, 3600
DOMAIN = "lab.example"
SLOT_LIMIT = 4
BOUND_QUEUES = {"big": "node03", "group": "node02"}
NOTICE = 24 * HOUR  # the shortest delete_after
PATIENCE = 10  # real seconds for one command, on a machine that has other work

_EXECUTION = "queue_type=execution,enabled=true,started=true,resources_default.nodes=1"
_SERVER = f"""
unset server operators
set server keep_completed = 180
set server node_check_rate = 150
set server resources_default.walltime = 02:00:00
unset queue batch resources_default.walltime
set queue batch max_user_queuable = 900
create queue feed queue_type=route,route_destinations=batch,enabled=true,started=true
set server default_queue = feed
create queue small {_EXECUTION}
create queue paused {_EXECUTION}
create queue big {_EXECUTION},resources_default.neednodes=big
create queue group {_EXECUTION},acl_host_enable=false,acl_hosts=node02.{DOMAIN}
"""
_MAUI = f"""SERVERHOST head.{DOMAIN}
ADMIN1 root
RMCFG[head.{DOMAIN}] TYPE=PBS TIMEOUT=90
RMPOLLINTERVAL 00:00:30
SERVERPORT 42559
SERVERMODE NORMAL
LOGFILE maui.log
LOGLEVEL 0
BACKFILLPOLICY FIRSTFIT
DEFERTIME 00:04:00
DEFERCOUNT 3
USEJOBREGEX TRUE
USERCFG[DEFAULT] MAXJOB=20
USERCFG[watcher] MAXJOB=5
"""
_NODES = "".join(f"{n}.{DOMAIN} np=20{' big' * (n == BOUND_QUEUES['big'])}\n" for n in NODES)


class CommandError(Exception):
    pass


def full(node):
    return f"{node}.{DOMAIN}"


def short(name):
    """A node's or job's name without its domain or server."""
    return name.partition(".")[0]


@dataclass(frozen=True)
class Record:
    """A job in `qstat -x`, read without the code that is under test."""

    id: str
    state: str
    holds: frozenset
    nodes: tuple
    comment: str
    stage_in: bool

    @property
    def failed_stage_in(self):
        return self.state == "W" and self.stage_in and bool(self.nodes)


def parse_records(listing):
    records = {}
    for text in re.findall(r"<Job>.*?</Job>", listing, re.DOTALL):
        field = ElementTree.fromstring(text).findtext
        hosts = (short(part) for part in field("exec_host", "").split("+") if part)
        record = Record(
            id=short(field("Job_Id")),
            state=field("job_state"),
            holds=frozenset(field("Hold_Types", "")) - {"n"},
            nodes=tuple(dict.fromkeys(hosts)),
            comment=field("comment", ""),
            stage_in=bool(field("stagein")),
        )
        records[record.id] = record
    return records


class Site(RealLab):
    def __init__(self, control):
        super().__init__(control)
        self._read_at, self._time = time.monotonic(), self.clock.wall()
        self.maui_home = self.do("root", 'dirname "$(dirname "$(command -v maui)")"')

    def now(self):
        return self._time + (time.monotonic() - self._read_at) * self.clock.speed

    def do(self, user, script, stdin="", host="head", patience=PATIENCE):
        result = self._on(host, user, ["bash", "-ec", script], stdin.encode(), patience)
        if not result.ok:
            raise CommandError(f"{user}: {script[:120]}: {result.cut or result.said[:200]}")
        return result.stdout.decode(errors="replace").strip()

    def qmgr(self, command):
        self.do("root", f"qmgr -c {shlex.quote(command)}")

    def configure(self):
        """Gives every host a fully qualified name, which takes a restart of each daemon."""
        for node in NODES:
            config = f"$pbsserver {full('head')}\n$usecp *:/ /\n$mom_host {full(node)}\n"
            script = f"cd {self.home_inside}; cat > mom_priv/config; echo {full('head')} > "
            self.do("root", script + "server_name", config, host=node)
            self.crash(node)
        for program in ("maui", "pbs_server", "trqauthd"):
            self._kill(program)
        self.do(
            "root",
            rf"""hosts=$(sed -E 's/^(10\S+) (\S+)$/\1 \2.{DOMAIN} \2/' /etc/hosts)
            echo "$hosts" > /etc/hosts
            hostname {full("head")}
            cd {self.home_inside}
            hostname > server_name
            sed -i -E 's/([@>]head)</\1.{DOMAIN}</' server_priv/serverdb
            cat > server_priv/nodes""",
            _NODES,
        )
        self.do("root", f"cd {self.maui_home}; rm -f maui.pid maui.ck*; cat > maui.cfg", _MAUI)
        self.control("start", "trqauthd")
        self.start_server()
        self.do("root", "qmgr", _SERVER)
        for node in NODES:
            self.boot(node)
        self.wait_until(lambda: not self.do("root", "pbsnodes -l"), limit=900)
        self.start_scheduler()
        self.wait_until(lambda: self.run("root", "showq").ok)

    def jobs(self):
        """Every job, member and parent. Also sets the clock, so that `now` cannot drift."""
        listing = self.do("root", "qstat -x; qstat -x -t; echo; date +%s.%N")
        self._read_at, self._time = time.monotonic(), float(listing.rpartition("\n")[2])
        # Without -t a parent is listed; plain jobs come twice, and the later record wins.
        return parse_records(listing)

    def scheduler_states(self):
        rows = re.findall(r"^(\d\S*) +\w+ +(\w+) ", self.do("root", "showq"), re.MULTILINE)
        return dict(rows)

    def stop_eating_jobs(self, node):
        self.do("root", f"rm {self.home_inside}/mom_priv/prologue", host=node)

    def save_logs(self, folder):
        home = self.home_inside
        self.do("root", f"cp -ru {home}/server_logs {home}/server_priv/accounting {folder}")
