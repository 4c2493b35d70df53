"""The bundle that is being put together from several files."""

from typing import Any

from conductor.bundle import Bundle
from scheduler_worker.contract import Adoption, Host, Pool, Quota
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hosts import Cordon


class Fleet:
    """Takes an exact repeat once, and refuses two different records under one name."""

    def __init__(self) -> None:
        self.bundle = Bundle()
        self._seen: dict[tuple[str, str], tuple[str, Any]] = {}

    def add_host(
        self, place: str, host: Host, *, cordon: str | None = None, usage: Json | None = None
    ) -> None:
        if self._is_new(place, "host", host.name, (host, cordon, usage)):
            self.bundle.hosts.append(host)
            if cordon is not None:
                self.bundle.cordons[host.name] = Cordon(reason=cordon).reason
            if usage is not None:
                self.bundle.host_usage |= Bundle(host_usage={host.name: usage}).host_usage

    def add_pool(self, place: str, pool: Pool, *, usage: Json | None = None) -> None:
        if self._is_new(place, "pool", pool.name, (pool, usage)):
            self.bundle.pools.append(pool)
            if usage is not None:
                self.bundle.pool_usage |= Bundle(pool_usage={pool.name: usage}).pool_usage

    def add_quota(self, place: str, project: str, quota: Quota) -> None:
        if self._is_new(place, "quota", project, quota):
            self.bundle.quotas[project] = quota

    def add_instance(self, place: str, instance: Adoption) -> None:
        if instance.instance_id is None:
            raise ValueError("instance_id: is required")
        if self._is_new(place, "instance", instance.instance_id, instance):
            self.bundle.instances.append(instance)

    def _is_new(self, place: str, kind: str, name: str, content: Any) -> bool:
        if first := self._seen.get((kind, name)):
            if first[1] != content:
                raise ValueError(f"{kind} {name} is defined differently at {first[0]}")
            return False
        self._seen[kind, name] = place, content
        return True
