"""Where we mean to differ from Nova. docs/nova.md gives the reasons.

Each rewrites a case so that Nova decides it as we decide the original.
"""


def ordinary_memory(host, guest):
    """One limit binds every VM: what huge pages and the reserve leave, times the ratio."""
    for cell in host["cells"]:
        paged = sum(each["size_kb"] * each["total"] for each in cell["pages"]) // 1024
        ordinary = (cell["memory_mb"] - paged - cell["small_reserved_mb"]) * host["ram_ratio"]
        cell |= {"memory_mb": paged + int(ordinary), "small_reserved_mb": 0}
    host["ram_ratio"] = 1.0
    guest["page_size"] = guest["page_size"] or "small"


def whole_cores(host, guest):
    """`isolate` takes whole cores, where Nova refuses a host whose cores have siblings."""
    for cell in host["cells"] if guest.get("thread_policy") == "isolate" else ():
        cell["pinned"] = [core[0] for core in cell["cpus"] if {*core} & {*cell["pinned"]}]
        cell["cpus"] = [core[:1] for core in cell["cpus"]]
        cell["shared"] = [core[0] for core in cell["cpus"] if core[0] in cell["shared"]]


def device_policies(_, guest):
    """We have no `socket` or `legacy`, so the cases ask us for `required`, which is stricter."""
    if guest.get("device_policy") in ("socket", "legacy"):
        guest["device_policy"] = "required"


DIFFERENCES = (ordinary_memory, whole_cores, device_policies)
