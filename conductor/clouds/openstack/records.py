"""Nova's records, as its API returns them and as `openstack ... -f json` prints them."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field

from conductor.clouds.foreign import Foreign
from conductor.clouds.openstack.topology import HostNodes
from conductor.files.report import Entry, Report
from scheduler_worker.contract.fields import Json

# The fields by which a record is known when it comes without the API's envelope.
_TELLTALES = {
    "flavor": ({"VCPUs", "RAM"}, {"vcpus", "ram", "id"}),
    "aggregate": ({"Name", "Hosts"}, {"availability_zone", "hosts"}),
    "server_group": ({"ID", "Policy"}, {"ID", "Policies"}, {"id", "members"}),
    "server": ({"ID", "Status", "Networks"}, {"id", "status", "flavor"}),
    "hypervisor": ({"Hypervisor Hostname"}, {"hypervisor_hostname"}),
    "pci_alias": tuple(
        {"name", key} for key in ("vendor_id", "product_id", "resource_class", "device_type")
    ),
    "resource_provider": ({"uuid", "generation"},),
}


def kind(entry: Entry) -> str | None:
    """Which of OpenStack's records this is, if any."""
    if (named := entry.section.removesuffix("s")) in _TELLTALES:
        return named
    if isinstance(entry.data, dict) and "inventory" not in entry.data:
        for name, shapes in _TELLTALES.items():
            if any(entry.data.keys() >= shape for shape in shapes):
                return name
    return None


def _named(*names: str | AliasPath, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _decoded(value: Any) -> Any:
    return json.loads(value or "{}") if isinstance(value, str) else value


_Words = Annotated[list[str], BeforeValidator(_split)]
_Size = Annotated[int, BeforeValidator(lambda value: value or 0), Field(ge=0)]


class _Record(Foreign):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Flavor(_Record):
    id: str = _named("id", "ID", default="")
    name: str = _named("name", "Name", "original_name")
    vcpus: _Size = _named("vcpus", "VCPUs")
    ram: _Size = _named("ram", "RAM")
    disk: _Size = _named("disk", "Disk")
    ephemeral: _Size = _named("ephemeral", "Ephemeral", "OS-FLV-EXT-DATA:ephemeral", default=0)
    swap: _Size = _named("swap", "Swap", default=0)
    extra_specs: dict[str, str] | None = _named(
        "extra_specs", "Properties", "properties", default=None
    )


class PciAlias(_Record):
    """A value of `[pci] alias` in nova.conf."""

    name: str
    vendor_id: str = ""
    product_id: str = ""
    resource_class: str = ""
    traits: str = ""
    numa_policy: str = "legacy"


class Aggregate(_Record):
    name: str = _named("name", "Name")
    uuid: str = _named("uuid", "UUID", default="")
    zone: str = _named("availability_zone", "Availability Zone", default="")
    hosts: _Words = _named("hosts", "Hosts")
    metadata: dict[str, str] = _named("metadata", "Properties", "properties", default={})


class ServerGroup(_Record):
    id: str = _named("id", "ID")
    name: str = _named("name", "Name")
    project: str = _named("project_id", "Project Id", "Project ID", default="")
    policy: _Words = _named("policy", "Policy", "policies", "Policies", min_length=1)
    members: _Words = _named("members", "Members")
    rules: dict[str, int] | None = _named("rules", "Rules", default=None)


class Server(_Record):
    id: str = _named("id", "ID")
    host: str = _named("OS-EXT-SRV-ATTR:hypervisor_hostname", "Host", default="")
    zone: str = _named("pinned_availability_zone", "Pinned Availability Zone", default="")
    flavor: str = _named(
        AliasPath("flavor", "original_name"),
        AliasPath("flavor", "id"),
        "Flavor ID",
        "Flavor",
        default="",
    )
    extra_specs: dict[str, str] | None = _named(AliasPath("flavor", "extra_specs"), default=None)
    hints: Json = _named("scheduler_hints", "Scheduler Hints", default={})


class Hypervisor(_Record):
    name: str = _named("hypervisor_hostname", "Hypervisor Hostname")
    type: str = _named("hypervisor_type", "Hypervisor Type", default="")
    version: str = _named("hypervisor_version", default="")
    state: str = _named("state", "State", default="up")
    status: str = "enabled"
    cpu_info: Annotated[Json, BeforeValidator(_decoded)] = Field(default_factory=dict)
    numa_topology: HostNodes = Field(default_factory=list)
    """Only Nova's database has it."""


@dataclass
class Saved:
    """All of Nova's records in one import."""

    aggregates: list[Aggregate] = field(default_factory=list)
    flavors: dict[str, Flavor] = field(default_factory=dict)
    """By name and by ID."""
    hypervisors: dict[str, Hypervisor] = field(default_factory=dict)
    pci_aliases: list[PciAlias] = field(default_factory=list)
    server_groups: dict[str, ServerGroup] = field(default_factory=dict)
    servers: dict[str, Server] = field(default_factory=dict)
    default_zone: str = ""
    """The zone of the hosts that no aggregate gives one, if that is known."""

    @classmethod
    def of(cls, entries: list[Entry], report: Report) -> Self:
        saved = cls()
        for entry in entries:
            with report.at(entry.place) as warn:
                match kind(entry):
                    case "aggregate":
                        saved.aggregates.append(Aggregate.model_validate(entry.data))
                    case "flavor":
                        flavor = Flavor.model_validate(entry.data)
                        saved.flavors |= {flavor.name: flavor, flavor.id: flavor}
                    case "hypervisor":
                        hypervisor = Hypervisor.model_validate(entry.data)
                        # `hypervisor show` adds to `hypervisor list`, in either order.
                        known = saved.hypervisors.get(hypervisor.name, hypervisor)
                        stated = {k: getattr(hypervisor, k) for k in hypervisor.model_fields_set}
                        saved.hypervisors[hypervisor.name] = known.model_copy(update=stated)
                    case "pci_alias":
                        saved.pci_aliases.append(PciAlias.model_validate(entry.data))
                    case "server_group":
                        group = ServerGroup.model_validate(entry.data)
                        saved.server_groups[group.id] = group
                    case "server":
                        server = Server.model_validate(entry.data)
                        saved.servers[server.id] = server
                    case _:
                        warn("is not used: providers are read from Placement itself")
        return saved
