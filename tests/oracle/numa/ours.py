"""A case as a host, what runs on it and a request; and whether we place that."""

from pydantic import ValidationError

from conductor.files.import_data import ImportData
from conductor.service.importing import world_of
from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.policy import Policy
from tests.support.hardware import gpu, on_node, running

# Placement is not asked, so the host's totals play no part.
_TOTALS = {name: {"total": 0, "enforced": False} for name in ("vcpu", "pcpu", "memory_mb")}


def fits(case):
    host, cells = case["host"], list(enumerate(case["host"]["cells"]))
    places = [each["cell"] for each in host.get("devices", ()) for _ in range(each["count"])]
    defined = {
        "name": "h",
        "inventory": _TOTALS,
        "numa": [_node(index, cell, host) for index, cell in cells],
        "devices": [gpu(f"d{number}", place) for number, place in enumerate(places)],
    }
    held = [part for index, cell in cells for part in _in_use(index, cell)]
    vms = [running("h", part) | {"instance_id": f"vm-{n}"} for n, part in enumerate(held)]
    world = world_of(ImportData(hosts=[defined], instances=vms), Policy(), 0)[0]
    try:
        request = _request(case["guest"])
    except ValidationError as error:
        if "not whole pages" not in str(error):
            raise
        return False  # Nova finds that out on each host
    return not Planner(world).plan(request).refusal


def _node(index, cell, host):
    reserved_mb = sum(each["size_kb"] * each["reserved"] for each in cell["pages"]) // 1024
    memory = {"total": cell["memory_mb"] - reserved_mb, "reserved": cell["small_reserved_mb"]}
    return {
        "id": index,
        "inventory": {
            "vcpu": {"total": len(cell["shared"]), "ratio": host["cpu_ratio"]},
            "memory_mb": memory | {"ratio": host["ram_ratio"]},
        },
        "cores": [core for core in cell["cpus"] if core[0] not in cell["shared"]],
        "pages": {each["size_kb"]: each["total"] - each["reserved"] for each in cell["pages"]},
    }


def _in_use(index, cell):
    yield on_node(index, cell["pinned"], vcpu=cell["shared_used"], memory_mb=cell["small_used_mb"])
    for each in cell["pages"]:
        yield on_node(
            index, page_kb=each["size_kb"], memory_mb=each["size_kb"] * each["used"] // 1024
        )


def _request(guest):
    cpu = "pcpu" if guest["cpu_policy"] == "dedicated" else "vcpu"
    resources = {cpu: guest["vcpus"], "memory_mb": guest["memory_mb"]}
    numa = {
        "nodes": guest["cells"],
        "threads": guest.get("thread_policy") or "prefer",
        "emulator": guest.get("emulator_policy") or "share",
        "page_kb": None if guest["page_size"] == "small" else guest["page_size"],
    }
    devices = {}
    if "devices" in guest:
        resources["gpu"] = guest["devices"]
        devices["gpu"] = {
            "numa": "preferred" if guest["device_policy"] == "preferred" else "required"
        }
    return Request(instance_ids=["guest"], resources=resources, numa=numa, devices=devices)
