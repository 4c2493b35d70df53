"""One `select_destinations`: its translation, Nova's checks of our choice, and the answer."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import nova.conf
from nova import context as nova_context
from nova import exception, objects
from nova.compute import utils as compute_utils
from nova.scheduler import request_filter, utils

from conductor.clouds.openstack.live.choosing import Ask, RefusedError, Vetter
from conductor.clouds.openstack.live.following import Follower
from conductor.clouds.openstack.live.inside import describing
from conductor.clouds.openstack.live.inside.databases import Databases

CONF = nova.conf.CONF

_BY_PLACEMENT = "vetoed by Placement"
_UNKNOWN = "unknown to Nova"


class Call:
    def __init__(
        self,
        manager: Any,
        cloud: Databases,
        follower: Follower,
        context: Any,
        arguments: dict[str, Any],
    ) -> None:
        self._manager, self._cloud, self._follower = manager, cloud, follower
        self._context, self._admin, self._arguments = context, context.elevated(), arguments
        self._states: dict[str, Any] = {}
        """Nova's view of each host that has been looked at, less what this call took from it."""
        self._claimed: dict[str, tuple[Any, Any]] = {}
        """The host's state and the allocation, by server."""
        self._version: str | None = None

    def translate(self) -> tuple[Ask, Vetter]:
        # A copy, because Nova's filters change it, and Nova may yet have to choose.
        spec = self._spec = self._arguments["spec_obj"].obj_clone()
        uuids, hosts = self._arguments["instance_uuids"], self._manager.host_manager
        try:
            instance = self._cloud.instance(uuids[0])
            description = describing.description(spec, instance.metadata)
            request_filter.process_reqspec(self._context, spec)
            self._query = utils.resources_from_request_spec(self._context, spec, hosts)
        except exception.NotFound:
            if self._cloud.server(uuids[0]):
                raise
            raise RefusedError("The server was deleted") from None
        except (exception.RequestFilterFailed, exception.NoValidHost) as error:
            raise RefusedError(error.kwargs["reason"]) from None
        self._ask = Ask(
            request_id=self._context.request_id,
            uuids=uuids,
            description=description,
            narrowing=describing.narrowing(spec, {cell.uuid for cell in hosts.enabled_cells}),
            is_move=bool("node" in instance and instance.node),
            wants_alternates=bool(self._arguments.get("return_alternates")),
        )
        return self._ask, self

    def check(self, host: str) -> str | None:
        catalog = self._follower.catalog
        if host not in catalog.nodes:
            return _UNKNOWN
        if reason := self._ask.narrowing.objection(host, catalog):
            return reason
        uuid = catalog.hosts[host].uuid
        # Asked about one tree, Placement leaves out the pools that serve it.
        has_pools = any(pool.serves(catalog.hosts[host]) for pool in catalog.pools)
        candidates = self._candidates(None if has_pools else uuid)
        if uuid not in candidates:
            return _BY_PLACEMENT
        if host not in self._states:
            self._load(host, uuid, catalog.nodes[host].cell)
        return self._filter([host], candidates).get(host)

    def survey(self) -> dict[str, str]:
        catalog, candidates = self._follower.catalog, self._candidates(None)
        hosts = self._manager.host_manager
        for state in hosts.get_host_states_by_uuids(self._admin, list(candidates), self._spec):
            self._states.setdefault(state.nodename, state)
        offered = [name for name in catalog.nodes if catalog.hosts[name].uuid in candidates]
        others = dict.fromkeys(sorted(catalog.nodes.keys() - offered), _BY_PLACEMENT)
        return others | self._filter(offered, candidates)

    def claim(self, uuid: str, host: str) -> str | None:
        spec, manager = self._spec, self._manager
        spec.instance_uuid = uuid
        if reason := self.check(host):
            return reason
        state = self._states[host]
        allocation = state.allocation_candidates[0]
        client = manager.placement_client
        if not utils.claim_resources(self._admin, client, spec, uuid, allocation, self._version):
            return _BY_PLACEMENT
        self._claimed[uuid] = state, allocation
        if len(self._ask.uuids) > 1:
            for group in spec.requested_resources or ():
                group.provider_uuids = allocation["mappings"][group.requester_id]
            manager._consume_selected_host(state, spec, instance_uuid=uuid)
        return None

    def undo(self) -> None:
        self._manager._cleanup_allocations(self._context, list(self._claimed))

    def answer(self, runners_up: list[str]) -> list[list[Any]]:
        """For each server its claimed host, and then alternates in the same Nova cell."""
        self._notify("start")
        chosen = {state.nodename for state, _ in self._claimed.values()}
        others = [host for host in runners_up if host not in chosen]
        passing = [
            host for host in others[: CONF.scheduler.max_attempts - 1] if not self.check(host)
        ]
        alternates = [self._states[host] for host in passing]
        found = []
        for uuid in self._ask.uuids:
            state, allocation = self._claimed[uuid]
            offers = [(state, allocation)] + [
                (other, other.allocation_candidates[0])
                for other in alternates
                if other.cell_uuid == state.cell_uuid
            ]
            found.append(
                [objects.Selection.from_host_state(*each, self._version) for each in offers]
            )
        self._notify("end")
        return found

    def _candidates(self, tree: str | None) -> dict[str, list[Any]]:
        """The allocations that Placement offers, by provider: in one tree, or in all."""
        self._query.get_request_group(None).in_tree, self._query._limit = tree, None
        client = self._manager.placement_client
        offers, _, version = client.get_allocation_candidates(self._context, self._query)
        if offers is None:
            raise ConnectionError("Placement did not answer with candidates")
        self._version, found = version, defaultdict(list)
        for offer in offers:
            for provider in offer["allocations"]:
                found[provider].append(offer)
        return found

    def _load(self, host: str, uuid: str, cell_uuid: str) -> None:
        """Nova's own loader reads every service of every cell, however few hosts it is after."""
        hosts = self._manager.host_manager
        with nova_context.target_cell(self._admin, hosts.cells[cell_uuid]) as cell:
            try:
                node = objects.ComputeNode.get_by_uuid(cell, uuid)
                service = objects.Service.get_by_compute_host(cell, node.host)
            except exception.NotFound:
                return
        states = hosts._get_host_states(self._admin, {cell_uuid: [node]}, {node.host: service})
        [self._states[host]] = states

    def _filter(self, names: Collection[str], candidates: dict[str, list[Any]]) -> dict[str, str]:
        """The hosts that the site's filters turn down, each with the first that does."""
        vetoes = {name: _UNKNOWN for name in names if name not in self._states}
        left = [self._states[name] for name in names if name not in vetoes]
        for state in left:
            state.allocation_candidates = list(candidates.get(state.uuid, ()))
        for each in self._manager.host_manager.enabled_filters:
            passed = [s for s in each.filter_all(left, self._spec) or () if s.allocation_candidates]
            for state in set(left).difference(passed):
                vetoes[state.nodename] = f"vetoed by Nova's {type(each).__name__}"
            left = passed
        return vetoes

    def _notify(self, phase: str) -> None:
        """As Nova's scheduler does, for whoever listens."""
        event, spec = f"scheduler.select_destinations.{phase}", self._spec
        payload = {"request_spec": spec.to_legacy_request_spec_dict()}
        self._manager.notifier.info(self._context, event, payload)
        compute_utils.notify_about_scheduler_action(
            context=self._context, request_spec=spec, action="select_destinations", phase=phase
        )
