"""Copies what we use out of Nova's objects, field by field, so that no secret comes along."""

from collections.abc import Collection, Mapping
from typing import Any

import nova.conf
from nova import objects
from nova.scheduler import utils
from nova.virt import hardware

from conductor.clouds.openstack.guests import LARGEST_SMALL_PAGE_KB
from conductor.clouds.openstack.live.specs import Description, Narrowing
from scheduler_worker.contract import Group
from scheduler_worker.contract.fields import Json

CONF = nova.conf.CONF


def description(spec: Any, metadata: Mapping[str, str]) -> Description:
    wanted = utils.ResourceRequest.from_request_spec(spec)
    main, image = wanted.get_request_group(None), _field(spec, "image")
    properties = _field(image, "properties")
    filters = CONF.filter_scheduler
    return Description(
        project=spec.project_id,
        resources=wanted.merged_resources(),
        traits=dict.fromkeys(main.required_traits, "required")
        | dict.fromkeys(main.forbidden_traits, "forbidden"),
        zone=spec.availability_zone,
        group=_group(spec.instance_group),
        flavor=spec.flavor.name,
        extra_specs=_field(spec.flavor, "extra_specs") or {},
        image={name: _field(image, name) for name in ("id", "name")},
        image_properties={
            name: str(value)
            for name in (properties.fields if properties else ())
            if isinstance(value := _field(properties, name), str | int)
        },
        metadata=metadata,
        matches_aggregates="AggregateInstanceExtraSpecsFilter" in filters.enabled_filters,
        avoids_failing_hosts=filters.build_failure_weight_multiplier > 0,
        numa=_numa(spec.flavor, properties),
    )


def narrowing(spec: Any, enabled_cells: Collection[str]) -> Narrowing:
    """For a request that has been through Nova's request filters."""
    target = spec.requested_destination
    cell = _field(target, "cell")
    return Narrowing(
        zone=spec.availability_zone,
        host=_field(target, "host"),
        node=_field(target, "node"),
        ignored={host.lower() for host in spec.ignore_hosts or ()},
        cells={cell.uuid} if cell and not target.allow_cross_cell_move else enabled_cells,
        traits=sorted(spec.root_required),
        aggregates=[choice.split(",") for choice in _field(target, "aggregates") or ()],
        forbidden_aggregates=_field(target, "forbidden_aggregates") or (),
    )


def _numa(flavor: Any, properties: Any) -> Json | None:
    """Which threads are siblings is left to Nova, which picks them."""
    image = objects.ImageMeta(properties=properties or objects.ImageMetaProps())
    guest = hardware.numa_get_constraints(flavor, image)
    if not guest or len({(len(c.cpuset), len(c.pcpuset), c.memory) for c in guest.cells}) > 1:
        return None
    size = guest.cells[0].pagesize or 0
    words = {hardware.MEMPAGES_LARGE: "large", hardware.MEMPAGES_ANY: "any"}
    page_kb = int(size) if size > LARGEST_SMALL_PAGE_KB else words.get(size)
    return {"nodes": len(guest.cells), "page_kb": page_kb}


def _group(group: Any) -> Group | None:
    if group is None:
        return None
    most = group.rules.get("max_server_per_host", 1)
    return Group(name=group.uuid, policy=group.policy, max_per_domain=most)


def _field(record: Any, name: str) -> Any:
    """Reading a field of Nova's that was never set raises."""
    return getattr(record, name) if record is not None and name in record else None
