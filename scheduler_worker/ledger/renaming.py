"""A host that takes a new name, with its VMs, its cordon and its overrides."""

from collections.abc import Mapping
from copy import deepcopy

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.allocation import HOST, Allocation, sites
from scheduler_worker.ledger import changes, definitions, instances
from scheduler_worker.ledger.connection import ConflictError, Ledger
from scheduler_worker.ledger.definitions import Revision, Stored
from scheduler_worker.ledger.history import event_template
from scheduler_worker.ledger.overrides import Layers

_ROUNDS = 10


def rename_host(ledger: Ledger, old: str, new: str, by: str) -> None:
    fields = [{"field": "name", "before": old, "after": new}]
    change = changes.entry(by, "renamed", "host", [old, new], fields)
    for _ in range(_ROUNDS):
        [before] = definitions.stored(ledger, [HOST + old])
        after = renamed_host(before, new)
        residents = [
            {"instance_id": name, "allocation": on_renamed_hosts(allocation, {old: new})}
            for name, allocation in instances.on_host(ledger, old).items()
        ]
        args: Json = {"old": HOST + old, "new": HOST + new, "seen": before.digest, "change": change}
        texts = {"definition": after.definition, "layers": after.layers_text or None}
        args |= texts | {"residents": residents, "event": event_template(ledger)}
        if ledger.run("rename", args):
            return changes.announce(change)
    raise ConflictError(f"Cannot rename host {old}: it keeps changing, or {new} exists")


def renamed_host(before: Stored, name: str) -> Stored:
    if (layers := before.layers) is None:
        raise ConflictError(f"The host that was to be renamed {name} is gone")
    attributes = {k: v for k, v in layers.base.get("attributes", {}).items() if k != "host"}
    base = layers.base | {"name": name, "attributes": attributes}
    return Revision(HOST + name, before, Layers(base, layers.overrides)).after


def on_renamed_hosts(allocation: Allocation, renames: Mapping[str, str]) -> Allocation:
    moved = deepcopy(allocation)
    for site in sites(moved):
        if new := renames.get(old := site["host"]):
            site["host"], site["charges"][HOST + new] = new, site["charges"].pop(HOST + old)
            for member in moved.get("groups", ()):
                if member["scope"] == "host":
                    site["domains"][member["name"]] = new
    if "tried" in moved:
        moved["tried"] = [renames.get(host, host) for host in moved["tried"]]
    return moved
