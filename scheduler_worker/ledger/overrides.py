"""A host in two layers: what its agent or an import says, and what an operator has set over it."""

from typing import Any, NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.patches import merge_patch


class Layers(NamedTuple):
    base: Json
    overrides: Json
    """A merge patch. Only a host has any."""

    def merged(self) -> Json:
        """The record that is in force."""
        if not self.overrides:
            return self.base
        record: Json = merge_patch(self.base, self.overrides)
        # A ratio that was set for a resource which has since gone waits for its return.
        record["inventory"] = {
            resource: stock
            for resource, stock in record.get("inventory", {}).items()
            if not isinstance(stock, dict) or "total" in stock
        }
        return record

    def patched(self, patch: Json, current: Json) -> "Layers":
        """With overrides that make of the base what the patch makes of the current record."""
        return Layers(self.base, _compose(self.base, self.overrides, patch, current))

    def reverted(self, field: str | None) -> "Layers":
        """Without the overrides of a field and of what is below it, or without any."""
        return Layers(self.base, {} if field is None else _without(self.overrides, field))


def _compose(base: Any, overrides: Json, patch: Json, current: Json) -> Json:
    base, composed = base if isinstance(base, dict) else {}, dict(overrides)
    for key, value in patch.items():
        if isinstance(value, dict):
            earlier = overrides.get(key, {})
            if not isinstance(earlier, dict):
                # It replaced the whole map, so the base's fields must not show through.
                earlier = dict.fromkeys(base.get(key, ())) | current.get(key, {})
            value = _compose(base.get(key), earlier, value, current.get(key, {}))
        # To remove what only the operator had set leaves nothing to override.
        if value == {} or (value is None and key not in base):
            composed.pop(key, None)
        else:
            composed[key] = value
    return composed


def _without(overrides: Json, field: str) -> Json:
    """A key may itself have dots, as the attribute `cpu.flags` has."""
    kept = {}
    for key, value in overrides.items():
        if isinstance(value, dict) and field.startswith(f"{key}."):
            value = _without(value, field.removeprefix(f"{key}."))
        if key != field and value != {}:
            kept[key] = value
    return kept
