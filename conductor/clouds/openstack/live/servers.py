"""Brings the ledger's record of one server into line with Nova and Placement.

Nothing is locked, and any number of processes may do this at once. A conclusion is drawn only if
the ledger's record and Nova's were the same before and after Placement was read, and a record
with an operation under way is left alone. Writes name the claim that was read, so a late one fails.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from conductor.client import ApiError, Client
from conductor.clouds.openstack.live.catalog import Catalog, Site
from conductor.clouds.openstack.live.cloud import Cloud, Server
from conductor.clouds.openstack.live.migrating import Migrator
from conductor.clouds.openstack.live.specs import is_our_label
from conductor.clouds.openstack.placement import Allocation
from scheduler_worker.contract import Adoption, Instance, Spec
from scheduler_worker.contract.hardware import AssignedNode, HeldNode, check_held
from scheduler_worker.contract.instances import Destination

OUR_CLAIMS = "nova-"
"""Starts the ID of each request that the adapter makes for Nova."""

_UNKNOWN_TO_NOVA = ("keep", "priority", "preemptible")
"""What an operator has set on a record outlives its replacement."""
_log = logging.getLogger(__name__)


class Settled(NamedTuple):
    consumers: set[str]
    """Those whose allocations were read."""
    leftovers: list[tuple[str, Site]]
    """What they hold beyond the server's record, by consumer."""
    at_rest: bool


