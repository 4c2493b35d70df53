"""Random OpenStack clouds and requests, in the form that the oracle script reads."""

from tests.property.generators import some, subset

ZONES = ["z1", "z2", "z3"]
PROJECTS = ["acme", "demo", "other"]
TRAITS = ["CUSTOM_GOLD", "HW_CPU_X86_AVX2", "STORAGE_DISK_SSD"]
TOTALS = {
    "VCPU": [4, 8, 10, 16],
    "MEMORY_MB": [4096, 8192, 16384],
    "DISK_GB": [40, 100],
    "VGPU": [2, 4],
    "CUSTOM_FPGA": [1, 2],
}
SIZES = {"VCPU": [1, 1, 1, 2, 4, 6], "MEMORY_MB": [512, 1024, 2048], "DISK_GB": [0, 10, 20]}
AGGREGATES = {
    "fast": {"disk": "ssd, nvme", "speed": "10"},
    "slow": {"disk": "hdd", "tier": "bronze"},
    "gold": {"tier": "gold", "generation": "2.5"},
    "plus": {"tier": "gold plus"},
    "acme": {"filter_tenant_id": "acme"},
    "guests": {"filter_tenant_id_2": "demo,acme"},
}
GROUPS = {
    "apart": {"policy": "anti-affinity"},
    "pairs": {"policy": "anti-affinity", "max_server_per_host": 2},
    "close": {"policy": "affinity"},
    "near": {"policy": "soft-affinity"},
    "far": {"policy": "soft-anti-affinity"},
}
TEXTS = {
    "capabilities:hypervisor_type": ["QEMU", "ironic", "EM", "qemu"],
    "capabilities:cpu_info:vendor": ["Intel", "AMD", "A", "Int*"],
    "capabilities:hypervisor_hostname": ["h1", "h10", "h5", "h"],
    "aggregate_instance_extra_specs:disk": ["ssd", "nvme", "hdd", "d"],
    "tier": ["gold", "bronze", "plus"],
}
NUMBERS = {
    "capabilities:hypervisor_version": ["7002000", "8000000", "10000000"],
    "capabilities:cpu_info:topology:cores": ["4", "8", "8.0", "12"],
    "aggregate_instance_extra_specs:speed": ["9", "10", "1e1"],
    "generation": ["2", "2.5", "3"],
}


def cloud(rng, requests):
    hosts = [_host(rng, f"h{number}") for number in range(rng.randint(8, 20))]
    for name in GROUPS:
        for number in range(rng.choice([0, 1, 2] if name == "close" else [0, 4, 12])):
            host = rng.choice(hosts)
            host["instances"].append({"id": f"{name}{number}", "group": name})
    return {"hosts": hosts, "requests": [_request(rng) for _ in range(requests)]}


def _host(rng, name):
    classes = [each for each in TOTALS if each in SIZES or rng.random() < 0.4]
    inventory = {each: _stock(rng, rng.choice(TOTALS[each])) for each in classes}
    cpu = {"features": sorted(subset(rng, ["aes", "avx", "avx2", "sse4.2"], 0.6))}
    cpu |= some(rng, {"vendor": (0.9, ["Intel", "AMD"])})
    cpu |= some(rng, {"topology": (0.9, [{"cores": 4}, {"cores": 8}, {"cores": 16}])})
    odds = {each: 0.1 if each in ("acme", "guests") else 0.4 for each in AGGREGATES}
    return {
        "name": name,
        "enabled": rng.random() < 0.9,
        "traits": sorted(subset(rng, TRAITS, 0.5)),
        "inventory": inventory,
        "used": {each: _usage(rng, each, stock) for each, stock in inventory.items()},
        "aggregates": [
            {"name": each, "metadata": AGGREGATES[each]}
            for each in odds
            if rng.random() < odds[each]
        ],
        "attributes": {
            "hypervisor_type": rng.choice(["QEMU", "QEMU", "ironic"]),
            "hypervisor_version": rng.choice([7002000, 8000000, 10000000]),
            "cpu_info": cpu,
        },
        "instances": [],
    } | some(rng, {"zone": (0.9, ZONES)})


def _stock(rng, total):
    options = {
        "reserved": (0.4, [1, total // 4, total // 2]),
        "allocation_ratio": (0.5, [0.75, 1.5, 2.0, 4.0]),
        "max_unit": (0.2, [total // 2 or 1, total * 4]),
    }
    return {"total": total} | some(rng, options)


def _usage(rng, name, stock):
    """Often such that a request fills the host exactly, or misses by one."""
    capacity = int((stock["total"] - stock.get("reserved", 0)) * stock.get("allocation_ratio", 1))
    edge = capacity - rng.choice(SIZES.get(name, [1])) + rng.randint(0, 1)
    return max(0, rng.choice([0, 0, 0, 0, capacity // 4, edge]))


def _request(rng):
    request = {
        "project": rng.choice(PROJECTS),
        "resources": {name: rng.choice(sizes) for name, sizes in SIZES.items()},
        "extra_specs": dict(_extra_spec(rng) for _ in range(rng.choice([0, 1, 1, 1, 2]))),
    }
    groups = [{"id": name, **rule} for name, rule in GROUPS.items()]
    if group := some(rng, {"group": (0.35, groups)}):
        # In Nova too, a server group serves one project.
        request |= group | {"project": "demo"}
    return request | some(rng, {"zone": (0.2, ZONES)})


def _extra_spec(rng):
    match rng.choice(["trait", "resources", "features", "number", "text", "text"]):
        case "trait":
            return f"trait:{rng.choice(TRAITS)}", rng.choice(["required", "forbidden"])
        case "resources":
            return f"resources:{rng.choice(['VGPU', 'CUSTOM_FPGA', 'DISK_GB'])}", rng.choice("012")
        case "features":
            one, other = rng.sample(["aes", "avx", "avx2", "sse4.2", "sse4.1"], 2)
            spec = rng.choice([f"<in> {one}", f"<all-in> {one} {other}"])
            return "capabilities:cpu_info:features", spec
        case "number":
            key = rng.choice(list(NUMBERS))
            return key, f"{rng.choice(['=', '==', '!=', '>=', '<='])} {rng.choice(NUMBERS[key])}"
    key = rng.choice(list(TEXTS))
    one, other = rng.sample(TEXTS[key], 2)
    single = [f"{op} {one}" for op in ("s==", "s!=", "s<", "s<=", "s>", "s>=", "<in>")]
    several = [f"{one} {other}", f"<or> {one} <or> {other}"]
    if key.startswith("capabilities:"):  # on an aggregate's values it is an intended difference
        several.append(f"<all-in> {one} {other}")
    return key, rng.choice([one, *single, *several])
