"""The VMs that hosts report, compared with those that the ledger has on them."""

from collections import defaultdict
from collections.abc import Iterator

from scheduler_worker.engine.state.allocation import HOST, is_unexplained, sites
from scheduler_worker.ledger.connection import Ledger
from scheduler_worker.ledger.maintenance.findings import Finding
from scheduler_worker.ledger.maintenance.snapshot import Snapshot

_OLDEST_REPORT_MS = 3_600_000
"""As long as books.lua remembers that a VM left a host."""


def compare_reports(ledger: Ledger, snapshot: Snapshot, grace_ms: int) -> Iterator[Finding]:
    expected: defaultdict[str, set[str]] = defaultdict(set)
    for name, allocation in snapshot.allocations.items():
        for site in sites(allocation):
            expected[site["host"]].add(name)
    recent = {
        owner.removeprefix(HOST): report
        for owner, report in sorted(snapshot.hashes["reports"].items())
        if report["time"] >= snapshot.now - _OLDEST_REPORT_MS
    }
    reported = {host: set(report["instances"]) for host, report in recent.items()}
    for host, names in reported.items():
        at = recent[host]["time"]
        # An agent that says it is unhealthy may be unable to list its VMs.
        if "unhealthy" not in snapshot.hashes["accounts"].get(HOST + host, ()):
            absent = sorted(expected[host] - names)
            found = [each for n in absent for each in _missing(host, n, snapshot, at, grace_ms)]
            lost = sum(each.kind == "missing_vm" for each in found)
            if lost > 1 and not expected[host] & names:
                detail = f"reports none of its {lost} VMs: check its agent before you release them"
                yield Finding("empty_host", host, detail)
            yield from found
        if extra := sorted(names - expected[host]):
            left = ledger.read(("MGET", *(ledger.key(f"left:{host}/{name}") for name in extra)))[0]
            for name, left_at in zip(extra, left, strict=True):
                if not left_at or int(left_at) + grace_ms < at:
                    yield _unexpected(host, name, snapshot, reported)
                elif int(left_at) < at:
                    yield Finding("settling", name, f"has just left {host}, which still reports it")


def _unexpected(host: str, name: str, snapshot: Snapshot, reported: dict[str, set[str]]) -> Finding:
    allocation = snapshot.allocations.get(name)
    homes = [site["host"] for site in sites(allocation)] if allocation else []
    for home in homes:
        if name in reported.get(home, ()):
            detail = f"runs on both {host} and {home}, and belongs on {home}"
            return Finding("duplicate_vm", name, detail)
    if homes:
        detail = f"runs on {host}, and the ledger has it on {homes[0]}: see that it runs only once"
    else:
        detail = f"runs on {host}, where the ledger does not have it: adopt or stop it"
    return Finding("unknown_vm", name, detail)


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
        fix = {"kind": "release", "revision": allocation["revision"]}
        detail = f"is charged to {host}, which does not report it"
        yield Finding("missing_vm", name, detail, "release it", fix)
