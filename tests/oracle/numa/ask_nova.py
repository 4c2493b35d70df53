"""Asks real Nova whether guests fit hosts' NUMA cells: a case on each line in, a verdict out.

It is run by Nova's own Python. `cases.py` makes the cases.
"""

import itertools
import json
import sys
from unittest import mock

# Importing nova.conf would look up a route to guess my_ip: give it loopback.
with mock.patch("oslo_utils.netutils.get_my_ipv4", return_value="127.0.0.1"):
    import nova.conf
from nova import objects

objects.register_all()

from nova.pci import stats  # noqa: E402
from nova.virt import hardware  # noqa: E402

CONF = nova.conf.CONF
SMALL_KB = 4
DEVICE = {"vendor_id": "aaaa", "product_id": "bbbb"}
SPECS = {
    "cpu_policy": "hw:cpu_policy",
    "thread_policy": "hw:cpu_thread_policy",
    "page_size": "hw:mem_page_size",
    "emulator_policy": "hw:emulator_threads_policy",
}


def pools(cell):
    """Every page size of a cell, smallest first; small pages are what huge pages leave."""
    huge = [{"used": 0, "reserved": 0} | pool for pool in cell.get("pages", [])]
    rest_kb = cell["memory_mb"] * 1024 - sum(p["size_kb"] * p["total"] for p in huge)
    small = {
        "size_kb": SMALL_KB,
        "total": rest_kb // SMALL_KB,
        "used": cell.get("small_used_mb", 0) * 1024 // SMALL_KB,
        "reserved": cell.get("small_reserved_mb", 0) * 1024 // SMALL_KB,
    }
    return [small, *sorted(huge, key=lambda pool: pool["size_kb"])]


def used_mb(cell):
    return sum(pool["size_kb"] * pool["used"] for pool in pools(cell)) // 1024


def nova_cell(index, cell):
    shared = set(cell.get("shared", []))
    return objects.NUMACell(
        id=index,
        socket=cell.get("socket", index),
        siblings=[set(c) for c in cell["cpus"]],
        cpuset=shared,
        pcpuset=set(itertools.chain(*cell["cpus"])) - shared,
        pinned_cpus=set(cell.get("pinned", [])),
        cpu_usage=cell.get("shared_used", 0),
        memory=cell["memory_mb"],
        memory_usage=used_mb(cell),
        mempages=[objects.NUMAPagesTopology(**pool) for pool in pools(cell)],
    )


def verdict(case):
    host, guest = case["host"], case["guest"]
    CONF.set_override(
        "packing_host_numa_cells_allocation_strategy",
        case.get("pack_cells", False),
        group="compute",
    )
    specs = {"hw:numa_nodes": str(guest.get("cells", 1))}
    specs |= {spec: str(guest[key]) for key, spec in SPECS.items() if guest.get(key)}
    flavor = objects.Flavor(vcpus=guest["vcpus"], memory_mb=guest["memory_mb"], extra_specs=specs)
    wanted = hardware.numa_get_constraints(flavor, objects.ImageMeta.from_dict({}))

    topology = objects.NUMATopology(cells=[nova_cell(*pair) for pair in enumerate(host["cells"])])
    limits = objects.NUMATopologyLimits(
        cpu_allocation_ratio=host.get("cpu_ratio", 1.0),
        ram_allocation_ratio=host.get("ram_ratio", 1.0),
    )
    devices = stats.PciDeviceStats(
        topology,
        [
            objects.PciDevicePool(
                **DEVICE, numa_node=d["cell"], count=d["count"], tags={"dev_type": "type-PCI"}
            )
            for d in host.get("devices", [])
        ],
    )
    requests = (
        [
            objects.InstancePCIRequest(
                count=guest["devices"],
                spec=[dict(DEVICE)],
                numa_policy=guest.get("device_policy"),
                alias_name="device",
                request_id=None,
            )
        ]
        if guest.get("devices")
        else None
    )
    fitted = hardware.numa_fit_instance_to_host(topology, wanted, {}, limits, requests, devices)
    return bool(fitted)


if __name__ == "__main__":
    CONF([], default_config_files=[], default_config_dirs=[], use_env=False)
    for line in sys.stdin:
        print(json.dumps(verdict(json.loads(line))))
