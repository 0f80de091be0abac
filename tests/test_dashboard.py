"""The shipped dashboard is the generated one, and Prometheus can answer its queries."""

import json
import re
import subprocess

import yaml
from prometheus_client import generate_latest

from tests.helpers import CHECKOUT, failed_stage_in, require
from tools.dashboard import FILE, generated
from torquewatch.daemon.metrics import Metrics

PANELS = json.loads(FILE.read_text())["panels"]
QUERIES = {
    panel["title"]: [
        target["expr"].replace("$instance", ".*").replace("$__range", "6h")
        for target in panel["targets"]
    ]
    for panel in PANELS
    if panel["type"] != "row"
}


def promtool(folder, command, content):
    require("promtool")
    (folder / "input.yml").write_text(yaml.safe_dump(content))
    ran = subprocess.run(["promtool", command, "rules", folder / "input.yml"], capture_output=True)
    assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()


def test_the_shipped_file_is_the_generated_one():
    assert FILE.read_text() == generated(), "run `make dashboard`"


def test_the_dashboard_and_the_alerts_use_only_metrics_that_a_daemon_serves(sim, watch):
    failed_stage_in(sim)
    sim.clock.sleep(400)
    watcher = watch(sim)
    metrics = Metrics(watcher.site)
    metrics.update(watcher.site, watcher.poll(), 1234)
    served = re.findall(r"^\w+", generate_latest(metrics.registry).decode(), re.MULTILINE)
    alerts = yaml.safe_load((CHECKOUT / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
    for text in (FILE.read_text(), " ".join(rule["expr"] for rule in alerts)):
        used = set(re.findall(r"torquewatch_\w+", text))
        assert len(used) > 10
        assert used - set(served) == set()


def test_prometheus_parses_every_query(tmp_path):
    rules = [{"record": "panel", "expr": query} for each in QUERIES.values() for query in each]
    promtool(tmp_path, "check", {"groups": [{"name": "panels", "rules": rules}]})


def test_last_poll_turns_red_when_one_daemon_of_two_is_stale(tmp_path):
    (panel,) = [panel for panel in PANELS if panel["title"] == "Last poll"]
    (red,) = panel["fieldConfig"]["overrides"]
    assert red["matcher"]["options"] == panel["targets"][1]["refId"]
    assert red["properties"] == [{"id": "color", "value": {"mode": "fixed", "fixedColor": "red"}}]
    series = {
        'torquewatch_last_poll_timestamp_seconds{instance="a"}': "0+60x30",
        'torquewatch_last_poll_timestamp_seconds{instance="b"}': "0+60x10 stale",
        'torquewatch_poll_delay_seconds{instance="a"}': "60x30",
        'torquewatch_poll_delay_seconds{instance="b"}': "60x10 stale",
    }
    fresh, stale = QUERIES["Last poll"]
    ages = [(fresh, "17m", [420]), (stale, "17m", []), (fresh, "18m", []), (stale, "18m", [480])]
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": at, "exp_samples": [{"value": age} for age in shown]}
            for query, at, shown in ages
        ],
    }
    promtool(tmp_path, "test", {"tests": [case]})
