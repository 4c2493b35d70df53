"""The OpenStack import against the real Placement service, on loopback."""

import json
import sys
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import httpx
import pytest

from conductor.clouds import BadInput, read_flavor, read_fleet
from tests.support.constraints import holds
from tests.support.openstack import nova_cell, nova_topology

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
    provider("gpu1", {"VGPU": {"total": 4}}, ["HW_GPU_API_VULKAN"], parent="a")
    provider("b", compute | {"DISK_GB": {"total": 99, "step_size": 3}}, ["COMPUTE_STATUS_DISABLED"])
    provider("nfs", {"DISK_GB": {"total": 1000}}, ["MISC_SHARES_VIA_AGGREGATE"], ["storage"])
    consumer(
        "vm", "INSTANCE", a={"VCPU": 4, "MEMORY_MB": 64}, gpu1={"VGPU": 1}, nfs={"DISK_GB": 20}
    )
    consumer("leaving", "MIGRATION", b={"VCPU": 4})


@contextmanager
def serving(app):
    with Server(("127.0.0.1", 0), QuietHandler) as server:
        server.set_app(app)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(application(tmp_path_factory.mktemp("placement") / "placement.db")) as address:
        with httpx.Client(base_url=address, headers=HEADERS, trust_env=False) as client:
            seed(client)
        yield address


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
    assert [(each.id, each.kind, each.attributes["traits"]) for each in a.devices] == [
        *((f"gpu0#{n}", "vgpu", []) for n in range(2)),
        *((f"gpu1#{n}", "vgpu", ["HW_GPU_API_VULKAN"]) for n in range(4)),
    ]
    assert a.model_copy(update={"devices": []}).to_json() == {
        "name": "a",
        "inventory": {
            "vcpu": {"total": 16, "ratio": 4, "max_unit": 16},
            "memory_mb": {"total": 65536, "reserved": 512, "ratio": 1.2, "max_unit": 10**9},
            "vgpu": {"total": 6, "max_unit": 4},
        },
        "attributes": {"traits": ["HW_CPU_X86_AVX2", "HW_GPU_API_VULKAN"]},
        "pools": ["nfs"],
        "source": "openstack",
        "source_id": uid("a"),
    }
    assert (b.pools, data.cordons) == ([], {"b": "disabled in Nova"})
    assert [instance.to_json() for instance in data.instances] == [
        {
            "instance_id": uid("vm"),
            "host": "a",
            "project": "shop",
            "resources": {"vcpu": 4, "memory_mb": 64, "vgpu": 1, "disk_gb": 20},
            "pools": {"disk_gb": "nfs"},
            "devices": [{"id": "gpu1#0", "kind": "vgpu"}],
            "source": "openstack",
        }
    ]
    assert data.host_usage == {"a": {"vcpu": 4, "memory_mb": 64}, "b": {"vcpu": 4}}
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


def test_nodes_come_from_novas_database_less_what_is_in_use(url, save):
    cells = [nova_cell(0, cpu_usage=8, memory_usage=3072, pages_used=512), nova_cell(1)]
    row = {"hypervisor_hostname": "a", "numa_topology": nova_topology(cells)}
    specs = {"hw:numa_nodes": "2", "hw:mem_page_size": "large"}
    flavor = {"id": "1", "name": "big", "vcpus": 4, "ram": 64, "disk": 20, "extra_specs": specs}
    server = {"ID": uid("vm"), "Status": "ACTIVE", "Networks": {}, "Flavor": "big"}
    paths = [save("flavors.json", [flavor]), save("servers.json", [server])]
    assert any("fits nowhere" in each for each in read_fleet(paths, placement_url=url)[1])

    data, _ = read_fleet([*paths, save("nodes.json", row)], placement_url=url)
    assert [node.to_json() for node in data.hosts[0].numa] == [
        {
            "id": 0,
            "inventory": {
                "vcpu": {"total": 4, "reserved": 2, "ratio": 4},
                "memory_mb": {"total": 7168, "reserved": 1706.666, "ratio": 1.2},
            },
            "pages": {"2048": 512},
        },
        {
            "id": 1,
            "inventory": {
                "vcpu": {"total": 4, "ratio": 4},
                "memory_mb": {"total": 8192, "ratio": 1.2},
            },
            "pages": {"2048": 1024},
        },
    ]
    assert data.instances[0].hardware.numa == read_flavor(paths[0], "big")[0].numa


def server(**fields):
    flavor = {"original_name": "m", "extra_specs": {}}
    return {"servers": [{"id": uid("vm"), "flavor": flavor} | fields]}


