"""Records compared and merged field by field. A field is named by its path: `attributes.rack`."""

from collections.abc import Iterator
from typing import Any

from scheduler_worker.contract.fields import Json


def merge_patch(target: Any, patch: Any) -> Any:
    """A copy of the target with a JSON Merge Patch (RFC 7396) applied."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def leaves(record: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is not a map, with its path."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def differences(before: Json, after: Json) -> list[Json]:
    """Each `field` that differs, with its value `before` and `after`: null where it has none."""
    old, new = dict(leaves(before)), dict(leaves(after))
    return [
        {"field": field, "before": old.get(field), "after": new.get(field)}
        for field in sorted(old.keys() | new.keys())
        if repr(old.get(field)) != repr(new.get(field))  # to Python, true equals 1
    ]
