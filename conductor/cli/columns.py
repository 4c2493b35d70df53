"""Tables with a column for each resource."""

from collections import Counter

from scheduler_worker.contract.fields import USUAL_RESOURCES, Json
from scheduler_worker.contract.sizes import spell_ratio

_MOST_COLUMNS = 6


def resource_columns(amounts: list[Json], first: str | None = None) -> list[str]:
    """The usual resources, the one that the rows are sorted by, and then the commonest."""
    counts = Counter(resource for each in amounts for resource in each)
    names = dict.fromkeys([*USUAL_RESOURCES, first or "", *dict(counts.most_common())])
    return [name for name in names if name in counts][:_MOST_COLUMNS]


def usage_cells(owner: Json, resources: list[str]) -> list[str]:
    """What is used of each, and of how much where there is a limit."""
    used, capacity = owner["used"], owner["capacity"]
    return [
        spell_ratio(r, *(each[r] for each in (used, capacity) if r in each)) if r in used else ""
        for r in resources
    ]
