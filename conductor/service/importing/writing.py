"""A rehearsed import, written a page at a time. One that breaks off is finished by a repeat."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from secrets import token_hex
from typing import TypeVar

from conductor.service import adopting
from conductor.service.cell import Cell
from conductor.service.importing.rehearsal import Rehearsal
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.engine.state.allocation import HOST, ONE, POOL, PROJECT, footprint
from scheduler_worker.ledger import Ledger, changes, definitions, instances, owners, site
from scheduler_worker.ledger.definitions import Revision
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.ledger.renaming import rename_host

T = TypeVar("T")

_NOTE = "import"
_MOST_IN_DETAIL = 20
"""Of the definitions that one import changes. More are logged in bulk, without their values."""
_AT_ONCE = 500
_BYTES_AT_ONCE = 250_000
_BYTES_PER_RESIDENT = 250
"""A script visits each VM on a host that it redefines, for about the cost of so many bytes."""


def check(ledger: Ledger, rehearsal: Rehearsal) -> None:
    """Raise the ConflictError that a redefinition would meet, before anything is written."""
    freed = defaultdict(list)
    for name, allocation in rehearsal.instances.releases.items():
        for owner in footprint(allocation):
            if not owner.startswith(PROJECT):
                freed[owner].append(name)
    for page in _weighed([r for r in rehearsal.revisions if r.verdict == "changed"], rehearsal):
        items: list[Json] = [each.item() | {"owner": rehearsal.former(each.owner)} for each in page]
        for item in items:
            if "domains" in item:
                item["domains"]["host"] = item["owner"].removeprefix(HOST)
        without = [name for item in items for name in freed[item["owner"]]]
        definitions.check(ledger, items, without)


def write(cell: Cell, rehearsal: Rehearsal, by: str) -> None:
    ledger, data, vms = cell.ledger, rehearsal.data, rehearsal.instances
    # An export's log goes first, since it can only be appended to.
    backup.restore(ledger, [line for line in data.saved if line["saved"] == "change"])

    # Before any host, so that nothing is placed there without them.
    for record in rehearsal.site:
        site.store(ledger, record, by, _NOTE)
    instances.forget(ledger, vms.releases, changes.entry(by, "released", "instance", note=_NOTE))
    _rename(ledger, rehearsal.scope.renames, by)

    is_large = len(rehearsal.revisions) > _MOST_IN_DETAIL
    recorder = (definitions.in_bulk if is_large else definitions.one_by_one)(by, _NOTE)
    for page in _weighed(rehearsal.revisions, rehearsal):
        if not definitions.write(ledger, page, recorder, rehearsal.new_cordons):
            names = [each.owner for each in page]
            definitions.revise(ledger, names, rehearsal.revise, recorder, rehearsal.new_cordons)
    for source, reasons in rehearsal.cordons.items():
        for action, lifts in (("cordoned", False), ("uncordoned", True)):
            for hosts in _pages(each for each in reasons.items() if (each[1] is None) == lifts):
                change = changes.entry(by, action, "host", note=_NOTE)
                owners.cordon_all(
                    ledger, dict(hosts), change, keep_reason=not source, source=source
                )

    backup.restore(ledger, [line for line in data.saved if line["saved"] != "change"])
    adopting.adopt(cell, vms.adoptions, rehearsal.scope.mode)
    adopting.fill(cell, vms.usage, vms.filler_ids)
    for prefix in (HOST, POOL):
        for gone in _pages(owner for owner in rehearsal.removals if owner.startswith(prefix)):
            owners.remove_all(ledger, gone, changes.entry(by, "removed", prefix[:-1], note=_NOTE))


def _rename(ledger: Ledger, renames: Mapping[str, str], by: str) -> None:
    """Each after the host that has its new name. In a ring, one steps aside first."""
    left, old_names = dict(renames), {new: old for old, new in renames.items()}
    heads = [old for old, new in renames.items() if new not in renames]
    for old in (*heads, *renames):
        if old in left and left[old] in left:
            aside = f"renaming-{token_hex(8)}"
            rename_host(ledger, old, aside, by)
            left[aside], old_names[renames[old]] = left.pop(old), aside
            old = old_names[old]
        while old in left:
            rename_host(ledger, old, left.pop(old), by)
            old = old_names.get(old, "")


def _pages(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, _AT_ONCE)):
        yield page


def _weighed(revisions: list[Revision], rehearsal: Rehearsal) -> Iterator[list[Revision]]:
    page: list[Revision] = []
    size = 0
    for each in revisions:
        used = rehearsal.account(each.owner).get("used", {}) if each.owner.startswith(HOST) else {}
        size += len(each.after.definition) + _BYTES_PER_RESIDENT * used.get(INSTANCES, 0) // ONE
        page.append(each)
        if size > _BYTES_AT_ONCE or len(page) == _AT_ONCE:
            yield page
            page, size = [], 0
    if page:
        yield page
