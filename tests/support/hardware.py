"""Short ways to say a host's nodes and devices."""

from collections import Counter


def node(id_, cores=0, siblings=2, pages=None, **inventory):
    """Node 1's cores are [100, 150], [101, 151] and so on."""
    threads = [[100 * id_ + core + i for i in (0, 50, 25)[:siblings]] for core in range(cores)]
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


def random_machine(rng):
    """Small, uneven, and with a little of everything."""
    nodes = [
        node(
            id_,
            cores=rng.choice([0, 2, 3, 4]),
            siblings=rng.choice([1, 2, 2, 3]),
            pages=rng.choice([{}, {"2048": 1024}, {"2048": 512, "1048576": 2}]),
            vcpu=rng.choice([2, 4, 8]),
            memory_mb=rng.choice([4096, 8192]),
        )
        for id_ in rng.sample(range(5), rng.choice([0, 1, 2, 2, 3, 4]))
    ]
    places = [None, *(each["id"] for each in nodes * 2)]
    devices = [
        gpu(f"d{number}", rng.choice(places), rng.random() < 0.7, model=rng.choice("AB"))
        | {"kind": rng.choice(["gpu", "gpu", "vf"])}
        for number in range(rng.choice([0, 2, 5, 7]))
    ]
    host = machine(*nodes, devices=devices)
    host["inventory"] |= {} if devices else {"gpu": 2}
    host["inventory"]["memory_mb"] = host["inventory"].get("memory_mb", 8192) - rng.choice(
        [0, 1000]
    )
    return host


def random_amounts(rng, nodes, names):
    sizes = {"vcpu": [1, 2], "pcpu": [1, 2, 3], "memory_mb": [512, 1024, 2048]}
    parts = {name: [nodes * each for each in sizes[name]] for name in sizes}
    return {name: rng.choice(parts.get(name, [0.3, 0.5, 1, 1, 2])) for name in names}


def random_vm(rng):
    """A request's `resources`, and its `numa` and `devices`."""
    nodes, kinds = rng.choice([0, 1, 1, 1, 2, 2, 3]), rng.choice([[], [], ["gpu"], ["gpu", "vf"]])
    cpus = rng.choice([["vcpu"], ["pcpu"], ["pcpu"], ["vcpu", "pcpu"]]) if nodes else ["vcpu"]
    rules = {}
    for kind in (each for each in kinds if rng.random() < 0.7):
        tests = rng.choice([[], [], [{"attribute": "model", "op": "=", "value": "A"}]])
        policy = rng.choice(["required", "required", "preferred", "any"])
        rules.setdefault("devices", {})[kind] = {"constraints": tests, "numa": policy}
    if nodes:
        rules["numa"] = {"nodes": nodes}
        if pages := rng.choice([None, None, 2048, "large", "any"]):
            rules["numa"]["page_kb"] = pages
        if "pcpu" in cpus:
            rules["numa"]["threads"] = rng.choice(["prefer", "prefer", "require", "isolate"])
            rules["numa"]["emulator"] = rng.choice(["share", "share", "isolate"])
    return random_amounts(rng, nodes or 1, [*cpus, "memory_mb", *kinds]), rules
