"""Keeps the ledger's hosts and pools as the catalog has them."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from conductor.client import ApiError, Client
from conductor.clouds.openstack import providers
from conductor.clouds.openstack.live.catalog import Catalog
from scheduler_worker.contract import Host, HostStatus
from scheduler_worker.contract.errors import printable

_log = logging.getLogger(__name__)
_OUR_CORDONS = " in Nova"
"""Ends the reason of every cordon that follows Nova. Any other is an operator's, and stays."""


class Hosts:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._sent: dict[str, Host] = {}
        """What is read back has the operator's edits in it, so it cannot tell what has changed."""

    def define(
        self, catalog: Catalog, ledger: Mapping[str, HostStatus], regardless: Collection[str]
    ) -> None:
        for tree in catalog.pools:
            with tolerating(f"pool {tree.name}"):
                self._client.put_pool(providers.pool(tree, _ignore))
        for name in catalog.hosts:
            status = ledger.get(name)
            with tolerating(f"host {name}"):
                host = catalog.definition(name, _ignore)
                if status is None or name in regardless or host != self._sent.get(name):
                    status = self._client.put_host(host)
                    self._sent[name] = host
            if status:
                with tolerating(f"host {name}"):
                    self._cordon(status, catalog.cordon(name))

    def remove(self, name: str) -> None:
        self._sent.pop(name, None)
        with tolerating(f"host {name}"):
            self._client.call("DELETE", "hosts", name)

    def _cordon(self, host: HostStatus, reason: str | None) -> None:
        now = host.cordon_reason
        if now == reason or not (now is None or now.endswith(_OUR_CORDONS)):
            return
        if reason:
            self._client.cordon(host.name, reason)
        else:
            self._client.uncordon(host.name)


def is_away(error: BaseException) -> bool:
    """Whether a failed call says that the conductor cannot be used at all."""
    return isinstance(error, ApiError) and error.status not in (404, 409, 413, 422)


@contextmanager
def tolerating(what: str) -> Iterator[None]:
    """One record that cannot be followed must not hold up the others."""
    try:
        yield
    except Exception as error:
        if is_away(error):
            raise
        _warn_once(printable(f"The ledger cannot follow {what} for now: {error!r:.500}"))


@lru_cache(1024)
def _warn_once(message: str) -> None:
    _log.warning(message)


def _ignore(warning: str) -> None:
    """What a translation leaves out, Nova still checks."""
