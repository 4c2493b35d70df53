"""Random fleets and requests, from vocabularies small enough that rules collide.

They draw from a seeded `Random`, whose even spread reaches rare mixtures of rules far sooner
than nested strategies do.
"""

from dataclasses import replace

from hypothesis import strategies as st

from tests.property import reference

seeds = st.randoms(use_true_random=True)

PROJECTS = ("web", "web", "web", "ci")
POOLS = ("nfs", "ceph", "net")
VALUES = {
    "zone": ["a", "b"],
    "rack": ["r1", "r2", "r3", "r1", "r2", "r3", ["r1"], ["r1", "r2"]],
    "feed": [1, 2, "2", 3],
    "cores": [8, 16, "16", 32.5, "many"],
    "ssd": [True, False, "true", 1],
    "flags": [[], ["avx2"], ["aes", "avx2"], ["aes", "16"]],
    "qemu": ["8.2", "8.10", "8.9.1", "9", "unknown"],
}
OPERANDS = {
    "=": ["a", "r1", 16, "16", 2, True, 1],
    "!=": ["a", "r1", 16, False, 1],
    "<": [16, 3], "<=": [16, 2], ">": [1, 16], ">=": [2, 16, 32.5],
    "in": [["a", "r2", 16], [True, 2, "8.10"], []],
    "not_in": [["b", "r1", 8], [1, "9"]],
    "contains": ["avx2", ["aes", "avx2"], 16, "r1"],
    "glob": ["*", "r?", "a*", "h*1", "8.*"],
    "regex": ["^a", "[12]$", "v|r"],
    "version": [">=8.9,<9", ">8.2", "<=9"],
    "exists": [None],
}  # fmt: skip
LABELS = {"os": ["linux", "windows"], "tier": [1, "1", True, 3], "roles": [["db"], ["db", "web"]]}
WHEN = [
    ("project", "=", "ci"), ("project", "glob", "w*"),
    ("action", "=", "place"), ("action", "in", ["move", "resize"]), ("action", "!=", "retry"),
    ("labels.os", "=", "windows"), ("labels.os", "!=", "linux"), ("labels.os", "exists", None),
    ("labels.tier", "=", 1), ("labels.tier", "=", True), ("labels.tier", ">", 1),
    ("labels.roles", "contains", "web"),
    ("resources.vcpu", ">=", 2), ("resources.vcpu", "<", 1), ("resources.vcpu", "=", 0.666),
    ("resources.gpu", "=", 0), ("resources.disk_gb", ">", 0),
]  # fmt: skip
GROUPS = [
    {"name": f"{policy}-{scope}", "policy": policy, "scope": scope}
    for policy in (*reference.HARD, "soft-affinity", "soft-anti-affinity")
    for scope in ("host", "rack", "zone")
] + [
    {"name": "pairs", "policy": "anti-affinity", "scope": "zone", "max_per_domain": 2},
    {"name": "feeds", "policy": "anti-affinity", "scope": "feed"},
]


def some(rng, options):
    """Each option with its own chance, given as `name: (chance, values)`."""
    return {k: rng.choice(values) for k, (odds, values) in options.items() if rng.random() < odds}


def subset(rng, items, odds):
    return frozenset(item for item in items if rng.random() < odds)


def stock(rng, totals):
    return {"total": rng.choice(totals)} | some(
        rng,
        {
            "reserved": (0.2, [0.001, 0.5, 1]),
            "ratio": (0.3, [0.7, 1.333, 1.5, 2]),
            "max_unit": (0.1, [1, 2, 100]),
            "enforced": (0.08, [False]),
            "min_free": (0.1, [2]),
        },
    )


def inventory(rng, odds):
    totals = {"gpu": [1, 2], "fpga": [1], "ip": [2, 3, 9]}
    names = [name for name, chance in odds.items() if rng.random() < chance]
    return {name: stock(rng, totals.get(name, [2, 4, 6, 8])) for name in names}


def host(rng, name):
    odds = {"vcpu": 1, "memory_mb": 0.97, "disk_gb": 0.4, "gpu": 0.3, "fpga": 0.1}
    return {
        "name": name,
        "inventory": inventory(rng, odds),
        "attributes": some(rng, {key: (0.9, values) for key, values in VALUES.items()}),
        "pools": rng.sample(POOLS, rng.choice([0, 1, 2, 2, 3])),
    } | some(rng, {"projects": (0.12, [["ci"], ["ci", "web"]])})


def pool(rng, name):
    odds = {"ip": 1} if name == "net" else {"disk_gb": 1, "ip": 0.2}
    return {"name": name, "inventory": inventory(rng, odds)}


def host_test(rng):
    op = rng.choice(list(OPERANDS))
    test = {"attribute": rng.choice([*VALUES, "host"]), "op": op}
    return test if op == "exists" else test | {"value": rng.choice(OPERANDS[op])}


def vm_test(rng):
    return dict(zip(("attribute", "op", "value"), rng.choice(WHEN), strict=True))


