"""The one way in which a host, pool or quota is written: read, revised here, and swapped in."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha1
from typing import Literal

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from scheduler_worker.contract.errors import describe
from scheduler_worker.contract.fields import Json, to_milli
from scheduler_worker.contract.hosts import Host, Pool, Quota
from scheduler_worker.contract.patches import differences
from scheduler_worker.engine.state.allocation import HOST, POOL, PROJECT
from scheduler_worker.engine.state.hardware import counters
from scheduler_worker.engine.state.matching import domain_name
from scheduler_worker.ledger import changes
from scheduler_worker.ledger.connection import ConflictError, Ledger, LedgerUnavailableError
from scheduler_worker.ledger.overrides import Layers

Definition = Host | Pool | Quota

_MODELS: dict[str, type[Definition]] = {HOST: Host, POOL: Pool, PROJECT: Quota}
_ROUNDS = 100
_as_text = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def read_host(definition: str) -> Host:
    """A stored host. It was valid when written, and most are of a few models, which are shared."""
    fields = from_json(definition)
    own = {key: fields.pop(key) for key in ("name", "attributes", "source_id") if key in fields}
    return _model_of_host(to_json(fields | {"name": "model"})).model_copy(update=own)


_model_of_host = lru_cache(64)(Host.model_validate_json)


def kind_and_name(owner: str) -> tuple[str, str]:
    """As users know them."""
    kind, _, name = owner.partition("/")
    return "quota" if owner.startswith(PROJECT) else kind, name


def spoken(owner: str) -> str:
    """An owner as a message names it."""
    return owner.replace(PROJECT, "quota for ", 1).replace("/", " ", 1)


@dataclass(frozen=True)
class Stored:
    """An owner's two texts in the ledger, each empty if there is none."""

    definition: str
    layers_text: str

    @property
    def layers(self) -> Layers | None:
        if self.layers_text:
            return Layers(**json.loads(self.layers_text))
        return Layers(json.loads(self.definition), {}) if self.definition else None

    @property
    def overrides(self) -> Json:
        return dict(json.loads(self.layers_text)["overrides"]) if self.layers_text else {}

    @property
    def digest(self) -> str:
        text = self.definition + self.layers_text
        return sha1(text.encode(), usedforsecurity=False).hexdigest()


class Revision:
    """What an owner is to become. Raises ConflictError if that is no valid record."""

    def __init__(
        self, owner: str, before: Stored, layers: Layers, record: Definition | None = None
    ) -> None:
        """Give `record` if the layers' base is its JSON, which then needs no check."""
        self.owner, self.before, self.layers = owner, before, layers
        record = None if layers.overrides else record
        self.record = record or self._validated()
        self.after = Stored(
            _as_text(layers.base if record else self.record.to_json()),
            _as_text(layers._asdict()) if layers.overrides else "",
        )

    def _validated(self) -> Definition:
        owner, layers = self.owner, self.layers
        try:
            return _MODELS[owner[: owner.index("/") + 1]].model_validate(layers.merged())
        except ValidationError as error:
            under = " under what an operator has set on it" if layers.overrides else ""
            cause = describe(error.errors())
            raise ConflictError(f"Cannot redefine {spoken(owner)}{under}: {cause}") from None

    @property
    def verdict(self) -> Literal["created", "changed", "unchanged"]:
        if not self.before.definition:
            return "created"
        return "unchanged" if self.before.definition == self.after.definition else "changed"

    @cached_property
    def fields(self) -> list[Json]:
        before = json.loads(self.before.definition or "{}")
        found = differences(before, json.loads(self.after.definition))
        return [each for each in found if before or each["field"] != "name"]

    def item(self, cordon: Json | None = None) -> Json:
        """As `define.lua` takes it."""
        item: Json = {"owner": self.owner, "seen": self.before.digest}
        item["layers"] = self.after.layers_text or None
        if self.verdict == "unchanged":
            return item
        item |= {"definition": self.after.definition, "cordon": cordon} | _limits(self.record)
        if self.before.definition and isinstance(self.record, Host):
            attributes = {**self.record.attributes, "host": self.record.name}
            item["domains"] = {name: domain_name(name, each) for name, each in attributes.items()}
        if self.before.definition and not isinstance(self.record, Quota):
            before = type(self.record).model_validate_json(self.before.definition)
            dropped = counters.dropped(before, self.record)
            item["dropped"] = [[counter, counters.spoken(counter)] for counter in dropped] or None
        return item


