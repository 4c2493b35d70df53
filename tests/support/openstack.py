"""A compute node's NUMA topology, as Nova's database holds it."""

import json


def _object(name, **data):
    return {"nova_object.name": name, "nova_object.namespace": "nova", "nova_object.data": data}


def nova_cell(number, pages_used=0, **fields):
    """Four shared CPUs and 8 GiB, of which 2 are in huge pages."""
    pages = [
        _object("NUMAPagesTopology", size_kb=4, total=6 << 18, used=0, reserved=0),
        _object("NUMAPagesTopology", size_kb=2048, total=1024, used=pages_used, reserved=0),
    ]
    cpus = list(range(4 * number, 4 * number + 4))
    usual = {"cpuset": cpus, "pcpuset": [], "siblings": [[cpu] for cpu in cpus], "memory": 8192}
    return _object("NUMACell", id=number, mempages=pages, **usual | fields)


def nova_topology(cells):
    return json.dumps(_object("NUMATopology", cells=cells))
