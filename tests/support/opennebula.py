"""Calls to OpenNebula's scheduler driver, written as oned writes them."""

from typing import NamedTuple


def xml(**fields):
    """Elements from keywords. A dict nests, and a list repeats its tag."""
    return "".join(
        f"<{tag}>{xml(**value) if isinstance(value, dict) else value}</{tag}>"
        for tag, values in fields.items()
        for value in (values if isinstance(values, list) else [values])
    )


def host(number, cpu=8, memory=8192, cluster=0, vms=(), share=None, load=None, **template):
    """Each of its `vms` takes one CPU and 1 GiB."""
    figures = {
        "MEM_USAGE": len(vms) << 20,
        "CPU_USAGE": len(vms) * 100,
        "MAX_MEM": memory * 1024,
        "MAX_CPU": cpu * 100,
        "RUNNING_VMS": len(vms),
    }
    return {
        "ID": number,
        "NAME": f"node{number}",
        "STATE": 2,
        "CLUSTER_ID": cluster,
        "HOST_SHARE": figures | (share or {}),
        "VMS": {"ID": list(vms)},
        "TEMPLATE": template,
        "MONITORING": {"CAPACITY": load or {}},
    }


def datastore(number, free=100_000, clusters=(0,), kind=1, **template):
    return {
        "ID": number,
        "NAME": f"store{number}",
        "TYPE": kind,
        "STATE": 0,
        "CLUSTERS": {"ID": list(clusters)},
        "TOTAL_MB": 1_000_000,
        "FREE_MB": free,
        "USED_MB": 1_000_000 - free,
        "TEMPLATE": template,
    }


def network(number, size=10, used=0, clusters=(0,), **template):
    return {
        "ID": number,
        "CLUSTERS": {"ID": list(clusters)},
        "USED_LEASES": used,
        "TEMPLATE": template,
        "AR_POOL": {"AR": {"SIZE": size}},
    }


def role(name, *vms, **fields):
    return {"NAME": name, "VMS": ",".join(map(str, vms)), **fields}


def group(*roles, **rules):
    numbered = [each | {"ID": number} for number, each in enumerate(roles)]
    return {"ID": 0, "NAME": "shop", "ROLES": {"ROLE": numbered}, "TEMPLATE": rules}


def clone(size, target="SYSTEM"):
    return {"CLONE": "YES", "CLONE_TARGET": target, "DATASTORE_ID": 1, "SIZE": size}


class Vm(NamedTuple):
    record: dict
    hosts: list | None
    datastores: list | None
    nics: list


def vm(number, *, hosts=None, datastores=None, nics=(), user=None, on=None, state=1, **template):
    """`nics` has the networks that each automatic NIC may have; `on` is a history record."""
    automatic = [{"NIC_ID": nic, "NETWORK_MODE": "auto"} for nic in range(len(nics))]
    record = {
        "ID": number,
        "UNAME": "ana",
        "GNAME": "users",
        "STATE": state,
        "LCM_STATE": 3 if state == 3 else 0,
        "RESCHED": int(state != 1 and hosts is not None),
        "TEMPLATE": {"CPU": 1, "MEMORY": 1024, "NIC": automatic} | template,
        "USER_TEMPLATE": user or {},
        "HISTORY_RECORDS": {"HISTORY": [{"SEQ": 0, "DS_ID": 0, "ACTION": 0} | on] if on else []},
    }
    return Vm(record, hosts, datastores, list(nics))


def running(number, on, *, may_move_to=None, **template):
    return vm(number, state=3, on={"HID": on}, hosts=may_move_to, **template)


def call(vms, hosts, datastores=None, networks=(), groups=()):
    """A pending VM may have every host and system datastore, unless it lists its own."""
    datastores = datastores or [datastore(0)]
    every_host = [each["ID"] for each in hosts]
    every_store = [each["ID"] for each in datastores if each["TYPE"] == 1]
    requirements = [
        {
            "ID": each.record["ID"],
            "HOSTS": {"ID": every_host if each.hosts is None else each.hosts},
            "DATASTORES": {"ID": every_store if each.datastores is None else each.datastores},
            "NIC": [{"ID": nic, "VNETS": {"ID": nets}} for nic, nets in enumerate(each.nics)],
        }
        for each in vms
        if each.record["STATE"] == 1 or each.record["RESCHED"]
    ]
    return xml(
        SCHEDULER_DRIVER_ACTION={
            "VM_POOL": {"VM": [each.record for each in vms]},
            "HOST_POOL": {"HOST": list(hosts)},
            "DATASTORE_POOL": {"DATASTORE": datastores},
            "VNET_POOL": {"VNET": list(networks)},
            "VM_GROUP_POOL": {"VM_GROUP": list(groups)},
            "CLUSTER_POOL": {},
            "REQUIREMENTS": {"VM": requirements},
        }
    )
