"""The import that is being put together from several files."""

from typing import Any, TypeVar

from pydantic import TypeAdapter

from conductor.files.import_data import ImportData
from scheduler_worker.contract import Adoption, Host, Policy, Pool, Quota, Rule
from scheduler_worker.contract.fields import Json, Name
from scheduler_worker.contract.hosts import Cordon

R = TypeVar("R", Host, Pool, Adoption)
_NAME: TypeAdapter[str] = TypeAdapter(Name)


class Fleet:
    """Takes an exact repeat once, and refuses two different records under one name."""

    def __init__(self, *, partial: bool = False) -> None:
        self.data = ImportData()
        self.partial = partial
        """Whether a host may lack an inventory, because it is only to be added to."""
        self.source: str | None = None
        """The system whose records are being added."""
        self._seen: dict[tuple[str, str], tuple[str, Any]] = {}

    def add_host(
        self,
        place: str,
        host: Host,
        *,
        source_id: str | None = None,
        cordon: str | None = None,
        usage: Json | None = None,
    ) -> None:
        host = self._sourced(host)
        if source_id:
            host = host.model_copy(update={"source_id": _NAME.validate_python(source_id)})
        if self._is_new(place, "host", host.name, (host, cordon, usage)):
            self.data.hosts.append(host)
            if cordon is not None:
                self.data.cordons[host.name] = Cordon(reason=cordon).reason
            if usage is not None:
                self.data.host_usage |= ImportData(host_usage={host.name: usage}).host_usage

    def add_pool(self, place: str, pool: Pool, *, usage: Json | None = None) -> None:
        if self._is_new(place, "pool", pool.name, (pool, usage)):
            self.data.pools.append(self._sourced(pool))
            if usage is not None:
                self.data.pool_usage |= ImportData(pool_usage={pool.name: usage}).pool_usage

    def add_quota(self, place: str, project: str, quota: Quota) -> None:
        if self._is_new(place, "quota", project, quota):
            self.data.quotas[project] = quota

    def add_rule(self, place: str, rule: Rule) -> None:
        if rule.name is None:
            raise ValueError("name: is required")
        if self._is_new(place, "rule", rule.name, rule.canonical()):
            self.data.rules.append(rule)

    def set_policy(self, place: str, policy: Policy) -> None:
        if self._is_new(place, "the", "policy", policy):
            self.data.policy = policy

    def add_instance(self, place: str, instance: Adoption) -> None:
        if instance.instance_id is None:
            raise ValueError("instance_id: is required")
        if self._is_new(place, "instance", instance.instance_id, instance):
            self.data.instances.append(self._sourced(instance))

    def add_ended(self, instance_id: str) -> None:
        """A VM that the source still lists, on no host."""
        self.data.ended |= ImportData(ended={instance_id: self.source}).ended

    def _sourced(self, record: R) -> R:
        return record.model_copy(update={"source": self.source}) if self.source else record

    def _is_new(self, place: str, kind: str, name: str, content: Any) -> bool:
        if first := self._seen.get((kind, name)):
            if first[1] != content:
                raise ValueError(f"{kind} {name} is defined differently at {first[0]}")
            return False
        self._seen[kind, name] = place, content
        return True
