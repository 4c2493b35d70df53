"""Every counter and group recomputed from the allocations, and compared with the hosts' reports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.analysis.breaches import broken_groups, overfull
from scheduler_worker.engine.state.allocation import (
    HOST,
    domains_of,
    footprint,
    is_unexplained,
    sites,
)
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import ConflictError, Ledger
from scheduler_worker.ledger.groups import OCCUPANCY, PLACES
from scheduler_worker.ledger.maintenance.snapshot import Snapshot

GRACE_S = 300
_OLDEST_REPORT_MS = 3_600_000
"""As long as books.lua remembers that a VM left a host."""
_FIXES_AT_ONCE = 500
_NOT_THE_RULE = ("name", "partition")

Kind = Literal["counter", "index", "missing_vm", "unknown_vm", "settling", "overfull", "group"]
DRIFT = ("counter", "index", "missing_vm", "unknown_vm")


@dataclass(frozen=True)
class Finding:
    kind: Kind
    subject: str
    detail: str
    repair: str | None = None
    """What a repair would do, if it can do anything."""
    fix: tuple[str, Json] | None = None
    """That, as one item of one of repair.lua's lists."""

    def to_json(self) -> Json:
        shown = {name: getattr(self, name) for name in ("kind", "subject", "detail", "repair")}
        return shown | {"drift": self.kind in DRIFT}


def audit(ledger: Ledger, snapshot: Snapshot, world: World, grace_s: float) -> list[Finding]:
    return [
        *_counters(snapshot),
        *_indexes(snapshot),
        *_reports(ledger, snapshot, round(grace_s * 1000)),
        *(Finding("overfull", *each) for each in overfull(world.fleet)),
        *(Finding("group", *each) for each in broken_groups(world)),
    ]


def repair(ledger: Ledger, snapshot: Snapshot, findings: list[Finding]) -> int:
    """Returns how many were mended. One that has changed since the snapshot is left alone."""
    fixes = [finding.fix for finding in findings if finding.fix]
    mended = 0
    for turn, start in enumerate(range(0, len(fixes), _FIXES_AT_ONCE)):
        args: Json = {"counters": [], "fields": [], "releases": []}
        for kind, fix in fixes[start : start + _FIXES_AT_ONCE]:
            args[kind].append(fix)
        count = ledger.run("repair", args | {"repairs": snapshot.repairs + turn})
        if count is False:
            raise ConflictError("Another repair ran meanwhile; audit again")
        mended += count
    return mended


def _counters(snapshot: Snapshot) -> Iterator[Finding]:
    right: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for allocation in snapshot.allocations.values():
        for owner, amounts in footprint(allocation).items():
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
                    (
                        "counters",
                        {"owner": owner, "resource": resource, "difference": total - stored},
                    ),
                )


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
                    ("fields", {"hash": name, "field": field, "seen": seen, "right": should}),
                )


def _right_indexes(snapshot: Snapshot) -> defaultdict[str, dict[str, Any]]:
    """What books.lua would have written for these allocations."""
    right: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, allocation in snapshot.allocations.items():
        for site in sites(allocation):
            right[f"residents:{site['host']}"][name] = 1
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


def _reports(ledger: Ledger, snapshot: Snapshot, grace_ms: int) -> Iterator[Finding]:
    expected: defaultdict[str, set[str]] = defaultdict(set)
    for name, allocation in snapshot.allocations.items():
        for site in sites(allocation):
            expected[site["host"]].add(name)
    for owner, report in sorted(snapshot.hashes["reports"].items()):
        if report["time"] < snapshot.now - _OLDEST_REPORT_MS:
            continue
        host, reported = owner.removeprefix(HOST), set(report["instances"])
        for name in sorted(expected[host] - reported):
            yield from _missing(host, name, snapshot, report["time"], grace_ms)
        if extra := sorted(reported - expected[host]):
            left = ledger.read(("MGET", *(ledger.key(f"left:{host}/{name}") for name in extra)))[0]
            for name, at in zip(extra, left, strict=True):
                if not at or int(at) + grace_ms < report["time"]:
                    detail = f"runs on {host}, where the ledger does not have it: adopt or stop it"
                    yield Finding("unknown_vm", name, detail)
                elif int(at) < report["time"]:
                    yield Finding("settling", name, f"has just left {host}, which still reports it")


def _missing(
    host: str, name: str, snapshot: Snapshot, reported_at: int, grace_ms: int
) -> Iterator[Finding]:
    allocation = snapshot.allocations[name]
    in_progress = "target" in allocation or "expires" in allocation
    if in_progress or is_unexplained(allocation) or allocation["since"] > reported_at:
        return
    if not allocation.get("running") and allocation["since"] + grace_ms > reported_at:
        yield Finding("settling", name, f"is not reported by {host}, but may still be booting")
    else:
        fix = {"instance_id": name, "revision": allocation["revision"]}
        detail = f"is charged to {host}, which does not report it"
        yield Finding("missing_vm", name, detail, "release it", ("releases", fix))
