"""The OpenStack import against the real Placement service, on loopback."""

import json
import sys
import threading
import uuid
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import httpx
import pytest

from conductor.clouds import BadInput, read_flavor, read_fleet
from tests.support.constraints import holds

HEADERS = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement 1.39"}


class Server(WSGIServer):
    request_queue_size = 32


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def application(database):
    from oslo_config import cfg
    from placement import conf, db_api, deploy
    from placement.db.sqlalchemy import migration

    config = cfg.ConfigOpts()
    conf.register_opts(config)
    config.set_override("connection", f"sqlite:///{database}", group="placement_database")
    config.set_override("sqlite_synchronous", False, group="placement_database")
    config.set_override("auth_strategy", "noauth2", group="api")
    config([], default_config_files=[], default_config_dirs=[], use_env=False)
    db_api.configure(config)
    migration.upgrade("head")
    return deploy.loadapp(config)


def seed(client):
    def provider(name, inventories, traits=(), aggregates=(), parent=None):
        body = {"name": name, "uuid": uid(name), "parent_provider_uuid": parent and uid(parent)}
        client.post("/resource_providers", json=body).raise_for_status()
        path = f"/resource_providers/{uid(name)}"
        parts = {
            "inventories": inventories,
            "traits": traits,
            "aggregates": [*map(uid, aggregates)],
        }
        for part, value in parts.items():
            generation = client.get(path).json()["generation"]
            body = {part: value, "resource_provider_generation": generation}
            client.put(f"{path}/{part}", json=body).raise_for_status()

    def consumer(name, kind, **taken):
        body = {
            "allocations": {uid(owner): {"resources": each} for owner, each in taken.items()},
            "project_id": "shop",
            "user_id": "someone",
            "consumer_generation": None,
            "consumer_type": kind,
        }
        client.put(f"/allocations/{uid(name)}", json=body).raise_for_status()

    compute = {
        "VCPU": {"total": 16, "allocation_ratio": 4.0, "max_unit": 16},
        "MEMORY_MB": {"total": 65536, "reserved": 512, "allocation_ratio": 1.2},
    }
    provider("a", compute, ["HW_CPU_X86_AVX2"], ["storage", "fast"])
    provider("gpu0", {"VGPU": {"total": 2}}, parent="a")
    provider("gpu1", {"VGPU": {"total": 4}}, parent="a")
    provider("b", compute | {"DISK_GB": {"total": 99, "step_size": 3}}, ["COMPUTE_STATUS_DISABLED"])
    provider("nfs", {"DISK_GB": {"total": 1000}}, ["MISC_SHARES_VIA_AGGREGATE"], ["storage"])
    consumer(
        "vm", "INSTANCE", a={"VCPU": 4, "MEMORY_MB": 64}, gpu1={"VGPU": 1}, nfs={"DISK_GB": 20}
    )
    consumer("leaving", "MIGRATION", b={"VCPU": 4})


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Server(("127.0.0.1", 0), QuietHandler) as server:
        server.set_app(application(tmp_path_factory.mktemp("placement") / "placement.db"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            with httpx.Client(base_url=address, headers=HEADERS, trust_env=False) as client:
                seed(client)
            yield address
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OS_TOKEN", "admin")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OS_AUTH_TOKEN", raising=False)


@pytest.fixture
def save(tmp_path):
    def save(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save


def test_providers_become_hosts_and_pools_and_consumers_instances(url):
    data, warnings = read_fleet([], placement_url=url)
    a, b = data.hosts
    assert a.to_json() == {
        "name": "a",
        "inventory": {
            "vcpu": {"total": 16, "ratio": 4, "max_unit": 16},
            "memory_mb": {"total": 65536, "reserved": 512, "ratio": 1.2, "max_unit": 10**9},
            "vgpu": {"total": 6, "max_unit": 4},
        },
        "attributes": {"traits": ["HW_CPU_X86_AVX2"]},
        "pools": ["nfs"],
    }
    assert (b.pools, data.cordons) == ([], {"b": "disabled in Nova"})
    assert [instance.to_json() for instance in data.instances] == [
        {
            "instance_id": uid("vm"),
            "host": "a",
            "project": "shop",
            "resources": {"vcpu": 4, "memory_mb": 64, "vgpu": 1, "disk_gb": 20},
            "pools": {"disk_gb": "nfs"},
        }
    ]
    assert data.host_usage == {"a": {"vcpu": 4, "memory_mb": 64, "vgpu": 1}, "b": {"vcpu": 4}}
    assert data.pool_usage == {"nfs": {"disk_gb": 20}}
    for warning, cause in zip(warnings, ("nested", "step_size", "migration"), strict=True):
        assert cause in warning
    assert read_fleet([], placement_url=url) == (data, warnings)


def test_capacity_is_what_placement_itself_computes(url):
    query = f"{url}/allocation_candidates?resources=VCPU:1"
    summary = httpx.get(query, headers=HEADERS).json()["provider_summaries"][uid("b")]
    host = read_fleet([], placement_url=url)[0].hosts[1]
    assert {name.upper(): each.capacity_milli // 1000 for name, each in host.inventory.items()} == {
        name: each["capacity"] for name, each in summary["resources"].items()
    }


def test_novas_records_describe_hosts_and_instances(url, save):
    aggregate = {
        "Name": "fast",
        "UUID": uid("fast"),
        "Availability Zone": "london",
        "Hosts": ["service-host-of-a"],
        "Properties": {"ssd": "true", "filter_tenant_id": "shop, lab"},
    }
    group = {"id": "g", "name": "db", "policy": "anti-affinity", "members": [uid("vm")]}
    server = {"ID": uid("vm"), "Status": "ACTIVE", "Networks": {}, "Flavor": "quick"}
    specs = {
        "ssd": "true",
        "trait:HW_CPU_X86_AVX2": "required",
        "capabilities:hypervisor_type": "Q",
    }
    flavor = {"id": "1", "name": "quick", "vcpus": 4, "ram": 64, "disk": 20, "extra_specs": specs}
    paths = [
        save("flavors.json", {"flavors": [flavor]}),
        save("aggregates.json", [aggregate]),
        save("groups.json", {"server_groups": [group | {"rules": {"max_server_per_host": 2}}]}),
        save("servers.json", [server]),
        save("hypervisors.json", [{"Hypervisor Hostname": "a", "Hypervisor Type": "Q"}]),
    ]
    data, warnings = read_fleet(paths, placement_url=url)
    a, b = data.hosts
    assert (a.attributes["zone"], a.projects, b.projects) == ("london", ["lab", "shop"], [])
    [instance] = data.instances
    assert [(g.name, g.max_per_domain) for g in instance.groups] == [("db", 2)]
    assert instance.constraints == read_flavor(paths[0], "quick")[0].constraints
    assert [holds(rule, a.attributes) for rule in instance.constraints] == [True] * 3
    assert [holds(rule, b.attributes) for rule in instance.constraints] == [False] * 3
    assert len(warnings) == 3


def test_a_cloud_is_found_in_clouds_yaml(url, save, monkeypatch):
    lab = {"auth_type": "admin_token", "auth": {"endpoint": url, "token": "admin"}}
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(save("clouds.yaml", {"clouds": {"lab": lab}})))
    monkeypatch.delenv("OS_TOKEN")
    assert [host.name for host in read_fleet([], cloud="lab")[0].hosts] == ["a", "b"]
    with pytest.raises(BadInput, match="Cloud absent was not found"):
        read_fleet([], cloud="absent")


def test_a_token_is_needed_and_must_be_allowed_to_read(url, monkeypatch):
    monkeypatch.setenv("OS_TOKEN", "tenant")
    with pytest.raises(BadInput, match=r"Placement at .*403"):
        read_fleet([], placement_url=url)
    monkeypatch.delenv("OS_TOKEN")
    with pytest.raises(BadInput, match="needs a token in OS_TOKEN"):
        read_fleet([], placement_url=url)


def test_a_wrong_address_is_named(url):
    with pytest.raises(BadInput, match=f"Placement at {url}/elsewhere: "):
        read_fleet([], placement_url=f"{url}/elsewhere")


def test_the_missing_extra_is_named(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "openstack", None)
    with pytest.raises(BadInput, match=r"vm-scheduler\[openstack\]"):
        read_fleet([], placement_url=url)
