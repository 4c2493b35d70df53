"""Each file in deploy/ under its own tool, and against the files that it must agree with."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from tests.deploy.shipped import (
    DEPLOY,
    DOCS,
    alerts,
    compose_services,
    dashboard,
    example,
    load,
    make_secrets,
    run,
)

BIN = Path(sys.executable).parent
RULE_CASES = sorted((DEPLOY / "prometheus/tests").glob("*.yml"))
ALERTMANAGER = DEPLOY / "prometheus/alertmanager.yml"


def test_the_alert_rules_pass_their_cases():
    run("promtool", "check", "rules", "--lint-fatal", DEPLOY / "prometheus/alerts.yml")
    run("promtool", "test", "rules", *RULE_CASES)


def test_each_alert_has_a_case_where_it_fires_and_one_where_it_does_not():
    cases = {
        (case["alertname"], bool(case["exp_alerts"]))
        for file in RULE_CASES
        for test in load(file)["tests"]
        for case in test["alert_rule_test"]
    }
    assert cases == {(name, fires) for name in alerts() for fires in (True, False)}


def test_each_alert_has_a_runbook_entry():
    runbook = (DOCS / "runbook.md").read_text()
    assert sorted(re.findall(r"^## (Scheduler\w+)$", runbook, re.MULTILINE)) == sorted(alerts())
    for name, rule in alerts().items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert f"| [{name}](#{name.lower()}) | {rule['labels']['severity']} |" in runbook


def test_only_critical_alerts_page():
    run("amtool", "check-config", ALERTMANAGER)
    for severity, receiver in (("critical", "page"), ("warning", "ticket")):
        words = ("config", "routes", "test", f"--config.file={ALERTMANAGER}")
        assert run("amtool", *words, f"severity={severity}").splitlines()[-1] == receiver
    assert set(re.findall(r"Scheduler\w+", ALERTMANAGER.read_text())) <= alerts().keys()


def test_the_prometheus_configurations_are_valid(tmp_path):
    for_kubernetes = tmp_path / "prometheus.yml"
    for_kubernetes.write_text(example("deploying.md", "yaml", "scrape_configs"))
    for file in (DEPLOY / "prometheus/prometheus.yml", for_kubernetes):
        run("promtool", "check", "config", "--syntax-only", file)
        jobs = [job["job_name"] for job in load(file)["scrape_configs"]]
        assert jobs == ["conductor", "scheduler-worker"]


@pytest.mark.parametrize("name", [unit.name for unit in sorted(DEPLOY.glob("systemd/*.service"))])
def test_the_systemd_units_are_valid(name, tmp_path):
    text = (DEPLOY / "systemd" / name).read_text()
    unit = tmp_path / name.replace("@", "@8643")
    unit.write_text(text.replace("/opt/vm-scheduler/bin", str(BIN)))
    # A misspelt key is only a warning, which names the unit.
    assert unit.name not in run("systemd-analyze", "verify", unit)


def test_the_drop_in_for_nova_is_valid(tmp_path):
    unit = tmp_path / "nova-scheduler.service"
    drop_in = (DEPLOY / "systemd/nova-scheduler.conf").read_text()
    ours = drop_in.replace("/opt/vm-scheduler-nova/bin", str(BIN))
    unit.write_text(f"[Service]\nExecStart=/nova-scheduler\n{ours}")
    assert unit.name not in run("systemd-analyze", "verify", unit)


def test_the_kubernetes_manifests_are_valid():
    folder = DEPLOY / "kubernetes"
    kustomization = load(folder / "kustomization.yaml")
    manifests = [folder / name for name in kustomization["resources"]]
    assert {*manifests, folder / "kustomization.yaml"} == set(folder.iterdir())
    assert kustomization["images"][0]["newTag"] == version("vm-scheduler")
    run(BIN / "kubernetes-validate", "--strict", *manifests)


def test_kustomize_names_the_image_and_the_namespace():
    built = list(yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes")))
    assert {each["metadata"]["namespace"] for each in built} == {"vm-scheduler"}
    pods = [each["spec"]["template"]["spec"] for each in built if each["kind"] == "Deployment"]
    images = [pod["containers"][0]["image"] for pod in pods]
    assert images == [f"vm-scheduler:{version('vm-scheduler')}"] * 2


def test_the_compose_file_is_valid(tmp_path):
    secrets = make_secrets(tmp_path / "env")
    words = ("--file", DEPLOY / "compose.yaml", "--env-file", tmp_path / "env", "config")
    # It needs no engine, and is given none.
    read = run("docker-compose", *words, env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    theirs, ours = yaml.safe_load(read)["services"], compose_services(secrets)
    for name in ("conductor", "worker", "redis"):
        for key in ("command", "environment"):
            assert theirs[name][key] == ours[name][key]


def test_compose_mounts_what_exists_and_publishes_only_on_loopback():
    services = load("compose.yaml")["services"].values()
    sources = [each.split(":")[0] for service in services for each in service.get("volumes", ())]
    assert {(DEPLOY / each).exists() for each in sources if each.startswith(".")} == {True}
    ports = [port for service in services for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_secrets_are_private_distinct_and_made_once(tmp_path):
    secrets = make_secrets(tmp_path / "env")
    assert (tmp_path / "env").stat().st_mode & 0o777 == 0o600
    assert len(set(secrets.values())) == len(secrets) == 6
    assert make_secrets(tmp_path / "env") == secrets


def test_the_image_is_not_run_as_root_and_is_sent_what_it_copies():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]\d*:", dockerfile.rpartition("FROM ")[2], re.MULTILINE)
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.MULTILINE)).split()
    sent = re.findall("^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert sorted(copied) == sorted(sent)
    assert {(DEPLOY.parent / each).exists() for each in copied} == {True}


def test_the_dashboards_panels_do_not_overlap():
    places = [panel["gridPos"] for panel in dashboard()["panels"]]
    squares = [
        (at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])
    ]
    assert len(squares) == len(set(squares))
    assert max(x for x, _ in squares) == 23


def test_the_shell_scripts_are_clean():
    assert run("shellcheck", *DEPLOY.glob("*.sh")) == ""