class Servers:
    def __init__(self, client: Client, cloud: Cloud, migrator: Migrator | None = None) -> None:
        self._client, self._cloud, self._migrator = client, cloud, migrator

    def settle(self, uuid: str, catalog: Catalog) -> Settled | None:
        """None if the server changed meanwhile."""
        record, server = self._record(uuid), self._cloud.server(uuid)
        own, source = self._holdings(uuid, server, catalog)
        if (server, record) != (self._cloud.server(uuid), self._record(uuid)):
            return None

        if server and server.busy:
            site = _on(server.node, [*source, *own])
            rescheduled = record and server.state == "building" and record.host != server.node
            if site and (record is None or rescheduled):
                record = self._rest(uuid, record, site, catalog)
        elif server and (site := _on(server.node, own)):
            if not (record and self._move_goes_on(record, server, site, catalog)):
                record = self._rest(uuid, record, site, catalog, _on_nodes(server, site, catalog))
        elif record:
            self._client.release(uuid, record.claim)
            _log.info("Released %s, which Nova no longer has on a host", uuid)
            record = None

        migration = server.migration if server else None
        held = [(uuid, each) for each in own] + [(migration or "", each) for each in source]
        for end in (record.moving_to, record) if record else ():
            if end and (found := next((each for each in held if each[1].host == end.host), None)):
                held.remove(found)
        at_rest = not (server and server.busy) and (record is None or record.state == "active")
        if at_rest and self._migrator:
            self._migrator.forget(uuid)
        return Settled({uuid, migration or uuid}, held, at_rest)

    def claim_of_move(self, uuid: str, host: str, resources: Mapping[str, float]) -> str | None:
        """The claim, if someone else has claimed this very move, as a drain does."""
        record = self._record(uuid)
        if record and (target := record.moving_to) and not _is_ours(record):
            return record.claim if (target.host, target.resources) == (host, resources) else None
        return None

    def put_at_rest(self, uuid: str, size: Mapping[str, float], catalog: Catalog) -> Instance:
        """For a server that Nova is about to move. `size` is for one that has no allocation."""
        record, server = self._record(uuid), self._cloud.server(uuid)
        if server is None or server.node is None:
            raise LookupError(f"Server {uuid} is on no host")
        own, source = self._holdings(uuid, server, catalog)
        site = _on(server.node, [*source, *own]) or Site(server.node, size, {})
        return self._rest(uuid, record, site, catalog)

    def _move_goes_on(self, record: Instance, server: Server, site: Site, catalog: Catalog) -> bool:
        """Whether the ledger's move still stands, though Nova is doing nothing to the server."""
        if record.moving_to is None:
            return False
        migrator = None if _is_ours(record) else self._migrator
        if server.state == "resized" and _is_at(record.moving_to, site):
            if migrator:
                migrator.confirm(record.instance_id)
            return True
        if _is_ours(record) or not _is_at(record, site):
            return False
        nodes = catalog.nodes
        return migrator is None or migrator.start(
            record, server, nodes[site.host], nodes[record.moving_to.host]
        )

    def _rest(
        self,
        uuid: str,
        record: Instance | None,
        site: Site,
        catalog: Catalog,
        numa: Sequence[HeldNode] | None = None,
    ) -> Instance:
        """Make the ledger say that the server runs at this site, and is going nowhere.

        `numa`, once it is known, is where nova-compute has put it, whichever nodes we claimed.
        """
        client, spec = self._client, self._cloud.describe(uuid, catalog.zone_names)
        if record and record.moving_to:
            end = client.confirm if _is_at(record.moving_to, site) else client.abort
            record = end(uuid, str(record.claim))
        if record and _is_at(record, site) and (numa is None or _lie(numa) == _lie(record.numa)):
            if record.state == "held":
                record = client.confirm(uuid, str(record.claim))
            return self._refresh(record, spec)
        theirs = {k: v for k, v in record.labels.items() if not is_our_label(k)} if record else {}
        hardware = {
            "numa": numa or [],
            "hardware": {"numa": spec.numa} if numa or spec.numa else None,
        }
        edits = {name: getattr(record, name) for name in _UNKNOWN_TO_NOVA if record}
        vm = Adoption.model_validate(
            spec.to_json() | site._asdict() | hardware | edits | {"labels": theirs | spec.labels}
        )
        if record:
            client.release(uuid, record.claim)
        _log.info("Adopting %s on %s", uuid, site.host)
        return client.adopt(uuid, vm)

    def _refresh(self, record: Instance, spec: Spec) -> Instance:
        """Follow a rebuild, new metadata or a deleted group. An operator's own labels stay."""
        wanted = spec.to_json()
        patch = {
            field: wanted.get(field, [])
            for field in ("constraints", "preferences", "groups")
            if wanted.get(field, []) != getattr(record, field)
        }
        ours = {name: value for name, value in record.labels.items() if is_our_label(name)}
        if ours != spec.labels:
            patch["labels"] = dict.fromkeys(ours) | spec.labels
        return self._client.edit_instance(record.instance_id, patch) if patch else record

    def _record(self, uuid: str) -> Instance | None:
        try:
            return self._client.instance(uuid)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def _holdings(
        self, uuid: str, server: Server | None, catalog: Catalog
    ) -> tuple[list[Site], list[Site]]:
        """The server's own, and its migration's."""

        def sites(consumer: str) -> list[Site]:
            found = self._cloud.placement(f"/allocations/{quote(consumer)}")["allocations"]
            allocations = {key: Allocation.model_validate(each) for key, each in found.items()}
            return catalog.sites(allocations, server.node if server else None)

        return sites(uuid), sites(server.migration) if server and server.migration else []


def _on(host: str | None, sites: list[Site]) -> Site | None:
    return next((site for site in sites if site.host == host), None)


def _is_at(end: Destination, site: Site) -> bool:
    return (end.host, end.resources, end.pools) == site


def _on_nodes(server: Server, site: Site, catalog: Catalog) -> Sequence[HeldNode] | None:
    """None if Nova's records disagree with one another, so that no adoption could say it."""
    known = {(n.id, size) for n in catalog.numa(site.host) for size in (None, *n.pages)}
    try:
        check_held(server.numa, [], site.resources)
    except ValueError:
        return None
    return server.numa if known.issuperset((n.node, n.page_kb) for n in server.numa) else None


def _lie(nodes: Sequence[HeldNode] | Sequence[AssignedNode]) -> dict[int, object]:
    return {each.node: (each.resources, each.page_kb) for each in nodes}


def _is_ours(record: Instance) -> bool:
    return str(record.claim).startswith(OUR_CLAIMS)
