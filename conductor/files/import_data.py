"""Everything that one `conductor import` brings, whatever format it came in."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from scheduler_worker.contract import Adoption, Host, Policy, Pool, Quota, Rule
from scheduler_worker.contract.fields import Json, Name, Resources, Text
from scheduler_worker.contract.hosts import HostPatch
from scheduler_worker.ledger.maintenance.saved_lines import check_saved_line

Mode = Literal["replace", "merge", "sync"]
"""A record replaces the ledger's or only adds to it; to sync is also to drop what is absent."""


class ImportData(BaseModel):
    model_config = ConfigDict(extra="forbid")

    hosts: list[Host] = Field(default_factory=list)
    pools: list[Pool] = Field(default_factory=list)
    quotas: dict[Name, Quota] = Field(default_factory=dict)
    rules: list[Rule] = Field(default_factory=list)
    policy: Policy | None = None
    instances: list[Adoption] = Field(default_factory=list)
    """Running VMs, each with its `instance_id`."""
    ended: dict[Name, Name] = Field(default_factory=dict)
    """VMs that are on no host any more, each with the source that says so."""
    cordons: dict[Name, Text] = Field(default_factory=dict)
    """Hosts that are out of service, with the reason."""
    overrides: dict[Name, HostPatch] = Field(default_factory=dict)
    """What an operator had set on hosts. Only a host that is new takes them."""
    host_usage: dict[Name, Resources] = Field(default_factory=dict)
    """All that the source says is in use on a host. What no VM explains stays charged."""
    pool_usage: dict[Name, Resources] = Field(default_factory=dict)
    """The same for a pool."""
    saved: list[Annotated[Json, AfterValidator(check_saved_line)]] = Field(default_factory=list)
    """The lines of an export that have a `saved` field: allocations, requests and history."""
