"""The compose stack as plain processes, under a real Prometheus and Alertmanager."""

import json
import math
import re
from types import SimpleNamespace

import httpx
import pytest
import yaml
from prometheus_client import generate_latest

from conductor import Client
from conductor.clouds.openstack.live.metrics import Metrics as NovaMetrics
from tests.deploy.shipped import (
    DEPLOY,
    DOCS,
    alerts,
    compose_services,
    dashboard,
    example,
    load,
    make_secrets,
    program,
    run,
)
from tests.support.servers import accepts, free_port, wait_until

pytestmark = pytest.mark.slow


class Prometheus:
    def __init__(self, url, http):
        self.url, self._http = url, http

    def get(self, path, **query):
        answer = self._http.get(f"{self.url}/api/v1/{path}", params=query)
        assert answer.status_code != 400, answer.text
        return answer.raise_for_status().json()["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def wait_for(self, expression):
        return wait_until(lambda: self.query(expression), 120, expression, httpx.HTTPError)

    def alerts_after_evaluation(self):
        """Pending ones too, once every rule has seen all that has been scraped by now."""
        for _ in range(2):
            before = self._evaluations()
            wait_until(lambda before=before: before.isdisjoint(self._evaluations()))
        return self.get("alerts")["alerts"]

    def _evaluations(self):
        return {group["lastEvaluation"] for group in self.get("rules")["groups"]}


@pytest.fixture
def alertmanager(launch, http, tmp_path):
    port = free_port()
    launch(
        [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={DEPLOY}/prometheus/alertmanager.yml",
            f"--storage.path={tmp_path}/alertmanager",
            f"--web.listen-address=127.0.0.1:{port}",
            "--cluster.listen-address=",
        ]
    )
    url = f"http://127.0.0.1:{port}"
    wait_until(lambda: http.get(f"{url}/-/ready").is_success, ignoring=httpx.TransportError)
    return url


@pytest.fixture
def stack(alertmanager, launch, launch_shipped, http, tmp_path):
    """Only addresses and intervals differ from the shipped files, and Redis is the broker too."""
    secrets = make_secrets(tmp_path / "env")
    services = compose_services(secrets)
    redis, prometheus = free_port(), free_port()
    launch(
        [
            program("redis-server", "valkey-server"),
            *services["redis"]["command"][1:],
            *("--bind", "127.0.0.1", "--port", redis, "--dir", tmp_path),
        ]
    )
    wait_until(lambda: accepts(redis))

    def process(name):
        env = services[name]["environment"]
        ledger = env["SCHEDULER_REDIS_URL"].replace("redis:6379", f"127.0.0.1:{redis}")
        here = {"SCHEDULER_REDIS_URL": ledger, "SCHEDULER_BROKER_URL": ledger}
        return services[name]["command"], env | here

    urls = launch_shipped(process("conductor"), process("worker"))

    config = load("prometheus/prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    [managers] = config["alerting"]["alertmanagers"]
    managers["static_configs"] = [{"targets": [alertmanager.removeprefix("http://")]}]
    for job, url in zip(config["scrape_configs"], urls, strict=True):
        [found] = job.pop("dns_sd_configs")
        assert str(found["port"]) == services[found["names"][0]]["command"][-1]
        job["static_configs"] = [{"targets": [url.removeprefix("http://")]}]
    (tmp_path / "token").write_text(secrets["VIEWER_TOKEN"])
    config["scrape_configs"][0]["authorization"]["credentials_file"] = str(tmp_path / "token")
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    launch(
        [
            program("prometheus"),
            f"--config.file={tmp_path}/prometheus.yml",
            f"--storage.tsdb.path={tmp_path}/prometheus",
            f"--web.listen-address=127.0.0.1:{prometheus}",
        ]
    )

    with Client(urls[0], token=secrets["OPERATOR_TOKEN"]) as client:
        for name in ("h1", "h2"):
            client.call("PUT", "hosts", name, body={"inventory": {"vcpu": 8}})
        running = SimpleNamespace(
            client=client,
            prometheus=Prometheus(f"http://127.0.0.1:{prometheus}", http),
            urls=urls,
            viewer={"Authorization": f"Bearer {secrets['VIEWER_TOKEN']}"},
        )
        running.prometheus.wait_for("count(scheduler_placements_total) == 4")
        yield running


def place(stack, name, vcpu):
    request = {"instance_ids": [name], "resources": {"vcpu": vcpu}}
    return stack.client.call("POST", "placements", body=request, timeout=50).get("reason")


def test_one_cause_pages_once(alertmanager, http):
    outage = ["LedgerDown", "BrokerDown", "NoWorker", "RequestStuck", "OutboxStuck"]
    cells = {"a": outage, "b": outage[1:], "c": outage[2:4]}
    firing = [
        {"labels": {"alertname": f"Scheduler{name}", "cell": cell, "severity": "critical"}}
        for cell, names in cells.items()
        for name in names
    ]
    http.post(f"{alertmanager}/api/v2/alerts", json=firing).raise_for_status()

    def paging():
        found = http.get(f"{alertmanager}/api/v2/alerts", params={"inhibited": False}).json()
        return sorted((each["labels"]["cell"], each["labels"]["alertname"]) for each in found)

    causes = [
        ("a", "SchedulerLedgerDown"),
        ("b", "SchedulerBrokerDown"),
        ("c", "SchedulerNoWorker"),
    ]
    wait_until(lambda: paging() == causes, what=causes)


def test_a_real_prometheus_watches_the_stack(stack, alertmanager, http):
    """One test, since the stack takes seconds to start."""
    an_impossible_request_alerts_nobody(stack)
    a_failure_for_capacity_alerts(stack, alertmanager, http)
    each_dashboard_query_has_data(stack.prometheus)
    the_alerts_and_docs_name_what_is_exported(stack, http)
    the_autoscaler_finds_its_metric(stack.prometheus)


def an_impossible_request_alerts_nobody(stack):
    prometheus = stack.prometheus
    assert place(stack, "impossible", 99) == "never_fits"
    prometheus.wait_for('scheduler_placement_failures_total{reason="never_fits"} == 1')
    # A scrape that a busy machine delays leaves an alert pending for a moment. A failure's would
    # stay for ten minutes.
    wait_until(lambda: prometheus.alerts_after_evaluation() == [], what="no alert")
    assert prometheus.query('last_over_time(ALERTS{alertname=~".*Fail.*"}[1h])') == []


def a_failure_for_capacity_alerts(stack, alertmanager, http):
    assert [place(stack, name, 5) for name in "abc"] == [None, None, "no_capacity"]

    def received():
        found = http.get(f"{alertmanager}/api/v2/alerts").json()
        return [each for each in found if each["labels"]["alertname"] == "SchedulerPlacementFailed"]

    [alert] = wait_until(received, 120)
    assert alert["labels"]["cell"] == "default"
    assert alert["annotations"]["summary"] == "A placement failed with no_capacity"
    assert alert["receivers"] == [{"name": "ticket"}]
    groups = stack.prometheus.get("rules")["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def each_dashboard_query_has_data(prometheus):
    prometheus.wait_for("scheduler_fleet_used == 10")

    [variable] = [each for each in dashboard()["templating"]["list"] if each["name"] == "cell"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    [cell] = prometheus.get(f"label/{label}/values", **{"match[]": series})
    shown = {}
    for panel in dashboard()["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$cell", cell).replace("$__rate_interval", "5m")
            for each in prometheus.wait_for(query):
                legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
                shown[panel["title"], legend.format(**each["metric"])] = float(each["value"][1])
    assert [key for key, value in shown.items() if not math.isfinite(value)] == []
    assert shown["Allocated", "vcpu on hosts"] == 10 / 16
    assert shown["Free where ready", "vcpu on hosts"] == 6 / 16
    assert shown["Hosts", "ready"] == 2
    assert shown["Failures by reason", "no_capacity"] > 0


def the_alerts_and_docs_name_what_is_exported(stack, http):
    pages = [http.get(f"{url}/metrics", headers=stack.viewer).text for url in stack.urls]
    pages.append(generate_latest(NovaMetrics().registry).decode())
    for page in pages:
        run("promtool", "check", "metrics", input=page)
    exported = set(re.findall(r"# TYPE (scheduler_\w+)(?<!_created) ", "".join(pages)))
    table = re.findall(r"^\| `(scheduler_\w+)", (DOCS / "monitoring.md").read_text(), re.MULTILINE)
    assert set(table) == exported
    users = [rule["expr"] for rule in alerts().values()]
    users += [(DEPLOY / "kubernetes/worker.yaml").read_text(), (DOCS / "runbook.md").read_text()]
    assert set(re.findall(r"(?<![:\w])scheduler_\w+", " ".join(users))) <= exported


def the_autoscaler_finds_its_metric(prometheus):
    [adapter] = yaml.safe_load(example("deploying.md", "yaml", "externalRules"))["externalRules"]
    backlog = adapter["metricsQuery"].replace("<<.Series>>", adapter["seriesQuery"])
    [queued] = prometheus.wait_for(backlog.replace("<<.LabelMatchers>>", 'cell="default"'))
    assert queued["metric"] == {"cell": "default"}
