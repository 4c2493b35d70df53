"""Each group's rule and members, and whether it stands broken."""

from collections.abc import Iterator

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.analysis.breaches import group_fault
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.reservations import without_holders
from scheduler_worker.ledger import Ledger, listing

_AT_ONCE = 1000
_MOST_READ = 40_000
"""A page ends once it has read so many members and groups."""


def find_groups(
    cell: Cell,
    after: str | None,
    limit: int,
    *,
    project: str | None = None,
    name: str | None = None,
    broken: bool = False,
) -> tuple[list[Json], str | None]:
    """By project and name, and the key to go on after. With `broken`, only those that are."""
    heads = listing.group_heads(cell.ledger, project, name)
    start = _order(after or "")
    wanted = _in_doubt(cell.ledger, heads) if broken else heads
    keys = ["/".join(each) for each in sorted(map(_order, wanted)) if each > start]
    within_reach, read = [], 0
    for key in keys if broken else keys[:limit]:
        within_reach.append(key)
        if (read := read + 2 + heads[key]["size"]) > _MOST_READ:
            break
    found = [each for each in _read(cell, within_reach) if each["broken"] or not broken]
    if len(found) > limit:
        return found[:limit], "{project}/{name}".format(**found[limit - 1])
    return found, within_reach[-1] if len(within_reach) < len(keys) else None


def _order(key: str) -> list[str]:
    return key.split("/")


def _in_doubt(ledger: Ledger, heads: dict[str, Json]) -> Iterator[str]:
    """Most groups can be seen to keep their rules from a few counts, without their members."""
    hard = [key for key, head in heads.items() if POLICIES[head["policy"]].is_hard]
    for start in range(0, len(hard), _AT_ONCE):
        part = hard[start : start + _AT_ONCE]
        for key, domains in zip(part, listing.occupied_domains(ledger, part), strict=True):
            head = heads[key]
            all_placed = head["places"] - head["straddling"] == head["size"]
            kept = 1 if POLICIES[head["policy"]].binds_members else head["places"]
            if not all_placed or domains != kept:
                yield key


def _read(cell: Cell, keys: list[str]) -> Iterator[Json]:
    for start in range(0, len(keys), _AT_ONCE):
        part = keys[start : start + _AT_ONCE]
        with cell.world(groups=part) as world:
            groups = ((key, without_holders(world.groups[key])) for key in part)
            found = [_status(key, g, g.rule) for key, g in groups if g.rule and g.size]
        yield from found


def _status(key: str, group: GroupState, rule: GroupRule) -> Json:
    project, name = _order(key)
    fault = group_fault(group, rule)
    labels = (each for members in group.domains.values() for each in members.items())
    return {
        "project": project,
        "name": name,
        **rule._asdict(),
        "size": group.size,
        "domains": {domain: sorted(group.domains[domain]) for domain in sorted(group.domains)},
        "partitions": {member: label for member, label in labels if label},
        "broken": fault is not None,
        "fault": fault,
    }
