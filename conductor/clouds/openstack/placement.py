"""Reads a live Placement service. The only importer that uses the network."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pydantic import Field

from conductor.clouds.foreign import Foreign
from conductor.clouds.openstack import compute_api
from conductor.files.report import BadInput, Entry, explain
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.fields import Json

PARALLEL_CALLS = 8

_MICROVERSION = (1, 39)
_PARTS = ("inventories", "traits", "aggregates", "allocations")
_TIMEOUT_S = 30


class Stock(Foreign):
    total: int
    reserved: int = 0
    allocation_ratio: float = 1
    min_unit: int = 1
    max_unit: int
    step_size: int = 1


class Allocation(Foreign):
    resources: dict[str, int]


class Provider(Foreign):
    uuid: str
    name: str
    generation: int = 0
    root_provider_uuid: str | None = None
    inventories: dict[str, Stock] = Field(default_factory=dict)
    traits: list[str] = Field(default_factory=list)
    aggregates: list[str] = Field(default_factory=list)
    allocations: dict[str, Allocation] = Field(default_factory=dict)
    """By consumer."""


class Consumer(Foreign):
    project_id: str = "default"
    consumer_type: str = "unknown"


class _Listing(Foreign):
    resource_providers: list[Provider]


class Snapshot(NamedTuple):
    providers: list[Provider]
    consumers: dict[str, Consumer]
    from_nova: Sequence[Entry] = ()
    nova_fault: str = ""
    """Why Nova's own API could not be read."""


def fetch(url: str | None, cloud: str | None) -> Snapshot:
    """From the service at `url`, or from that of an entry in clouds.yaml."""
    if url and cloud:
        raise BadInput("give either --placement-url or --cloud, not both")
    try:
        import openstack
        from keystoneauth1.exceptions import ClientException
    except ImportError:
        raise BadInput(
            "reading Placement needs openstacksdk: install the extra, vm-scheduler[openstack]"
        ) from None
    faults = (ClientException, openstack.exceptions.SDKException)
    try:
        options = _token_options(url) if url else {"cloud": cloud}
        with openstack.connect(api_timeout=_TIMEOUT_S, **options) as connection:
            snapshot = _snapshot(_getter(connection.placement, _MICROVERSION))
            if url:
                return snapshot
            try:
                get = _getter(connection.compute, compute_api.MICROVERSION)
                return snapshot._replace(from_nova=compute_api.entries(get))
            except (*faults, ValueError, LookupError, TypeError) as error:
                return snapshot._replace(nova_fault=" ".join(str(error).split())[:300])
    except faults as error:
        cause = " ".join(str(error).split())
    except ValueError as error:
        cause = f"did not answer as Placement does: {explain(error)}"
    raise BadInput(printable(f"Placement at {url or cloud}: {cause[:500]}"))


def _token_options(url: str) -> Json:
    token = os.environ.get("OS_TOKEN") or os.environ.get("OS_AUTH_TOKEN")
    if not token:
        raise BadInput("--placement-url needs a token in OS_TOKEN; see `openstack token issue`")
    return {
        "auth_type": "admin_token",
        "auth": {"endpoint": url, "token": token},
        "cacert": os.environ.get("OS_CACERT"),
        "load_yaml_config": False,
        "load_envvars": False,
    }


def _getter(service: Any, newest: tuple[int, int]) -> Callable[[str], Any]:
    version = min(service.get_endpoint_data().max_microversion or newest, newest)
    return lambda path: service.get(path, microversion=version, raise_exc=True).json()


def listing(get: Callable[[str], Any]) -> list[Provider]:
    """Every provider, in name order, with none of its parts."""
    found = _Listing.model_validate(get("/resource_providers")).resource_providers
    return sorted(found, key=lambda each: each.name)


def describe(get: Callable[[str], Any], known: Provider, parts: Iterable[str] = _PARTS) -> Provider:
    record = known.model_dump()
    for part in parts:
        record |= get(f"/resource_providers/{known.uuid}/{part}")
    return Provider.model_validate(record)


def _snapshot(get: Callable[[str], Any]) -> Snapshot:
    # Placement has no bulk read: each provider takes four calls, and each consumer one.
    with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
        providers = list(threads.map(partial(describe, get), listing(get)))
        uuids = sorted({uuid for provider in providers for uuid in provider.allocations})
        consumers = map(
            Consumer.model_validate, threads.map(get, map("/allocations/{}".format, uuids))
        )
        return Snapshot(providers, dict(zip(uuids, consumers, strict=True)))
