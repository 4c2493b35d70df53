"""Random hosts and guests, in Nova's terms.

A cell's `cpus` are its cores, each a list of sibling threads; those not `shared` can be pinned. Its
`memory_mb` includes its huge pages. A host's `devices` are free, and of one kind.
"""

import itertools


def random_cell(rng, index, threads, layout):
    cores = [
        [index * 100 + core + 50 * t for t in range(threads)]
        for core in range(rng.choice([4, 6, 8, 12]))
    ]
    split = {"shared": len(cores), "dedicated": 0, "both": len(cores) // 2}[layout]
    shared, busy = list(itertools.chain(*cores[:split])), rng.choice([0, 0.2, 0.6])
    pages = [
        {
            "size_kb": size,
            "total": total,
            "used": int(total * busy * rng.random()),
            "reserved": rng.choice([0, 0, total // 4]),
        }
        for size, total in ((2048, 2048), (1048576, 8))
        if rng.random() < 0.7
    ]
    return {
        "cpus": cores,
        "shared": shared,
        "socket": index // 2,
        "memory_mb": 20480,
        "pinned": [cpu for core in cores[split:] for cpu in core if rng.random() < busy],
        "shared_used": int(len(shared) * busy * 1.5),
        "pages": pages,
        "small_used_mb": int(8192 * busy),
        "small_reserved_mb": rng.choice([0, 1024]),
    }


def random_case(rng, number):
    policy = rng.choice(["shared", "dedicated", "dedicated"])
    threads, layout = rng.choice([1, 2, 2]), rng.choice([policy, "both"])
    cells = [random_cell(rng, i, threads, layout) for i in range(rng.choice([1, 2, 2, 4]))]
    count = rng.choice([1, 1, 1, 2, 2, 3] if len(cells) > 1 else [1, 1, 1, 2])
    guest = {
        "cells": count,
        "vcpus": count * rng.choice([1, 2, 3, 4, 6]),
        "cpu_policy": policy,
        "memory_mb": count * rng.choice([512, 1024, 2048, 4096, 8192]),
        "page_size": rng.choice([None, None, "small", "large", "any", 2048, 1048576]),
    }
    if policy == "dedicated":
        guest["thread_policy"] = rng.choice([None, "prefer", "prefer", "isolate", "require"])
        guest["emulator_policy"] = rng.choice([None, None, "share", "isolate"])
    host = {
        "cells": cells,
        "cpu_ratio": rng.choice([1.0, 4.0]),
        "ram_ratio": rng.choice([1.0, 1.5]),
    }
    if rng.random() < 0.35:
        host["devices"] = [
            {"cell": cell, "count": rng.randint(1, 2)}
            for cell in [*range(len(cells)), None]
            if rng.random() < 0.6
        ]
        guest["devices"] = rng.randint(1, 2)
        guest["device_policy"] = rng.choice(["required", "socket", "legacy", "preferred"])
    return {"id": number, "pack_cells": rng.random() < 0.3, "host": host, "guest": guest}
