"""Every counter and group recomputed from the allocations, and compared with the hosts' reports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.analysis.breaches import broken_groups, overfull
from scheduler_worker.engine.analysis.violations import violations
from scheduler_worker.engine.state.allocation import (
    Allocation,
    domains_of,
    footprint,
    sites,
)
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.mix import kind_of
from scheduler_worker.engine.state.reservations import Place, holder, kept_charges
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import ConflictError, Ledger
from scheduler_worker.ledger.groups import OCCUPANCY, PLACES
from scheduler_worker.ledger.history import event_template
from scheduler_worker.ledger.maintenance.findings import Finding
from scheduler_worker.ledger.maintenance.reports import compare_reports
from scheduler_worker.ledger.maintenance.snapshot import Snapshot

GRACE_S = 300
_NOT_THE_RULE = ("name", "partition")


def audit(ledger: Ledger, snapshot: Snapshot, world: World, grace_s: float) -> list[Finding]:
    return [
        *_counters(snapshot),
        *_mix(snapshot),
        *_indexes(snapshot),
        *_orphans(snapshot),
        *compare_reports(ledger, snapshot, round(grace_s * 1000)),
        *(Finding("overfull", *each) for each in overfull(world.fleet)),
        *(Finding("group", *each) for each in broken_groups(world)),
        *(Finding(each.kind, each.instance_id, each.detail) for each in violations(world)),
    ]


def repair(ledger: Ledger, snapshot: Snapshot, findings: list[Finding]) -> int:
    """Returns how many were mended. One that has changed since the snapshot is left alone."""
    fixes = [each.fix | {"subject": each.subject} for each in findings if each.fix]
    args: Json = {"repairs": snapshot.repairs, "event": event_template(ledger)}
    mended = 0
    for answer in ledger.run_batch("repair", fixes, args) if fixes else ():
        if "overtaken" in answer:
            raise ConflictError("Another repair ran meanwhile; audit again")
        args["repairs"] += 1
        mended += sum(answer["results"])
    return mended


def _counters(snapshot: Snapshot) -> Iterator[Finding]:
    right: defaultdict[str, Counter[str]] = defaultdict(Counter)
    kept = (kept_charges(place["site"]["charges"]) for _, place in _places(snapshot))
    for charges in chain(map(footprint, snapshot.allocations.values()), kept):
        for owner, amounts in charges.items():
            right[owner].update(amounts)
    accounts = snapshot.hashes["accounts"]
    for owner in sorted(right.keys() | accounts.keys()):
        used = accounts.get(owner, {}).get("used", {})
        for resource in sorted(right[owner].keys() | used.keys()):
            stored, total = used.get(resource, 0), right[owner][resource]
            if stored != total:
                yield Finding(
                    "counter",
                    owner.replace("/", " ", 1),
                    f"{resource.lstrip('/')} is counted as {from_milli(stored)}, "
                    f"and its allocations sum to {from_milli(total)}",
                    f"set it to {from_milli(total)}",
                    {
                        "kind": "counter",
                        "owner": owner,
                        "resource": resource,
                        "difference": total - stored,
                    },
                )


def _mix(snapshot: Snapshot) -> Iterator[Finding]:
    right = Counter(filter(None, map(kind_of, snapshot.allocations.values())))
    stored = Counter(snapshot.hashes["mix"])
    for kind in sorted(right.keys() | stored.keys()):
        if difference := right[kind] - stored[kind]:
            yield Finding(
                "index",
                f"VMs of the kind {kind}",
                f"are counted as {stored[kind]}, and the allocations have {right[kind]}",
                f"set it to {right[kind]}",
                {"kind": "mix", "vm_kind": kind, "difference": difference},
            )


def _places(snapshot: Snapshot) -> Iterator[tuple[str, Place]]:
    for request_id, reservation in snapshot.reservations.items():
        yield from ((holder(request_id, place), place) for place in reservation["places"])


def _orphans(snapshot: Snapshot) -> Iterator[Finding]:
    for request_id in sorted(snapshot.reservations.keys() - snapshot.hashes["pending"].keys()):
        detail, fix = "keeps room for a request that has ended", {"request_id": request_id}
        subject = f"reservation of {request_id}"
        yield Finding("index", subject, detail, "end it", fix | {"kind": "reservation"})


def _indexes(snapshot: Snapshot) -> Iterator[Finding]:
    right = _right_indexes(snapshot)
    names = {name for name in snapshot.hashes if name.startswith(("residents:", PLACES, OCCUPANCY))}
    for name in sorted({"groups", *names, *right}):
        stored = snapshot.hashes[name]
        for field in sorted(stored.keys() | right[name].keys()):
            seen, should = stored.get(field), right[name].get(field)
            if seen != should:
                yield Finding(
                    "index",
                    f"{name.replace(':', ' of ', 1)}: {field}",
                    f"is {seen or 'absent'}, and by the allocations {should or 'absent'}",
                    "rebuild it from the allocations",
                    {"kind": "field", "hash": name, "field": field, "seen": seen, "right": should},
                )


def _right_indexes(snapshot: Snapshot) -> defaultdict[str, dict[str, Any]]:
    """What books.lua would have written for these allocations and reservations."""
    right: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, allocation in snapshot.allocations.items():
        for site in sites(allocation):
            right[f"residents:{site['host']}"][name] = 1
    reserved = (
        (name, Allocation(project=p["project"], site=p["site"], groups=p.get("groups", [])))
        for name, p in _places(snapshot)
    )
    for name, allocation in chain(snapshot.allocations.items(), reserved):
        for member in allocation.get("groups", ()):
            key = group_key(allocation["project"], member["name"])
            here = allocation["site"].get("domains", {}).get(member["name"])
            domains = sorted(domains_of(allocation, member["name"]), key=lambda each: each != here)
            rule = {field: value for field, value in member.items() if field not in _NOT_THE_RULE}
            head = right["groups"].setdefault(key, rule | {"size": 0, "places": 0, "straddling": 0})
            head["size"] += 1
            head["places"] += len(domains)
            head["straddling"] += len(domains) == 2
            label = member.get("partition", "")
            if domains:
                right[PLACES + key][name] = [label, *domains]
            for domain in domains if member["policy"] in HARD_POLICIES else ():
                counts = right[OCCUPANCY + key].setdefault(domain, {})
                counts[label] = counts.get(label, 0) + 1
    return right
