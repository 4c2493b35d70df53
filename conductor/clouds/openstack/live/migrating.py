"""Asks Nova's API for the moves that the ledger has claimed, such as a drain's."""

import logging
from collections.abc import Callable

from conductor.clouds.openstack.live.cloud import Node, Server
from scheduler_worker.contract import Instance
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.fields import Json

_log = logging.getLogger(__name__)
_MICROVERSION = "2.94"  # from 2.95, an evacuated server is left stopped
_TIMEOUT_S = 120

Act = Callable[[str, Json], None]
"""Starts an action on a server. It raises only if Nova did not answer."""


class Migrator:
    def __init__(self, act: Act) -> None:
        self._act = act
        self._asked: dict[str, str | None] = {}
        """The claim that was last asked for, by server."""

    def start(self, record: Instance, server: Server, source: Node, target: Node) -> bool:
        """For a server that is idle on its source. False if the move has failed, or cannot be made.

        Of several processes that ask, Nova hears the first, and the others find the server busy.
        """
        uuid, host = record.instance_id, {"host": target.service_host}
        is_move = record.moving_to and record.moving_to.resources == record.resources
        if self._asked.pop(uuid, None) == record.claim or not is_move or source == target:
            _log.warning("Nova did not move %s to %s", uuid, target.service_host)
            return False
        if source.fenced:
            action: Json = {"evacuate": host}
        elif server.state == "stopped":
            action = {"migrate": host}
        else:
            action = {"os-migrateLive": host | {"block_migration": "auto"}}
        _log.info("Asking Nova to move %s to %s", uuid, target.service_host)
        self._act(uuid, action)
        self._asked[uuid] = record.claim
        return True

    def confirm(self, uuid: str) -> None:
        self._act(uuid, {"confirmResize": None})

    def forget(self, uuid: str) -> None:
        self._asked.pop(uuid, None)


def signed_in(cloud: str) -> Act:
    """As an entry of clouds.yaml. Raises ValueError if there is no such entry."""
    import openstack

    try:
        connection = openstack.connect(cloud=cloud, api_timeout=_TIMEOUT_S)
    except openstack.exceptions.SDKException as error:
        raise ValueError(str(error)) from None

    def act(uuid: str, action: Json) -> None:
        path = f"/servers/{uuid}/action"
        answer = connection.compute.post(path, json=action, microversion=_MICROVERSION)
        if not answer.ok:
            _log.warning("Nova refused to %s %s: %s", *action, uuid, printable(answer.text[:500]))

    return act
