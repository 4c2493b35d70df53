"""The rules for nodes, threads, pages and devices, from the contract alone.

It imports nothing of the product. Hosts, requests and selections are their JSON, and amounts here
are thousandths.
"""

from collections import Counter
from fractions import Fraction
from itertools import permutations, product
from math import ceil, floor, inf

SPLIT = ("vcpu", "pcpu", "memory_mb")
ORDINARY = "ordinary memory"
_THREADS = ("cpus", "emulator_cpus", "idle_cpus")


def milli(amount):
    return round(amount * 1000)


def capacity(stock, less=0):
    stock = stock if isinstance(stock, dict) else {"total": stock}
    usable = max(0, milli(stock["total"] - less) - milli(stock.get("reserved", 0)))
    return floor(usable * Fraction(str(stock.get("ratio", 1)))) if stock.get("enforced", 1) else inf


def has_any(host):
    return bool(host.get("numa") or host.get("devices"))


def charged(rules, resources):
    """A request's amounts, and its emulator's thread."""
    return Counter(resources) + Counter(pcpu=emulator(rules))


def held(resources, selection):
    """The parts of its host that a selection holds."""
    parts = Counter({ORDINARY: milli(resources.get("memory_mb", 0))})
    for node in selection.get("numa", ()):
        for name, amount in node["resources"].items():
            size = node["page_kb"] if name == "memory_mb" else None
            parts[f"node {node['node']} {size or name}"] += milli(amount)
            parts[ORDINARY] -= milli(amount) if size else 0
        for thread in (each for kind in _THREADS for each in node[kind]):
            parts[f"thread {thread}"] += 1000
    for device in selection.get("devices", ()):
        parts[f"device {device['id']}"] += milli(device["amount"])
    return +parts


def limits(host):
    """Of each resource and each part."""
    nodes, devices = host.get("numa", ()), host.get("devices", ())
    found = Counter({f"device {each['id']}": 1000 for each in devices})
    for node in nodes:
        name, threads = f"node {node['id']}", [t for core in node.get("cores", ()) for t in core]
        found.update({f"thread {each}": 1000 for each in threads})
        found.update({"pcpu": 1000 * len(threads), f"{name} pcpu": 1000 * len(threads)})
        for resource, stock in node.get("inventory", {}).items():
            found[f"{name} {resource}"] = capacity(stock, _paged(node) * (resource == "memory_mb"))
        for size, count in node.get("pages", {}).items():
            found[f"{name} {size}"] = milli(int(size) * count / 1024)
    for each in devices:
        found[each["kind"]] += 1000
    for resource, stock in host["inventory"].items():
        found[resource] = capacity(stock)
    found[ORDINARY] = capacity(host["inventory"].get("memory_mb", 0), sum(map(_paged, nodes)))
    return found


def emulator(rules):
    """The `pcpu` that it costs."""
    return int((rules.get("numa") or {}).get("emulator") == "isolate")


def misfits(host, rules, resources, selection):
    """How a selection fails to lie as the request's `numa` and `devices` say."""
    numa, nodes = rules.get("numa"), selection.get("numa", [])
    count = 0 if numa is None else numa.get("nodes", 1)
    if not len(nodes) == len({each["node"] for each in nodes}) == count:
        yield f"is not on {count} nodes"
        return
    for position, each in enumerate(nodes):
        if each["resources"] != {r: resources[r] / count for r in SPLIT if resources.get(r)}:
            yield f"is not split evenly: {each}"
        if each["page_kb"] not in _page_sizes(numa, each["page_kb"] and [each["page_kb"]]):
            yield f"has the wrong pages: {each}"
        [cores] = (node.get("cores", []) for node in host["numa"] if node["id"] == each["node"])
        touched = [core for core in cores if {*core} & {*each["cpus"], *each["emulator_cpus"]}]
        pinned = each["resources"].get("pcpu", 0), emulator(rules) * (position == 0)
        taken = [thread for kind in _THREADS for thread in each[kind]]
        within = {thread for core in touched for thread in core}
        if (len(each["cpus"]), len(each["emulator_cpus"])) != pinned or not within >= {*taken}:
            yield f"has the wrong threads: {each}"
        if numa.get("threads") == "isolate" and (len(touched), within) != (sum(pinned), {*taken}):
            yield f"shares a core: {each}"
    for kind in {each["kind"] for each in host.get("devices", ())} | {*rules.get("devices", ())}:
        amount, got = resources.get(kind, 0), selection.get("devices", ())
        got = {each["id"]: each["amount"] for each in got if each["kind"] == kind}
        allowed = _devices(host, rules, kind, amount, [each["node"] for each in nodes])
        if [*got.values()] != [min(amount, 1)] * ceil(amount) or not got.keys() <= {*allowed}:
            yield f"has the wrong {kind}: {got}"


