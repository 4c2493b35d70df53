"""Where we mean to differ from Nova, each as the smallest cloud that shows it.

The random clouds keep clear of these. docs/nova.md gives the reasons.
"""

from typing import NamedTuple


class Difference(NamedTuple):
    name: str
    host: dict
    request: dict
    nova: str
    ours: str

    @property
    def cloud(self):
        host = {"name": "h", "inventory": {"VCPU": {"total": 100}}} | self.host
        return {"hosts": [host], "requests": [{"resources": {"VCPU": 1}} | self.request]}


def _stock(used=0, **fields):
    return {"inventory": {"VCPU": {"total": 100, **fields}}, "used": {"VCPU": used}}


def _aggregate(**metadata):
    return {"aggregates": [{"name": "a", "metadata": metadata}]}


def _spec(key, value):
    return {"extra_specs": {key: value}}


_CPU = {"attributes": {"hypervisor_type": "QEMU", "cpu_info": {"features": ["aes", "avx2"]}}}

DIFFERENCES = [
    Difference("step_size", _stock(step_size=2), {}, "refuses", "fits"),
    Difference("min_unit", _stock(min_unit=2), {}, "refuses", "fits"),
    Difference("exact capacity", _stock(114, allocation_ratio=1.15), {}, "refuses", "fits"),
    Difference(
        "ratio with four decimals",
        _stock(10_000, total=10_000, allocation_ratio=1.0004),
        {},
        "fits",
        "refuses",
    ),
    Difference(
        "number against text",
        _CPU,
        _spec("capabilities:hypervisor_type", ">= 1"),
        "error",
        "refuses",
    ),
    Difference(
        "number against several values",
        _aggregate(speed="10,25"),
        _spec("speed", ">= 20"),
        "fits",
        "refuses",
    ),
    Difference(
        "<all-in> across values",
        _aggregate(disk="ssd,nvme"),
        _spec("disk", "<all-in> ssd nvme"),
        "refuses",
        "fits",
    ),
    Difference(
        "text against a list",
        _CPU,
        _spec("capabilities:cpu_info:features", "aes"),
        "refuses",
        "fits",
    ),
    Difference(
        "operator without operand",
        _CPU,
        _spec("capabilities:hypervisor_type", "s=="),
        "refuses",
        "error (capabilities:hypervisor_type: s== needs an operand)",
    ),
    Difference("live capability", {}, _spec("capabilities:vcpus_total", ">= 1"), "fits", "refuses"),
    Difference(
        "unscoped capability",
        _CPU | _aggregate(hypervisor_type="ironic"),
        _spec("hypervisor_type", "ironic"),
        "refuses",
        "fits",
    ),
]
