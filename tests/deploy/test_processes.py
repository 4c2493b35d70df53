"""The commands and settings of the Kubernetes manifests and systemd units, as plain processes."""

import json
import re
from uuid import uuid4

import pytest

from conductor import Client
from tests.deploy.shipped import example, pod_container, unit_command

pytestmark = pytest.mark.slow

TOKEN = "operator-0123456789abcdef"


@pytest.fixture
def own_cell():
    return {"SCHEDULER_CELL": f"t{uuid4().hex[:8]}"}


def host_of_a_new_vm(url, token):
    with Client(url, token=token) as client:
        client.call("PUT", "hosts", "h1", body={"inventory": {"vcpu": 1}})
        request = {"instance_ids": ["vm-1"], "resources": {"vcpu": 1}}
        return client.call("POST", "placements", body=request, timeout=50)["selections"][0]["host"]


def test_the_pods_place_a_vm_and_answer_their_probes(launch_shipped, http, redis_server, own_cell):
    secret = {
        "redis_url": redis_server.url + "\n",  # as a file has it
        "broker_url": redis_server.url + "\n",
        "tokens": json.dumps([{"role": "operator", "token": TOKEN}]),
    }
    documented = re.findall(r"--from-file=(\w+)", example("deploying.md", "sh", "create secret"))
    assert sorted(documented) == sorted(secret)

    def env(pod):
        return {e["name"]: secret[e["valueFrom"]["secretKeyRef"]["key"]] for e in pod["env"]}

    pods = [pod_container("conductor"), pod_container("worker")]
    urls = launch_shipped(*((pod["command"], env(pod) | own_cell) for pod in pods))

    assert host_of_a_new_vm(urls[0], TOKEN) == "h1"
    for pod, url in zip(pods, urls, strict=True):
        assert pod["ports"] == [{"name": "http", "containerPort": int(pod["command"][-1])}]
        probes = [value["httpGet"] for key, value in pod.items() if key.endswith("Probe")]
        assert {http.get(url + probe["path"]).status_code for probe in probes} == {200}


def test_the_units_place_a_vm_with_the_documented_file(
    launch_shipped, redis_server, own_cell, tmp_path
):
    config = example("deploying.md", "toml", "tokens")
    config = re.sub(r'_url = ".*"', f'_url = "{redis_server.url}"', config)
    config = re.sub(r"([A-Z]+)_TOKEN", lambda role: f"{role[1].lower()}-0123456789abcdef", config)
    (tmp_path / "config.toml").write_text(config)
    commands = [
        [word.replace("${CREDENTIALS_DIRECTORY}", str(tmp_path)) for word in unit_command(name)]
        for name in ("scheduler-conductor.service", "scheduler-worker@.service")
    ]
    conductor, _ = launch_shipped(*((command, own_cell) for command in commands))

    assert host_of_a_new_vm(conductor, TOKEN) == "h1"