def constraint(rng, depth=2, test=host_test):
    kind = rng.choice(["any", "all", "not", *["test"] * 6]) if depth else "test"
    if kind == "not":
        return {"not": constraint(rng, depth - 1, test)}
    if kind != "test":
        return {kind: [constraint(rng, depth - 1, test) for _ in range(rng.randint(1, 3))]}
    return test(rng)


def site_rule(rng, name):
    """It requires that hosts fail a test, since few pass one."""
    return {
        "name": name,
        "when": [constraint(rng, test=vm_test) for _ in range(rng.choice([0, 1, 1, 2]))],
        "require": [{"not": constraint(rng)} for _ in range(rng.randint(1, 2))],
        "prefer": [constraint(rng) | {"weight": 25} for _ in range(rng.choice([0, 0, 1]))],
        "keep": rng.sample(["pools", "rack", "zone"], rng.choice([0, 0, 1, 2])),
    }


def labels(rng):
    return some(rng, {name: (0.5, values) for name, values in LABELS.items()})


def resources(rng):
    sizes = {"memory_mb": (0.7, [0, 0.1, 1, 2, 3]), "disk_gb": (0.4, [1, 2, 3])}
    rare = {"gpu": (0.08, [0.5, 1]), "ip": (0.15, [1])}
    return {"vcpu": rng.choice([0.666, 1, 1, 2, 2, 3, 4])} | some(rng, sizes | rare)


def groups(rng, catalogue):
    chosen = rng.sample(catalogue, min(len(catalogue), rng.choice([0, 1, 1, 2, 2, 3])))
    return [
        g | {"partition": rng.choice("xy")} if g["policy"] == "partition" else g for g in chosen
    ]


def request(rng, instance_ids, catalogue=GROUPS):
    return {
        "instance_ids": list(instance_ids),
        "project": rng.choice(PROJECTS),
        "resources": resources(rng),
        "constraints": [constraint(rng) for _ in range(rng.choice([0, 0, 0, 0, 1, 2]))],
        "preferences": [
            constraint(rng) | {"weight": rng.choice([-100, -10, 0, 10, 20, 30])}
            for _ in range(rng.choice([0, 0, 2, 4]))
        ],
        "groups": groups(rng, catalogue),
        "labels": labels(rng),
    } | some(rng, {"strategy": (0.6, ["spread", "pack", "least-waste"]), "hold_s": (0.3, [600])})


def quota(rng):
    return some(rng, {"vcpu": (0.6, [3, 8.5, 20]), "instances": (0.6, [2, 6]), "ip": (0.2, [1])})


def with_status(rng, state):
    """The same fleet, with other hosts out of service or short of real room."""
    reports = {"vcpu": (0.7, [1, 2]), "memory_mb": (0.7, [1.999, 2]), "disk_gb": (0.7, [0, 3])}
    return replace(
        state,
        cordoned=subset(rng, state.hosts, 0.1),
        stale=subset(rng, state.hosts, 0.1),
        penalised=subset(rng, state.hosts, 0.15),
        really_free={name: some(rng, reports) for name in (*state.hosts, *state.pools)},
    )


def with_vm(rng, state, instance_id, catalogue):
    """One more VM. A few are adopted, so they may overfill a host or break a group."""
    wanted = request(rng, [instance_id], catalogue) | {"constraints": []}
    if state.hosts and rng.random() < 0.15:
        wanted["resources"] = {"vcpu": wanted["resources"]["vcpu"]}
        return reference.placed(state, wanted, instance_id, rng.choice(list(state.hosts)))
    for name in rng.sample(list(state.hosts), len(state.hosts)):
        if not next(reference.objections(state, wanted, state.hosts[name]), None):
            return reference.placed(state, wanted, instance_id, name)
    return state


def fleet(rng, size, catalogue):
    names = [f"h{number}" for number in rng.sample(range(2 * size + 9), size)]
    state = reference.State(
        hosts={name: host(rng, name) for name in names},
        pools={name: pool(rng, name) for name in POOLS if rng.random() < 0.9},
        max_builds=rng.choice([None, 1, 2]),
    )
    for number in range(rng.randint(0, 2 * size)):
        state = with_vm(rng, state, f"old{number}", catalogue)
    quotas = {project: quota(rng) for project in ("web", "ci") if rng.random() < 0.2}
    rules = tuple(site_rule(rng, name) for name in "xyz"[: rng.choice([0, 0, 1, 3])])
    return with_status(rng, replace(state, quotas=quotas, rules=rules))


def case(rng, counts=(1,)):
    """A small fleet in use, and a request that shares groups with its VMs."""
    catalogue = rng.sample(GROUPS, 4)
    state = fleet(rng, rng.choice([0, 1, 2, 3, *[4, 5, 6, 7] * 4]), catalogue)
    wanted = request(rng, [f"vm{number}" for number in range(rng.choice(counts))], catalogue)
    if rng.random() < 0.02:
        wanted["instance_ids"][-1] = "old0"
    if wanted["groups"] and rng.random() < 0.04:
        wanted["groups"][0] = wanted["groups"][0] | {"scope": "cores"}
    return state, wanted
