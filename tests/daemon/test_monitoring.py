"""Metrics, alerts and the dashboard, against a real Prometheus and Alertmanager on loopback."""

import json
import math
import queue
import re
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client import generate_latest

from tests.helpers import CHECKOUT, eventually, failed_stage_in, free_port, require
from tests.test_dashboard import QUERIES
from torquewatch.daemon.loop import Daemon
from torquewatch.daemon.metrics import Metrics
from torquewatch.journal.state import Event

MONITORING = CHECKOUT / "monitoring"
ALERTS = yaml.safe_load((MONITORING / "alerts.yml").read_text())
RULES = {rule["alert"]: rule for rule in ALERTS["groups"][0]["rules"] if "alert" in rule}


class Scraped:
    def __init__(self, watcher):
        self.watcher, self.metrics = watcher, Metrics(watcher.site)

    def poll(self):
        self.metrics.update(self.watcher.site, self.watcher.poll(), 1234)

    def __call__(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"torquewatch_{name}", labels)


STAGE_IN = {"rule": "stage-in-failed"}


def test_series_start_at_zero_and_follow_a_repair(sim, watch):
    value = Scraped(watch(sim))
    value.poll()
    assert value("stuck_jobs", **STAGE_IN, decision="repair") == 0
    assert value("repairs_total", action="hold", outcome="worked") == 0
    failed_stage_in(sim)
    sim.clock.sleep(400)
    value.poll()
    assert value("stuck_jobs", **STAGE_IN, decision="repair") == 1
    assert value("oldest_stuck_seconds", **STAGE_IN) == pytest.approx(400, abs=2)
    assert value("repairs_total", action="hold", outcome="worked") == 1
    assert value("budget_remaining", word="hold") == 1999
    assert value("jobs", queue="batch", state="W") == 1
    assert value("nodes", state="free") == 3


def test_a_failed_poll_never_reads_as_nothing_stuck(sim, watch):
    value = Scraped(watch(sim, allow=[]))
    assert math.isnan(value("stuck_jobs", **STAGE_IN, decision="repair"))
    failed_stage_in(sim)
    sim.clock.sleep(400)
    value.poll()
    sim.stop_server()
    value.poll()
    assert value("stuck_jobs", **STAGE_IN, decision="repair") == 1
    assert value("waiting_for_person", **STAGE_IN) == 1
    assert math.isnan(value("stuck_jobs", rule="orphaned-array", decision="tell"))
    assert value("source_up", source="jobs") == 0
    assert value("nodes", state="free") == 3


def test_three_jobs_count_as_three_however_many_actions_they_took(sim, watch):
    value = Scraped(watcher := watch(sim, rules={"stage-in-failed": 'retry_after = "2m"'}))
    assert value("jobs_repaired_total", **STAGE_IN) == 0
    jobs = [failed_stage_in(sim) for _ in range(3)]
    sim.clock.sleep(400)
    value.poll()
    assert value("jobs_repaired_total", **STAGE_IN) == 0
    sim.create_file("/data/in.dat")
    for _ in range(40):
        sim.clock.sleep(60)
        value.poll()
    assert all(watcher.happened("repaired", job) for job in jobs)
    assert value("jobs_repaired_total", **STAGE_IN) == 3
    assert sum(value("repairs_total", action=a, outcome="worked") for a in ("hold", "lift")) >= 6


def test_a_job_that_is_repaired_again_and_a_node_add_no_job(sim, watch):
    job, value = failed_stage_in(sim), Scraped(watcher := watch(sim))
    sim.clock.sleep(400)
    events = [
        Event(0, "repaired", "stage-in-failed", subject, "", {"seconds": 60})
        for subject in (job, "node02")
    ]
    poll = replace(watcher.poll(), events=events)
    for _ in range(2):
        value.metrics.update(watcher.site, poll, 1234)
    assert value("jobs_repaired_total", **STAGE_IN) == 1


def test_a_slow_server_is_polled_less_often(sim, watch):
    value = Scraped(watcher := watch(sim))
    watcher.intercept = lambda argv, run: (
        "-x" in argv and "-t" in argv and sim.clock.sleep(20),
        run(),
    )[1]
    value.poll()
    assert value("source_duration_seconds", source="jobs") == 20
    assert value("poll_delay_seconds") == 120
    value.poll()
    assert value("poll_delay_seconds") == 200


