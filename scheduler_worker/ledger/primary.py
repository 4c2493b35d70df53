"""The Redis that has a cell's ledger: a single one, Sentinel's choice, or a cluster's shard."""

from functools import partial
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from scheduler_worker.ledger.cluster import Shard
from scheduler_worker.runtime.addresses import Address
from scheduler_worker.runtime.settings import Settings


class Primary:
    """One server, or whichever Sentinel names to each new connection."""

    def __init__(self, client: redis.Redis) -> None:
        self._client = client

    def client(self) -> redis.Redis:
        return self._client

    def forget(self) -> None:
        self._client.connection_pool.disconnect(inuse_connections=False)

    def close(self) -> None:
        self._client.close()


def primary_at(address: Address, settings: Settings) -> Primary | Shard:
    """It connects when first used."""
    shared: dict[str, Any] = {
        "socket_timeout": settings.timeout_s,
        "socket_connect_timeout": settings.timeout_s,
        # The client's own retries could run a slow script many times over.
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
    }
    if address.tls:
        authority = settings.tls_ca_file and str(settings.tls_ca_file)
        shared |= {"ssl": True, "ssl_ca_certs": authority, "ssl_check_hostname": True}
    data: dict[str, Any] = {**shared, "db": int(address.path)}
    data |= {"username": address.username, "password": address.password}
    if address.kind == "redis":
        return Primary(redis.Redis(*address.servers[0], **data))
    if address.kind == "cluster":
        return Shard(address.servers, settings.cell, partial(redis.Redis, **data))
    password = settings.sentinel_password and settings.sentinel_password.get_secret_value()
    sentinel: Any = redis.Sentinel(
        address.servers, sentinel_kwargs=shared | {"password": password}, **data
    )
    return Primary(sentinel.master_for(settings.sentinel_master))
