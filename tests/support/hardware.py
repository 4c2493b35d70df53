"""Short ways to say a host's nodes and devices."""

from collections import Counter


def node(id_, cores=0, siblings=2, pages=None, **inventory):
    """Node 1's cores are [100, 150], [101, 151] and so on."""
    threads = [[100 * id_ + core + 50 * i for i in range(siblings)] for core in range(cores)]
    return {"id": id_, "inventory": inventory, "cores": threads, "pages": pages or {}}


def gpu(id_, numa=None, shareable=True, **attributes):
    return {
        "id": id_,
        "kind": "gpu",
        "numa": numa,
        "shareable": shareable,
        "attributes": attributes,
    }


def machine(*nodes, devices=()):
    """A host's fields, with an inventory that is the sum of its nodes'."""
    inventory = sum((Counter(each["inventory"]) for each in nodes), Counter())
    return {
        "inventory": dict(inventory) or {"vcpu": 8},
        "numa": list(nodes),
        "devices": list(devices),
    }


def on_node(id_, cpus=(), page_kb=None, **resources):
    """One of an adoption's nodes."""
    pinned = {"pcpu": len(cpus)} if cpus else {}
    return {"node": id_, "resources": resources | pinned, "cpus": list(cpus), "page_kb": page_kb}


def running(host, *nodes, **shares):
    """An adoption that holds just these nodes' amounts, and these shares of GPUs by their IDs."""
    resources = sum(
        (Counter(each["resources"]) for each in nodes), Counter(gpu=sum(shares.values()))
    )
    devices = [{"id": id_, "kind": "gpu", "amount": amount} for id_, amount in shares.items()]
    return {"host": host, "resources": dict(resources), "numa": list(nodes), "devices": devices}


def nodes_of(selection):
    return [each["node"] for each in selection.get("numa", ())]


def threads_of(selection):
    kinds = ("cpus", "emulator_cpus", "idle_cpus")
    return [thread for each in selection.get("numa", ()) for kind in kinds for thread in each[kind]]


def devices_of(selection):
    return [each["id"] for each in selection.get("devices", ())]
