import pytest

from conductor.clouds import BadInput, read_fleet, read_requests
from tests.support.constraints import holds
from tests.support.nomad import GPUS, wants

NODE = {
    "ID": "4f1c",
    "Name": "n1",
    "Datacenter": "eu-1",
    "NodeClass": "",
    "NodePool": "default",
    "Status": "ready",
    "SchedulingEligibility": "eligible",
    "DrainStrategy": None,
    "Attributes": {
        "kernel.version": "5.15.0-91-generic",
        "nomad.version": "1.7.3",
        "cpu.numcores": "8",
        "driver.qemu": "1",
    },
    "Meta": {"rack": "r2", "tags": "ssd, gpu", "level": "1.0"},
    "NodeResources": {
        "Cpu": {"CpuShares": 24000, "TotalCpuCores": 8},
        "Memory": {"MemoryMB": 16384},
        "Disk": {"DiskMB": 102400},
        "Devices": [
            {
                "Vendor": "nvidia",
                "Type": "gpu",
                "Name": "T4",
                "Instances": [{"Healthy": True}, {"Healthy": False}],
            }
        ],
    },
    "ReservedResources": {"Cpu": {"CpuShares": 500}, "Memory": {"MemoryMB": 1024}, "Disk": None},
}


def job(group=None, **fields):
    web = {"Name": "web", "Count": 2, "Tasks": [{"Driver": "qemu", "Resources": None}]}
    return {"ID": "shop", "Datacenters": ["eu-*"], "TaskGroups": [web | (group or {})]} | fields


def rule(left, operand, right=""):
    return {"LTarget": left, "Operand": operand, "RTarget": right}


@pytest.fixture
def translate(write):
    return lambda job: read_requests(write("job.json", {"Job": job}))


@pytest.fixture
def fits(write, translate):
    [host] = read_fleet([write("node.json", NODE)])[0].hosts
    return lambda job: all(holds(c, host.attributes) for c in translate(job)[0][0].constraints)


def test_a_node_offers_what_it_does_not_reserve(write):
    data, [warning] = read_fleet([write("node.json", NODE)])
    capacity = {k: each.capacity_milli / 1000 for k, each in data.hosts[0].inventory.items()}
    assert capacity == {"cpu_mhz": 23500, "vcpu": 8, "memory_mb": 15360, "disk_gb": 100, "gpu": 1}
    assert data.cordons == {}
    assert "counts as empty" in warning


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"Status": "down"}, "down in Nomad"),
        ({"DrainStrategy": {}}, "draining in Nomad"),
        ({"SchedulingEligibility": "ineligible"}, "ineligible in Nomad"),
    ],
)
def test_a_node_out_of_service_is_cordoned(write, change, reason):
    assert read_fleet([write("node.json", NODE | change)])[0].cordons == {"n1": reason}


def test_a_list_of_stubs_is_refused_with_the_remedy(write):
    with pytest.raises(BadInput, match=r"record #1: NodeResources: .* only with a node's ID"):
        read_fleet([write("nodes.json", [NODE | {"NodeResources": None}])])


def test_live_allocations_are_adopted_into_their_jobs_groups(write, translate):
    shop = job(Constraints=[rule("", "distinct_hosts", "true")])
    running = {
        "ID": "a1",
        "NodeID": "4f1c",
        "ClientStatus": "running",
        "TaskGroup": "web",
        "Job": shop,
        "AllocatedResources": {
            "Tasks": {"vm": {"Cpu": {"CpuShares": 500}, "Memory": {"MemoryMB": 256}}},
            "Shared": {"DiskMB": 512},
        },
    }
    allocations = write("allocs.json", [running, running | {"ID": "a0", "ClientStatus": "lost"}])
    data, warnings = read_fleet([allocations, write("node.json", NODE)])
    [instance] = data.instances
    assert (instance.instance_id, instance.host, warnings) == ("a1", "n1", [])
    assert instance.resources == {"cpu_mhz": 500, "memory_mb": 256, "disk_gb": 0.5}
    assert instance.groups == translate(shop)[0][0].groups != []
    with pytest.raises(BadInput, match="import the node 4f1c in the same command"):
        read_fleet([allocations])


def test_an_allocation_holds_its_very_devices_and_keeps_its_rule(write):
    node = NODE | {"NodeResources": NODE["NodeResources"] | {"Devices": list(GPUS)}}
    given = {"Vendor": "nvidia", "Type": "gpu", "Name": "T4", "DeviceIDs": ["t1", "ill"]}
    running = {
        "ID": "a1",
        "NodeID": "4f1c",
        "ClientStatus": "running",
        "TaskGroup": "web",
        "Job": job(wants("nvidia/gpu/T4", 2)),
        "AllocatedResources": {"Tasks": {"vm": {"Devices": [given]}}},
    }
    data, warnings = read_fleet([write("all.json", [node, running])])
    [instance] = data.instances
    assert [each.id for each in data.hosts[0].devices] == ["t0", "t1", "a0"]
    assert ([each.id for each in instance.devices], instance.resources["gpu"]) == (["t1"], 1)
    rules = instance.hardware.devices["gpu"].constraints
    assert ([*map(str, rules)], warnings) == (["vendor = nvidia", "model = T4"], [])


def test_unlike_devices_of_one_type_are_warned_of(translate):
    tasks = [wants(f"nvidia/gpu/{model}")["Tasks"][0] for model in ("T4", "A100")]
    [request], [warning] = translate(job({"Tasks": tasks}))
    assert [*map(str, request.devices["gpu"].constraints)] == ["vendor = nvidia"]
    assert "unlike gpu devices" in warning