def test_a_scrape_touches_no_cluster_and_names_no_job_or_user(sim, watch):
    failed_stage_in(sim)
    value = Scraped(watcher := watch(sim))
    value.poll()
    watcher.commands.clear()
    text = generate_latest(value.metrics.registry).decode()
    assert watcher.commands == []
    assert "alice" not in text and "1.head" not in text
    assert all(line.startswith(("#", "torquewatch_")) for line in text.splitlines())
    require("promtool")
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_every_alert_has_a_passing_case_and_a_runbook_section():
    cases, runbook = (
        (MONITORING / "alerts.test.yml").read_text(),
        (CHECKOUT / "docs/runbook.md").read_text(),
    )
    assert [name for name in RULES if name not in cases or f"## {name}\n" not in runbook] == []
    require("promtool")
    tested = subprocess.run(
        ["promtool", "test", "rules", MONITORING / "alerts.test.yml"], capture_output=True
    )
    assert tested.returncode == 0, tested.stdout + tested.stderr


def test_every_alert_outlasts_an_outage_and_links_to_its_own_section():
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"].endswith(f"#{name.lower()}")
        assert name == "TorquewatchAbsent" or f'held{{alertname="{name}"}}' in rule["expr"]


def webhook(stack):
    received = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]:
                received.put(
                    (alert["labels"]["alertname"], alert["labels"].get("rule"), alert["status"])
                )
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    return server.server_port, received


def start(stack, folder, program, config, *options):
    port = free_port()
    (folder / f"{program}.yml").write_text(yaml.safe_dump(config))
    argv = [
        program,
        f"--config.file={folder / program}.yml",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    log = stack.enter_context((folder / f"{program}.log").open("w"))
    process = stack.enter_context(subprocess.Popen([*argv, *options], stderr=log))
    stack.callback(process.kill)
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
    return port


def start_monitoring(stack, folder, exporter, hook):
    receiver = {"name": "hook", "webhook_configs": [{"url": f"http://127.0.0.1:{hook}/"}]}
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    alertmanager = start(
        stack, folder, "prometheus-alertmanager", {"route": route, "receivers": [receiver]},
        f"--storage.path={folder}/alerts", "--cluster.listen-address=",
    )  # fmt: skip
    # The shipped expressions, without the minutes for which they must hold.
    (folder / "rules.yml").write_text(
        re.sub(r"for: \w+", "for: 0s", (MONITORING / "alerts.yml").read_text())
    )
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(folder / "rules.yml")],
        "alerting": {
            "alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager}"]}]}]
        },
        "scrape_configs": [
            {"job_name": "torquewatch", "static_configs": [{"targets": [exporter]}]}
        ],
    }
    options = (f"--storage.tsdb.path={folder}/data", "--rules.alert.resend-delay=1s")
    return start(stack, folder, "prometheus", config, *options)


def test_a_failure_fires_an_alert_that_its_repair_resolves(sim, watch, tmp_path):
    require("prometheus", "prometheus-alertmanager")
    job, exporter = failed_stage_in(sim), f"127.0.0.1:{free_port()}"
    dry_run = watch(sim, allow=[], metrics={"listen": exporter})
    daemon = Daemon(
        dry_run.site, sim.runner("root"), sim.clock, "root@head", 600, lambda _: sim.clock.sleep(60)
    )
    with ExitStack() as stack:
        hook, received = webhook(stack)
        prometheus = start_monitoring(stack, tmp_path, exporter, hook)
        thread = threading.Thread(target=daemon.run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(daemon.stop)

        def wait_for(status):
            deadline = time.monotonic() + 90
            while received.get(timeout=90) != (
                "TorquewatchPersonNeeded",
                "stage-in-failed",
                status,
            ):
                assert time.monotonic() < deadline

        def answer_to(expression):
            query = urlencode({"query": expression})
            opener = build_opener(ProxyHandler({}))
            with opener.open(f"http://127.0.0.1:{prometheus}/api/v1/query?{query}") as answer:
                return json.load(answer)["data"]["result"]

        wait_for("firing")
        (fault,) = answer_to(*QUERIES["Current faults"])
        assert fault["metric"].items() >= {**STAGE_IN, "queue": "batch"}.items()
        watch(
            sim,
            metrics={"listen": exporter},
            allow=["comment", "hold", "release"],
            rules={"stage-in-failed": 'retry_after = "1m"'},
        )
        daemon.reload()
        eventually(lambda: sim.server.jobs[job].holds)
        sim.create_file("/data/in.dat")
        eventually(lambda: sim.server.jobs[job].start_count)
        wait_for("resolved")

        (repaired,) = QUERIES["Jobs repaired"]
        eventually(lambda: float(answer_to(repaired)[0]["value"][1]) >= 1)
        empty = [title for title, each in QUERIES.items() if not any(map(answer_to, each))]
        assert empty == ["Current faults"]