Revise = Callable[[str, Layers | None], Layers]
Recorder = Callable[[list[Revision]], Iterator[Json]]
"""Gives the change log's entries for some revisions."""


def stored(ledger: Ledger, owners: Sequence[str]) -> list[Stored]:
    both = zip(ledger.fields("definitions", owners), ledger.fields("layers", owners), strict=True)
    return [Stored(definition or "", layers or "") for definition, layers in both]


def revise(
    ledger: Ledger,
    owners: Sequence[str],
    how: Revise,
    recorder: Recorder,
    cordons: Mapping[str, Json] | None = None,
) -> None:
    """Write what `how` makes of each owner, all or none, and try again if one changed meanwhile."""
    for _ in range(_ROUNDS):
        revisions = [
            Revision(owner, before, how(owner, before.layers))
            for owner, before in zip(owners, stored(ledger, owners), strict=True)
        ]
        if write(ledger, revisions, recorder, cordons or {}):
            return
    raise LedgerUnavailableError(f"The {spoken(owners[0])} keeps changing")


def write(
    ledger: Ledger, revisions: list[Revision], recorder: Recorder, cordons: Mapping[str, Json]
) -> bool:
    """All or, if an owner is no longer as it was read, none. Returns whether they were written.

    A new host that is among the `cordons` starts so, and is never open to a claim.
    """
    entries = list(recorder(revisions))
    items = [each.item(cordons.get(each.owner)) for each in revisions]
    if written := _define(ledger, {"owners": items, "changes": entries}):
        for entry in entries:
            changes.announce(entry)
    return written


def check(ledger: Ledger, items: Sequence[Json], without: Sequence[str]) -> None:
    """Raise the ConflictError that these items would meet once those instances were released."""
    _define(ledger, {"owners": items, "dry_run": True, "without": without})


def redefined(old: Layers | None, record: Json) -> Layers:
    """A new base. The overrides stay, and so does the source unless the record has its own."""
    if old is None:
        return Layers(record, {})
    known_by = {key: old.base[key] for key in ("source", "source_id") if key in old.base}
    return Layers(record if "source" in record else record | known_by, old.overrides)


def one_by_one(by: str, note: str = "") -> Recorder:
    """An entry for each owner that changes."""
    return lambda revisions: (
        changes.entry(by, each.verdict, kind, [name], each.fields, note)
        for each in revisions
        if each.verdict != "unchanged"
        for kind, name in [kind_and_name(each.owner)]
    )


def in_bulk(by: str, note: str) -> Recorder:
    """An entry for each kind and verdict, which names the fields and gives no values."""

    def record(revisions: list[Revision]) -> Iterator[Json]:
        groups: defaultdict[tuple[str, str], list[Revision]] = defaultdict(list)
        for each in revisions:
            if each.verdict != "unchanged":
                groups[each.verdict, kind_and_name(each.owner)[0]].append(each)
        for (verdict, kind), group in groups.items():
            names = [kind_and_name(each.owner)[1] for each in group]
            fields = {f["field"] for each in group if verdict == "changed" for f in each.fields}
            about = f"{note}: {', '.join(sorted(fields))}" if fields else note
            yield changes.entry(by, verdict, kind, names, note=about)

    return record


def _define(ledger: Ledger, args: Json) -> bool:
    answer = ledger.run("define", args)
    if isinstance(answer, dict):
        raise ConflictError(f"Cannot redefine {spoken(answer['owner'])}: {answer['conflict']}")
    return bool(answer)


def _limits(record: Definition) -> Json:
    """What the scripts need to know of a definition."""
    if isinstance(record, Quota):
        return {"limits": {r: to_milli(most) for r, most in record.limits.items()} or None}
    stock = record.inventory.items()
    item: Json = {
        "limits": counters.limits_of(record) or None,
        "min_free": {r: to_milli(each.min_free) for r, each in stock if each.min_free} or None,
    }
    if isinstance(record, Host):
        item["heartbeat_ms"] = record.heartbeat_s and max(1, round(record.heartbeat_s * 1000))
    return item
