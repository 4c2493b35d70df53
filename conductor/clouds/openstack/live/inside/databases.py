"""The `Cloud` that a scheduler's own settings reach: Nova's databases, and Placement. Read only."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

import nova.conf
from nova import context, exception, objects, servicegroup
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as db
from nova.db.main import models
from nova.scheduler.client import report
from oslo_utils import timeutils
from sqlalchemy import or_, select

from conductor.clouds.openstack import topology
from conductor.clouds.openstack.live.cloud import Node, Server
from conductor.clouds.openstack.live.inside import describing
from conductor.clouds.openstack.records import Aggregate, Hypervisor
from scheduler_worker.contract import Spec

_MICROVERSION = "1.39"
_OF_HYPERVISOR = (
    "hypervisor_hostname",
    "hypervisor_type",
    "hypervisor_version",
    "cpu_info",
    "numa_topology",
)
_AT_REST = {
    "finished",
    "confirmed",
    "reverted",
    "completed",
    "done",
    "error",
    "failed",
    "cancelled",
}
_ABANDONED = timedelta(minutes=10)
"""After this, a migration that never ended no longer counts, if its server has no task."""


class Databases:
    def __init__(self) -> None:
        self.default_zone: str = nova.conf.CONF.default_availability_zone
        self._services = servicegroup.API()
        self._silent: set[str] = set()
        """The cells that did not answer when last asked."""

    def placement(self, path: str) -> Any:
        answer = report.report_client_singleton().get(path, version=_MICROVERSION)
        if answer.status_code == 404:
            raise LookupError(path)
        answer.raise_for_status()
        return answer.json()

    def nodes(self) -> dict[str, Node]:
        def read(cell: Any) -> dict[str, Node]:
            listed = db.service_get_all_by_binary(cell, "nova-compute", include_disabled=True)
            services = {service.host: service for service in listed}
            return {
                row["uuid"]: self._node(row, services[row["host"]], cell.cell_uuid)
                for row in db.compute_node_get_all(cell)
                if row["host"] in services
            }

        return self._gather(read)

    def aggregates(self) -> list[Aggregate]:
        return [
            Aggregate.model_validate(
                {
                    "name": each.name,
                    "uuid": each.uuid,
                    "hosts": each.hosts,
                    "metadata": each.metadata,
                }
                | {"availability_zone": each.availability_zone}
            )
            for each in objects.AggregateList.get_all(context.get_admin_context())
        ]

    def groups(self) -> Collection[str]:
        admin = context.get_admin_context()
        with api_db.context_manager.reader.using(admin) as session:
            return set(session.scalars(select(api_models.InstanceGroup.uuid)))

    def changed(self, since: datetime) -> Mapping[str, object]:
        since, vm, move = timeutils.normalize_time(since), models.Instance, models.Migration
        servers = select(vm.uuid, vm.updated_at, vm.task_state).where(
            or_(vm.updated_at >= since, vm.deleted_at >= since)
        )
        moves = select(move.uuid, move.instance_uuid, move.status).where(move.updated_at >= since)

        def read(cell: Any) -> dict[str, object]:
            found: dict[str, object] = {}
            for uuid, server, status in _rows(cell, moves):
                found |= {uuid: status, server: status}
            return found | {uuid: mark for uuid, *mark in _rows(cell, servers)}

        return self._gather(read)

    def owner(self, consumer: str) -> str:
        if self._mapping(consumer):
            return consumer
        query = select(models.Migration.instance_uuid).where(models.Migration.uuid == consumer)
        for uuid in self._gather(lambda cell: {row[0]: None for row in _rows(cell, query)}):
            if (server := self.server(uuid)) and server.migration == consumer:
                return uuid
        return consumer

    def server(self, uuid: str) -> Server | None:
        mapping = self._mapping(uuid)
        if mapping is None:
            return None
        if mapping.cell_mapping is None:
            return Server(None, "building", busy=True) if _build_request(uuid) else None
        vm, extra, move = models.Instance, models.InstanceExtra, models.Migration
        with self._in_cell(mapping) as cell:
            columns = select(
                vm.node, vm.vm_state, vm.task_state, vm.updated_at, extra.numa_topology
            )
            columns = columns.outerjoin(extra, extra.instance_uuid == vm.uuid)
            found = _rows(cell, columns.where(vm.uuid == uuid, vm.deleted == 0))
            columns = select(move.uuid, move.status, move.created_at, move.updated_at)
            latest = columns.where(move.instance_uuid == uuid).order_by(move.id.desc()).limit(1)
            moves = _rows(cell, latest)
        if not found:
            return None
        [(node, state, task, updated, numa)] = found
        # Nova ends a server's task a moment before it has recorded where the server went.
        ending = any(
            each.status not in _AT_REST
            and timeutils.utcnow() - (each.updated_at or each.created_at) < _ABANDONED
            for each in moves
        )
        busy = task is not None or state == "building" or ending
        migration = moves[0].uuid if moves else None
        return Server(node, state, busy, migration, updated, () if busy else topology.held(numa))

    def describe(self, uuid: str, zones: Collection[str]) -> Spec:
        instance = self.instance(uuid)
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(context.get_admin_context(), uuid)
        except exception.RequestSpecNotFound:
            return Spec(project=instance.project_id)
        spec.flavor, spec.project_id = instance.flavor, instance.project_id
        return describing.description(spec, instance.metadata).spec(zones)

    def instance(self, uuid: str) -> Any:
        """Nova's own record, from its cell or from the request that is still building it."""
        if request := _build_request(uuid):
            return request.instance
        mapping = objects.InstanceMapping.get_by_instance_uuid(context.get_admin_context(), uuid)
        with self._in_cell(mapping) as cell:
            return objects.Instance.get_by_uuid(cell, uuid, expected_attrs=["metadata", "flavor"])

    def _node(self, row: Mapping[str, Any], service: Any, cell: str) -> Node:
        hypervisor = {name: row[name] for name in _OF_HYPERVISOR} | {
            "state": "up" if self._services.service_is_up(service) else "down",
            "status": "disabled" if service.disabled else "enabled",
        }
        failures = int(json.loads(row["stats"] or "{}").get("failed_builds", 0))
        return Node(
            Hypervisor.model_validate(hypervisor),
            row["host"],
            cell,
            failures > 0,
            service.forced_down,
        )

    def _gather(self, read: Callable[[Any], Mapping[str, Any]]) -> dict[str, Any]:
        admin = context.get_admin_context()
        cells = objects.CellMappingList.get_all(admin)
        answers = context.scatter_gather_cells(admin, cells, context.CELL_TIMEOUT, read)
        self._silent = {k for k, v in answers.items() if context.is_cell_failure_sentinel(v)}
        return {k: v for cell in answers.keys() - self._silent for k, v in answers[cell].items()}

    def _mapping(self, uuid: str) -> Any:
        with suppress(exception.InstanceMappingNotFound):
            return objects.InstanceMapping.get_by_instance_uuid(context.get_admin_context(), uuid)
        return None

    @contextmanager
    def _in_cell(self, mapping: Any) -> Iterator[Any]:
        if mapping.cell_mapping.uuid in self._silent:
            raise ConnectionError(f"Nova's cell {mapping.cell_mapping.uuid} does not answer")
        with context.target_cell(context.get_admin_context(), mapping.cell_mapping) as cell:
            yield cell


def _rows(cell: Any, query: Any) -> list[Any]:
    """Columns alone: Nova's objects cost many times more to build."""
    with db.get_context_manager(cell).reader.using(cell) as session:
        return list(session.execute(query))


def _build_request(uuid: str) -> Any:
    with suppress(exception.BuildRequestNotFound):
        return objects.BuildRequest.get_by_instance_uuid(context.get_admin_context(), uuid)
    return None
