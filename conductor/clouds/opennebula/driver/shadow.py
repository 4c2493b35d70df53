"""Where our plan differs from the one that the stock driver made for the same call."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.driver.plan import Action, Plan
from conductor.clouds.opennebula.elements import text
from scheduler_worker.contract.errors import printable

PREFIX = "INFO: vm-scheduler shadow:"
"""With no VM's ID after the level, a line goes to oned's own log."""


def report(ours: Plan, stock: Element) -> Iterator[str]:
    theirs = {action.vm: action for action in map(_action, stock.iterfind("ACTION"))}
    placed = {action.vm: action for action in ours.actions}
    counts: Counter[str] = Counter()
    for vm in theirs | placed | ours.reasons:
        mine, other = placed.get(vm), theirs.get(vm)
        if mine == other:
            counts["same"] += 1
            continue
        counts["elsewhere" if mine and other else "only_ours" if mine else "only_stock"] += 1
        did = f"chose {_spoken(other)}" if other else "left it out"
        why = printable(ours.reasons.get(vm, "it is not waiting"))
        would = f"choose {_spoken(mine)}" if mine else f"leave it out: {why}"
        yield f"{PREFIX} VM {vm}: stock {did}; we would {would}"
    kinds = ("same", "elsewhere", "only_ours", "only_stock")
    yield " ".join([PREFIX, *(f"{kind}={counts[kind]}" for kind in kinds)])


def _action(element: Element) -> Action:
    vm, operation, host, store = (
        text(element, tag) for tag in ("VM_ID", "OPERATION", "HOST_ID", "DS_ID")
    )
    nics = {text(nic, "NIC_ID"): text(nic, "NETWORK_ID") for nic in element.iterfind("NIC")}
    return Action(vm, operation, host, store, nics)


def _spoken(action: Action) -> str:
    nics = [f"network {network} for NIC {nic}" for nic, network in sorted(action.networks.items())]
    return ", ".join([f"host {action.host}", f"datastore {action.datastore}", *nics])