def has_room(host, used, rules, resources):
    """By trying every way in which the VM could lie. `used` has resources and parts."""
    free = limits(host)
    free.subtract(used)
    if any(milli(amount) > free[name] for name, amount in charged(rules, resources).items()):
        return False
    numa = rules.get("numa")
    count = 0 if numa is None else numa.get("nodes", 1)
    share = {name: resources.get(name, 0) / (count or 1) for name in SPLIT}
    for nodes in permutations(host.get("numa", ()), count):
        sizes = [_page_sizes(numa, [*map(int, node["pages"])]) for node in nodes]
        for chosen in product(*sizes):
            ordinary = share["memory_mb"] * (chosen.count(None) if count else 1)
            if (
                (not ordinary or milli(ordinary) <= free[ORDINARY])
                and _has_devices(host, free, rules, resources, [node["id"] for node in nodes])
                and all(
                    _node_holds(node, free, share, size, numa, emulator(rules) * (node is nodes[0]))
                    for node, size in zip(nodes, chosen, strict=True)
                )
            ):
                return True
    return False


def _paged(node):
    return sum(int(size) * count for size, count in node.get("pages", {}).items()) / 1024


def _page_sizes(numa, sizes):
    wanted, sizes = numa.get("page_kb"), sizes or []
    return {"large": sizes, "any": [*sizes, None]}.get(wanted, [wanted])


def _node_holds(node, free, share, size, numa, extra):
    name, memory = f"node {node['id']}", share["memory_mb"]
    cores = [[free[f"thread {each}"] > 0 for each in core] for core in node["cores"]]
    usable = {
        "prefer": sum(map(sum, cores)),
        "require": sum(sum(core) for core in cores if sum(core) > 1),
        "isolate": sum(map(all, cores)) - extra,
    }
    return (
        milli(share["vcpu"]) <= free[f"{name} vcpu"]
        and milli(memory) <= free[f"{name} {size or 'memory_mb'}"]
        and not (size and memory * 1024 % size)
        and share["pcpu"] <= min(usable["prefer"] - extra, usable[numa.get("threads", "prefer")])
    )


def _has_devices(host, free, rules, resources, nodes):
    for kind in {each["kind"] for each in host.get("devices", ())} | {*rules.get("devices", ())}:
        amount = resources.get(kind, 0)
        names = _devices(host, rules, kind, amount, nodes)
        if sum(free[f"device {name}"] >= milli(min(amount, 1)) for name in names) < ceil(amount):
            return False
    return True


def _devices(host, rules, kind, amount, nodes):
    """Those that would do. It knows only the tests `=` and `in`."""
    rule = rules.get("devices", {}).get(kind, {})
    return [
        each["id"]
        for each in host.get("devices", ())
        if each["kind"] == kind
        and (amount >= 1 or each.get("shareable"))
        and (rule.get("numa") != "required" or not nodes or each.get("numa") in nodes)
        and all(
            each.get("attributes", {}).get(t["attribute"])
            in (t["value"] if t["op"] == "in" else [t["value"]])
            for t in rule.get("constraints", ())
        )
    ]
