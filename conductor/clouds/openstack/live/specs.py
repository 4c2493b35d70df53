"""What Nova wants for a server, as a spec to store with it and hosts to exclude this once.

None of this is stricter than Nova. What it leaves out, Nova's own checks veto.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from conductor.clouds.openstack import flavors, guests
from conductor.clouds.openstack.live.catalog import FAILED_BUILDS, Catalog
from conductor.clouds.rules import where
from scheduler_worker.contract import Group, Preference, Spec, limits
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.fields import Json

_OUR_LABEL = re.compile(r"(flavor|image|image_id|metadata)(\..*)?")
_SECRET = re.compile(r"pass(w|phrase|\b|_)|pwd|secret|token|credential|(\b|_)key\b|apikey", re.I)
_AVOID_FAILING_HOSTS = Preference.model_validate(
    {"attribute": FAILED_BUILDS, "op": "=", "value": True, "weight": -100}
)


@dataclass(frozen=True, kw_only=True)
class Description:
    """The few parts of Nova's request that we keep. The rest holds tokens and passwords."""

    project: str
    resources: Mapping[str, int]
    traits: Mapping[str, str]
    """Each `required` or `forbidden`."""
    zone: str | None
    group: Group | None
    flavor: str
    extra_specs: Mapping[str, str]
    image: Mapping[str, str]
    """Its `id` and `name`, if it has them."""
    image_properties: Mapping[str, str]
    metadata: Mapping[str, str]
    matches_aggregates: bool
    """Whether the site runs AggregateInstanceExtraSpecsFilter."""
    avoids_failing_hosts: bool
    numa: Json | None = None
    """As a request's. None too for guest nodes of unlike sizes."""

    def spec(self, zones: Collection[str]) -> Spec:
        specs = {f"trait:{name}": need for name, need in sorted(self.traits.items())}
        if self.matches_aggregates:
            specs |= {k: v for k, v in sorted(self.extra_specs.items()) if _is_plain_match(k, v)}
        # Nova lets a server go anywhere if its zone has no host.
        zone = [where("zone", "=", self.zone)] if self.zone in zones else []
        resources = {name.lower(): amount for name, amount in self.resources.items() if amount}
        return Spec(
            project=self.project,
            resources=resources,
            numa=guests.of_allocation(self.numa, resources),
            constraints=[*zone, *flavors.constraints(specs, lambda _: None)],
            preferences=[_AVOID_FAILING_HOSTS] if self.avoids_failing_hosts else [],
            groups=[self.group] if self.group else [],
            labels=self._labels(),
        )

    def _labels(self) -> dict[str, str]:
        labels = {
            "flavor": self.flavor,
            "image": self.image.get("name"),
            "image_id": self.image.get("id"),
        }
        parts = {
            "flavor": self.extra_specs,
            "image": self.image_properties,
            "metadata": self.metadata,
        }
        for part, values in parts.items():  # the tenant's own come last, so they crowd out nothing
            labels |= {f"{part}.{k}": v for k, v in sorted(values.items()) if not _SECRET.search(k)}
        kept, room = dict[str, str](), limits.MAX_LABEL_BYTES // 2  # the rest is for an operator's
        for name, value in labels.items():
            label = {printable(name)[:255]: (value or "")[:255]}
            if value and (size := len(json.dumps(label))) <= room:
                kept |= label
                room -= size
        return kept


@dataclass(frozen=True, kw_only=True)
class Narrowing:
    """What Nova asks of the host for one request alone."""

    zone: str | None = None
    host: str | None = None
    node: str | None = None
    ignored: Collection[str] = ()
    cells: Collection[str]
    traits: Collection[str] = ()
    aggregates: Sequence[Collection[str]] = ()
    """The host must be in one of each."""
    forbidden_aggregates: Collection[str] = ()

    def exclusions(self, catalog: Catalog) -> dict[str, str]:
        """The reason for each host that is ruled out."""
        return {name: why for name in catalog.nodes if (why := self.objection(name, catalog))}

    def objection(self, name: str, catalog: Catalog) -> str | None:
        node, tree = catalog.nodes[name], catalog.hosts[name]
        if self.host not in (None, node.service_host) or self.node not in (None, name):
            return "not the requested host"
        if node.service_host.lower() in self.ignored:
            return "the source, or already tried by Nova"
        if node.cell not in self.cells:
            return "in another Nova cell, or a disabled one"
        if missing := [trait for trait in self.traits if trait not in tree.traits]:
            return f"lacks the trait {missing[0]}"
        if self.zone not in (None, catalog.zones[name]) and self.zone in catalog.zone_names:
            return None  # the constraint on its zone explains it better
        if any(tree.aggregates.isdisjoint(choice) for choice in self.aggregates):
            return "outside the aggregates that Nova requires"
        if not tree.aggregates.isdisjoint(self.forbidden_aggregates):
            return "in an aggregate that Nova isolates"
        return None


def is_our_label(name: str) -> bool:
    return bool(_OUR_LABEL.fullmatch(name))


def _is_plain_match(key: str, value: str) -> bool:
    """Operators are left to Nova, which reads several values of one key in its own way."""
    scope, _, rest = key.partition(":")
    is_scoped = scope == "aggregate_instance_extra_specs" and bool(rest)
    return is_scoped and bool(re.fullmatch(r"\w[\w.-]*", value))
