"""Who answers a request: we do, unless we only watch or cannot, and then Nova does."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from conductor.client import ApiError, Client
from conductor.clouds.openstack.live.choosing import Ask, Chooser, RefusedError, Vetter
from conductor.clouds.openstack.live.cloud import Cloud
from conductor.clouds.openstack.live.following import Follower
from conductor.clouds.openstack.live.hosts import is_away
from conductor.clouds.openstack.live.metrics import Metrics
from conductor.clouds.openstack.live.migrating import Migrator
from conductor.clouds.openstack.live.servers import Servers
from scheduler_worker.contract import Failed, Selected

_log = logging.getLogger(__name__)

T = TypeVar("T")


class Options(NamedTuple):
    shadow: bool
    interval_s: float
    timeout_s: float
    migrator: Migrator | None = None


class Call(Protocol):
    """One request from Nova, read only once we know that we will need it."""

    def translate(self) -> tuple[Ask, Vetter]: ...


class Adapter:
    def __init__(self, client: Client, cloud: Cloud, options: Options) -> None:
        self.metrics, self.shadow = Metrics(), options.shadow
        servers = Servers(client, cloud, options.migrator)
        self.follower = Follower(client, cloud, servers, self.metrics, options.interval_s)
        self._chooser = Chooser(client, servers, self.follower, self.metrics, options.timeout_s)

    def start(self) -> None:
        threading.Thread(target=self.follower.run, name="follower", daemon=True).start()

    def choose(self, call: Call) -> list[str] | None:
        """The alternates, once every server has its claim; None if Nova must choose after all.

        Raises RefusedError.
        """
        try:
            alternates = self._attempt(lambda: self._chooser.choose(*call.translate()))
        except RefusedError:
            self.metrics.requests["refused"].inc()
            raise
        if alternates is not None:
            self.metrics.requests["selected"].inc()
        return alternates

    def foresee(self, call: Call) -> Selected | Failed | None:
        try:
            return self._attempt(lambda: self._chooser.foresee(*call.translate()))
        except RefusedError:
            return None

    def compare(self, ours: Selected | Failed, novas: list[str] | None) -> None:
        """Report on a request that Nova answered with these hosts, or refused."""
        if isinstance(ours, Failed):
            result, said = "only_we_refuse" if novas else "both_refuse", f"refused: {ours.message}"
        else:
            hosts = [each.host for each in ours.selections]
            same = sorted(hosts) == sorted(novas or ())
            result = "same" if same else "other_host" if novas else "only_nova_refuses"
            said = f"chosen {', '.join(hosts)}"
        self.metrics.shadow[result].inc()
        if result != "same":
            did = f"chose {', '.join(novas)}" if novas else "refused"
            servers = ", ".join(map(str, ours.instance_ids))
            _log.info("Shadow: for %s Nova %s; we would have %s", servers, did, said)

    def _attempt(self, work: Callable[[], T]) -> T | None:
        cause = "catching_up"
        try:
            if self.follower.is_current:
                return work()
            _log.warning("Nova chooses alone, because the ledger has not caught up with it")
        except RefusedError:
            raise
        except Exception as error:
            if is_away(error):
                # Later requests need not wait to learn this, and the ledger will have missed them.
                cause, self.follower.is_current = "away", False
                _log.warning("Nova chooses alone: %s", error)
            elif isinstance(error, ApiError) and error.status in (413, 422):
                # Falling back would let anyone escape the site's rules with an outsize request.
                raise RefusedError(f"The request is past a limit: {error}") from None
            else:
                cause = "error"
                _log.exception("Nova chooses alone, because of a fault")
        self.metrics.fallbacks[cause].inc()
        return None
