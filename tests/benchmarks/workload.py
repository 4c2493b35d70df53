"""The fleets and requests of the benchmarks."""

import random

from conductor.files.import_data import ImportData

RESOURCES = ("vcpu", "memory_mb", "disk_gb")
HOST_SIZES = [(32, 131072, 2000), (64, 262144, 4000), (128, 524288, 8000)]
FLAVORS = [(1, 2048, 20), (2, 4096, 40), (4, 8192, 80), (8, 16384, 160)]


def host_name(number):
    return f"host{number:06}"


def hosts_and_usage(count):
    """Three sizes of host, each up to 60% full of the smallest flavor, as in Nova's benchmark."""
    chance, hosts, usage = random.Random(1), [], {}
    for number in range(count):
        vcpu, memory, disk = chance.choice(HOST_SIZES)
        residents = int(chance.uniform(0, 0.6) * memory / FLAVORS[0][1])
        inventory = {
            "vcpu": {"total": vcpu, "ratio": 4},
            "memory_mb": {"total": memory, "reserved": 512},
            "disk_gb": disk,
        }
        attributes = {
            "zone": f"z{number % 4}",
            "rack": f"r{number // 40}",
            "hypervisor": "kvm" if number % 10 else "xen",
            "cores": vcpu,
            "cpu.flags": ["aes", "avx2"] if number % 3 else ["aes"],
        }
        hosts.append({"name": host_name(number), "inventory": inventory, "attributes": attributes})
        usage[host_name(number)] = {
            r: n * residents for r, n in zip(RESOURCES, FLAVORS[0], strict=True)
        }
    return hosts, usage


def fleet(count):
    hosts, usage = hosts_and_usage(count)
    return ImportData.model_validate({"hosts": hosts, "host_usage": usage})


def request(name, amounts, **fields):
    # IDs as long as a cloud's UUIDs.
    return {
        "request_id": f"req-{name:0>32}",
        "instance_ids": [f"vm-{name:0>33}"],
        "resources": dict(zip(RESOURCES, amounts, strict=True)),
        **fields,
    }


def plain(count, **fields):
    chance = random.Random(0)
    return [request(number, chance.choice(FLAVORS), **fields) for number in range(count)]


def impossible(count):
    return [request(number, (8, 2**20, 160)) for number in range(count)]


def mixed(count):
    """200 shapes. Half have constraints, a tenth a preference, and three in ten a group of 15."""
    chance = random.Random(0)
    shapes = [(1 + n % 8, 2048 + 64 * n, 20 + n % 5 * 20) for n in range(200)]
    constraints = [
        [{"attribute": "hypervisor", "op": "=", "value": "kvm"}],
        [{"attribute": "cpu.flags", "op": "contains", "value": "avx2"}],
        [
            {"attribute": "zone", "op": "in", "value": ["z0", "z1"]},
            {"attribute": "cores", "op": ">=", "value": 64},
        ],
    ]
    rules = [
        {"policy": "anti-affinity"},
        {"policy": "anti-affinity", "scope": "rack"},
        {"policy": "affinity", "scope": "rack"},
        {"policy": "soft-anti-affinity", "scope": "zone"},
    ]
    requests = []
    for number in range(count):
        fields = {}
        if chance.random() < 0.5:
            fields["constraints"] = chance.choice(constraints)
        if chance.random() < 0.1:
            fields["preferences"] = [{"attribute": "zone", "op": "=", "value": "z1", "weight": 50}]
        if chance.random() < 0.3:
            group = chance.randrange(count // 50)
            fields["groups"] = [{"name": f"group-{group}", **rules[group % len(rules)]}]
        requests.append(request(number, chance.choice(shapes), **fields))
    return requests