def test_a_group_is_one_request_with_nomads_defaults(translate):
    [request], warnings = translate(job(Namespace="prod"))
    assert request.instance_ids == ["shop.web[0]", "shop.web[1]"]
    assert request.resources == {"cpu_mhz": 100, "memory_mb": 300, "disk_gb": 0.293}
    assert (request.project, request.priority, warnings) == ("prod", 50, [])


def test_tasks_that_take_turns_are_not_added_up(translate):
    tasks = [
        {"Resources": {"CPU": 900, "MemoryMB": 10}, "Lifecycle": {"Hook": "prestart"}},
        {
            "Resources": {"CPU": 1, "MemoryMB": 1},
            "Lifecycle": {"Hook": "prestart", "Sidecar": True},
        },
        {"Resources": {"CPU": 200, "MemoryMB": 64, "Devices": [{"Name": "nvidia/gpu"}]}},
    ]
    [request], _ = translate(job({"Tasks": tasks}))
    assert request.resources == {"cpu_mhz": 901, "memory_mb": 65, "gpu": 1, "disk_gb": 0.293}


@pytest.mark.parametrize(
    ("left", "operand", "right", "passes"),
    [
        ("${meta.level}", "=", "1", False),
        ("${meta.level}", "is", "1.0", True),
        ("${meta.absent}", "!=", "x", True),
        ("${meta.absent}", "!=", "", False),
        ("${node.class}", "is_set", "", True),
        ("${meta.absent}", "is_not_set", "", True),
        ("${attr.cpu.numcores}", "<", "16", True),
        ("16", "<", "${attr.cpu.numcores}", False),
        ("${meta.rack}", ">", "r10", True),
        ("${meta.absent}", "<", "r10", False),
        ("${attr.kernel.version}", "regexp", "gen.ric", True),
        ("${meta.tags}", "set_contains", "gpu,ssd", True),
        ("${meta.tags}", "set_contains", "gpu,ss", False),
        ("${meta.tags}", "set_contains_any", "hdd, gpu", True),
        ("${attr.nomad.version}", "version", ">= 1.2, < 1.10", True),
        ("${attr.nomad.version}", "version", "~> 1.2", True),
        ("${attr.nomad.version}", "version", "~> 1.2.3", False),
        ("${attr.nomad.version}", "version", "1.7.3", True),
        ("${attr.kernel.version}", "version", ">= 5.0", False),
        ("${attr.kernel.version}", "semver", ">= 5.0.0", True),
        ("${attr.kernel.version}", "semver", ">= 5.15.0", False),
        ("${attr.kernel.version}", "semver", "< 5.15.0", True),
        ("${meta.absent}", "version", "!= 1.0", False),
    ],
)
def test_an_operand_keeps_its_meaning(fits, left, operand, right, passes):
    assert fits(job(Constraints=[rule(left, operand, right)])) is passes


@pytest.mark.parametrize(
    ("asked", "passes"),
    [
        (job(Datacenters=["us-*"]), False),
        (job(NodePool="gpu"), False),
        (job(NodePool="all"), True),
        (job({"Tasks": [{"Driver": "docker"}]}), False),
        (job({"Tasks": [{"Resources": {"Devices": [{"Name": "nvidia/gpu/T4"}]}}]}), True),
        (job({"Tasks": [{"Resources": {"Devices": [{"Name": "amd/gpu"}]}}]}), False),
    ],
)
def test_what_a_job_implies_is_a_constraint(fits, asked, passes):
    assert fits(asked) is passes


def test_distinct_rules_spreads_and_affinities(translate):
    group = {
        "Constraints": [rule("${meta.rack}", "distinct_property", "2")],
        "Affinities": [rule("${meta.rack}", "=", "r2") | {"Weight": -30}],
        "Spreads": [
            {"Attribute": "${node.datacenter}"},
            {"Attribute": "${meta.rack}", "SpreadTarget": [{"Value": "r1", "Percent": 70}]},
        ],
        "Volumes": {"data": {}},
    }
    [request], warnings = translate(job(group, Constraints=[rule("", "distinct_hosts")]))
    assert [(g.name, g.policy, g.scope, g.max_per_domain) for g in request.groups] == [
        ("shop.distinct_hosts", "anti-affinity", "host", 1),
        ("shop.web.distinct.meta.rack", "anti-affinity", "meta.rack", 2),
        ("shop.web.spread.node.datacenter", "soft-anti-affinity", "node.datacenter", 1),
    ]
    assert [(str(p), p.weight) for p in request.preferences] == [("meta.rack = r2", -30)]
    assert warnings == [
        "job.json: not honoured in the group web: Volumes",
        "job.json: the spread over ${meta.rack} has a SpreadTarget, and is not honoured",
    ]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (job(Type="system"), "a system job runs on every node"),
        (job({"Count": "many"}), "TaskGroups.0.Count"),
        (job(Constraints=[rule("${meta.a}", "like", "b")]), "the operand is unknown"),
        (job(Constraints=[rule("${meta.a}", "=", "${meta.b}")]), "an attribute on the right"),
        (job(Constraints=[rule("${meta.a}", "semver", ">= one")]), "takes clauses such as"),
        (job({"Tasks": None}), "Tasks: is required, unless"),
    ],
)
def test_what_cannot_be_translated_is_refused(translate, asked, cause):
    with pytest.raises(BadInput, match=cause):
        translate(asked)
