"""The parts of Nomad's records that bear on placement, with Nomad's defaults."""

from typing import Any

from pydantic import AliasChoices, ConfigDict, Field

from conductor.clouds.foreign import Foreign


def _go_name(name: str) -> str:
    words = name.split("_")
    return "".join(word.upper() if word in ("id", "mb", "numa") else word.title() for word in words)


class _Record(Foreign):
    model_config = ConfigDict(alias_generator=_go_name)


class Rule(_Record):
    """A constraint or, with its weight, an affinity."""

    l_target: str = ""
    operand: str = "="
    r_target: str = ""
    weight: int = 50


class Spread(_Record):
    attribute: str
    spread_target: list[Any] = Field(default_factory=list)


class DeviceRequest(_Record):
    name: str
    count: int = 1
    constraints: list[Rule] = Field(default_factory=list)
    affinities: list[Any] = Field(default_factory=list)


class TaskResources(_Record):
    cpu: int = Field(0, alias="CPU")
    cores: int = 0
    memory_mb: int = 300
    secrets_mb: int = 0
    devices: list[DeviceRequest] = Field(default_factory=list)
    networks: list[Any] = Field(default_factory=list)
    numa: dict[str, Any] = Field(default_factory=dict)


class Lifecycle(_Record):
    hook: str = ""
    sidecar: bool = False


class Level(_Record):
    """What a job, a group and a task may each declare."""

    constraints: list[Rule] = Field(default_factory=list)
    affinities: list[Rule] = Field(default_factory=list)
    spreads: list[Spread] = Field(default_factory=list)


class SidecarService(_Record):
    proxy: dict[str, Any] = Field(default_factory=dict)


class SidecarTask(_Record):
    driver: str = ""
    resources: TaskResources = TaskResources()


class Connect(_Record):
    sidecar_service: SidecarService | None = None
    sidecar_task: SidecarTask | None = None
    gateway: dict[str, Any] | None = None


class Service(_Record):
    name: str = ""
    provider: str = ""
    cluster: str = ""
    checks: list[Any] = Field(default_factory=list)
    connect: Connect = Connect()


class Template(_Record):
    change_mode: str = ""
    change_signal: str = ""


class Vault(Template):
    cluster: str = ""
    change_signal: str = "SIGHUP"


class Secret(_Record):
    provider: str


class Task(Level):
    driver: str = ""
    kind: str = ""
    resources: TaskResources = TaskResources()
    lifecycle: Lifecycle = Lifecycle()
    services: list[Service] = Field(default_factory=list)
    templates: list[Template] = Field(default_factory=list)
    secrets: list[Secret] = Field(default_factory=list)
    vault: Vault | None = None
    kill_signal: str = ""
    schedule: dict[str, Any] | None = None


class Network(_Record):
    mode: str = ""


class EphemeralDisk(_Record):
    size_mb: int = 300
    sticky: bool = False


class TaskGroup(Level):
    name: str
    count: int = Field(1, ge=0, le=100_000)
    tasks: list[Task] = Field(default_factory=list)
    services: list[Service] = Field(default_factory=list)
    ephemeral_disk: EphemeralDisk = EphemeralDisk()
    networks: list[Network] = Field(default_factory=list)
    volumes: dict[str, Any] = Field(default_factory=dict)


class Job(Level):
    id: str
    namespace: str = ""
    type: str = "service"
    priority: int = 50
    datacenters: list[str] = Field(default_factory=list)
    node_pool: str = ""
    task_groups: list[TaskGroup] = Field(min_length=1)


class Cpu(_Record):
    cpu_shares: int = 0
    total_cpu_cores: int = 0
    reserved_cores: list[int] = Field(default_factory=list)
    """Those that a task was given."""
    reserved_cpu_cores: list[int] = Field(default_factory=list)
    """Those that a node keeps for itself."""


class Memory(_Record):
    memory_mb: int = 0


class Disk(_Record):
    disk_mb: int = 0


class Quantity(_Record):
    """A device's attribute."""

    number: int | float | None = Field(None, validation_alias=AliasChoices("Int", "Float"))
    unit: str = ""
    string: str = ""
    flag: bool | None = Field(None, alias="Bool")


class DeviceInstance(_Record):
    id: str = ""
    healthy: bool = False


class Device(_Record):
    vendor: str
    type: str
    name: str
    instances: list[DeviceInstance] = Field(default_factory=list)
    attributes: dict[str, Quantity] = Field(default_factory=dict)
    device_ids: list[str] = Field(default_factory=list, alias="DeviceIDs")


class Resources(_Record):
    """What a node has or reserves, or what a task was given."""

    cpu: Cpu = Cpu()
    memory: Memory = Memory()
    disk: Disk = Disk()
    devices: list[Device] = Field(default_factory=list)


class Driver(_Record):
    detected: bool = False
    healthy: bool = False


class Node(_Record):
    id: str
    name: str
    datacenter: str = ""
    node_class: str = ""
    node_pool: str = "default"
    status: str
    scheduling_eligibility: str = "eligible"
    drain: bool = False
    drain_strategy: dict[str, Any] | None = None
    attributes: dict[str, str] = Field(default_factory=dict)
    meta: dict[str, str] | None = None
    drivers: dict[str, Driver] = Field(default_factory=dict)
    node_max_allocs: int = 0
    node_resources: Resources | None = None
    reserved_resources: Resources = Resources()


class AllocatedResources(_Record):
    tasks: dict[str, Resources] = Field(default_factory=dict)
    task_lifecycles: dict[str, Lifecycle | None] = Field(default_factory=dict)
    shared: Disk = Disk()


class Allocation(_Record):
    id: str
    node_id: str
    namespace: str = ""
    client_status: str
    task_group: str = ""
    job: Job | None = None
    allocated_resources: AllocatedResources | None = None