@pytest.mark.parametrize(
    ("pinned", "default_zone", "zone"),
    [("nova", None, "nova"), ("az0", "az0", "az0"), ("az0", None, "nova")],
)
def test_hosts_in_no_zone_are_in_the_default_one(url, save, pinned, default_zone, zone):
    paths = [save("servers.json", server(pinned_availability_zone=pinned))]
    data, warnings = read_fleet(paths, placement_url=url, default_zone=default_zone)
    assert [host.attributes["zone"] for host in data.hosts] == [zone, zone]
    [rule] = data.instances[0].constraints
    assert holds(rule, data.hosts[1].attributes) is (pinned == zone)
    assert any("give --default-zone" in warning for warning in warnings) is (pinned != zone)


GROUPS = [
    {"id": f"g{n}", "name": f"n{n}", "policy": "anti-affinity", "rules": {}, "members": [uid(name)]}
    for n, name in enumerate([*["other"] * 1000, "vm"])
]
AVX = {"capabilities:cpu_info:features": "<in> avx2"}
FLAVORS = {
    "flavors": [{"id": "1", "name": "m", "vcpus": 1, "ram": 1, "disk": 0, "extra_specs": AVX}]
}


def test_what_the_client_leaves_out_is_warned_of(url, save):
    paths = [
        save("groups.json", {"server_groups": GROUPS[:1000]}),
        save("servers.json", server(scheduler_hints={"group": ["g1000"]})),
        save("flavors.json", FLAVORS),
    ]
    warnings = "\n".join(read_fleet(paths, placement_url=url)[1])
    assert "server groups: `openstack` lists only the first 1000" in warnings
    assert "is in the server group g1000, which was not read" in warnings
    assert "flavor m: tests cpu_info, which no hypervisor came with" in warnings


def test_a_shown_hypervisor_keeps_its_cpu_info_beside_the_list(url, save):
    shown = {"hypervisor_hostname": "a", "cpu_info": {"arch": "x86_64"}}
    listed = [{"Hypervisor Hostname": "a", "State": "down"}]
    data, _ = read_fleet([save("a.json", shown), save("all.json", listed)], placement_url=url)
    assert data.hosts[0].attributes["capabilities.cpu_info.arch"] == "x86_64"
    assert data.cordons["a"] == "down in Nova"


def nova(environ, respond):
    """Pages as Nova does, and like it has `cpu_info` only before 2.88."""
    query, path = dict(parse_qsl(environ["QUERY_STRING"])), environ["PATH_INFO"]
    body = {
        "version": {"id": "v2.1", "status": "CURRENT", "min_version": "2.1", "version": "2.100"}
    }
    body["version"]["links"] = [{"rel": "self", "href": f"http://{environ['HTTP_HOST']}/v2.1"}]
    if path.endswith("/os-server-groups") and "all_projects" in query:
        body = {"server_groups": GROUPS[int(query.get("offset", 0)) :][:1000]}
    elif path.endswith("/os-hypervisors/detail"):
        is_old = int(environ["HTTP_OPENSTACK_API_VERSION"].partition(".")[2]) < 88
        details = {"cpu_info": {"features": ["avx2"]}} if is_old else {}
        names = {None: "a", "a": "b", "b": ""}[query.get("marker")]
        body = {"hypervisors": [{"id": n, "hypervisor_hostname": n} | details for n in names]}
    respond("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]


def test_a_cloud_gives_all_its_server_groups_and_cpu_info(url, save, monkeypatch):
    flavors = save("flavors.json", FLAVORS)
    with serving(nova) as compute:
        lab = {
            "auth_type": "admin_token",
            "auth": {"endpoint": url, "token": "admin"},
            "compute_endpoint_override": f"{compute}/v2.1",
        }
        clouds = save("clouds.yaml", {"clouds": {"lab": lab}})
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds))
        data, warnings = read_fleet([flavors], cloud="lab")
    assert [group.name for group in data.instances[0].groups] == ["n1000"]
    [rule] = read_flavor(flavors, "m")[0].constraints
    assert [holds(rule, host.attributes) for host in data.hosts] == [True, True]
    assert len(warnings) == 3


def test_a_cloud_is_found_in_clouds_yaml(url, save, monkeypatch):
    lab = {"auth_type": "admin_token", "auth": {"endpoint": url, "token": "admin"}}
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(save("clouds.yaml", {"clouds": {"lab": lab}})))
    monkeypatch.delenv("OS_TOKEN")
    data, warnings = read_fleet([], cloud="lab")
    assert [host.name for host in data.hosts] == ["a", "b"]
    assert warnings[0].startswith("Nova: server groups and hypervisors were not read: ")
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
