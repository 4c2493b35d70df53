"""Nova's scheduler service, with our choice in place of its own."""

import sys
from functools import partial
from typing import Any

import nova.conf
import oslo_messaging
from nova import config, exception, objects, service
from nova.scheduler import manager, rpcapi, utils
from oslo_config import cfg
from oslo_log import log

from conductor.clouds.openstack.live.adapter import Adapter
from conductor.clouds.openstack.live.choosing import RefusedError
from conductor.clouds.openstack.live.inside.call import Call
from conductor.clouds.openstack.live.inside.databases import Databases

CONF = nova.conf.CONF


class Manager(manager.SchedulerManager):  # type: ignore[misc]
    adapter: Adapter
    cloud: Databases

    def post_start_hook(self) -> None:
        self.adapter.start()

    def graceful_shutdown(self, timeout: float) -> None:
        self.adapter.follower.is_stopping = True
        super().graceful_shutdown(timeout)

    @oslo_messaging.expected_exceptions(exception.NoValidHost)  # type: ignore[untyped-decorator]
    def select_destinations(self, context: Any, **arguments: Any) -> Any:
        adapter = self.adapter
        by_nova = partial(self._by_nova, context, arguments)
        with adapter.metrics.seconds.time():
            if not _is_a_choice(arguments):
                return by_nova()
            call = Call(self, self.cloud, adapter.follower, context, arguments)
            if adapter.shadow:
                return self._watch(call, by_nova)
            try:
                alternates = adapter.choose(call)
            except RefusedError as error:
                raise exception.NoValidHost(reason=f"{error}.") from None
            return by_nova() if alternates is None else call.answer(alternates)

    def _by_nova(self, context: Any, arguments: dict[str, Any]) -> Any:
        self.adapter.metrics.requests["by_nova"].inc()
        return super().select_destinations(context, **arguments)

    def _watch(self, call: Call, by_nova: partial[Any]) -> Any:
        ours, hosts = self.adapter.foresee(call), None
        try:
            selections = by_nova()
            hosts = [each[0].nodename for each in selections]
            return selections
        finally:
            if ours:
                self.adapter.compare(ours, hosts)


def _is_a_choice(arguments: dict[str, Any]) -> bool:
    """A rebuild stays where it is, and an administrator who forces a host overrides all rules."""
    spec = arguments.get("spec_obj")
    if not (spec and arguments.get("instance_uuids") and arguments.get("return_objects")):
        return False
    return not (utils.request_is_rebuild(spec) or spec.force_hosts or spec.force_nodes)


def configure() -> Databases:
    """Read Nova's command line and settings. Raises ValueError for bad ones."""
    try:
        config.parse_args(sys.argv)
    except cfg.Error as error:
        raise ValueError(str(error)) from None
    log.setup(CONF, "nova")
    objects.register_all()
    objects.Service.enable_min_version_cache()
    return Databases()


def serve(adapter: Adapter, cloud: Databases) -> None:
    """In this one process, so that its metrics are whole. For more throughput, run several."""
    Manager.adapter, Manager.cloud = adapter, cloud
    server = service.Service.create(
        binary="nova-scheduler", topic=rpcapi.RPC_TOPIC, manager=f"{__name__}.Manager"
    )
    service.serve(server, workers=1, no_fork=True)
