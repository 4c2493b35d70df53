"""We choose and claim first, and Nova vets that one host. After a veto we choose again."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from uuid import uuid4

from conductor.client import ApiError, Client, StillPendingError
from conductor.clouds.openstack.live.catalog import Catalog
from conductor.clouds.openstack.live.following import Follower
from conductor.clouds.openstack.live.metrics import Metrics
from conductor.clouds.openstack.live.servers import OUR_CLAIMS, Servers
from conductor.clouds.openstack.live.specs import Description, Narrowing, is_our_label
from scheduler_worker.contract import Failed, Instance, Selected, limits
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import HARD_POLICIES

_log = logging.getLogger(__name__)

_HOLD_S = 3600
_SERVERS_AT_ONCE = 200
_VETOES_BEFORE_SURVEY = 3
_MOST_FRUITLESS_ROUNDS = 20


class RefusedError(Exception):
    """No host will do. The text is for the tenant."""


class Vetter(Protocol):
    """Nova's own checks of one request. Each gives a host's veto in words, or None."""

    def check(self, host: str) -> str | None: ...

    def claim(self, uuid: str, host: str) -> str | None:
        """Check the host, and then claim it in Placement."""

    def survey(self) -> dict[str, str]:
        """Check every host at once, at the price that Nova's scheduler always pays."""

    def undo(self) -> None: ...


@dataclass(frozen=True)
class Ask:
    """One call from Nova."""

    request_id: str
    uuids: list[str]
    description: Description
    narrowing: Narrowing
    is_move: bool
    wants_alternates: bool

    def request(self, uuids: list[str], catalog: Catalog, vetoes: Mapping[str, str]) -> Json:
        """For as many of these servers as one request can take."""
        exclude = defaultdict(list)
        for host, reason in ({**vetoes} | self.narrowing.exclusions(catalog)).items():
            exclude[reason].append(host)
        request = self.description.spec(catalog.zone_names).to_json() | {
            "request_id": f"{OUR_CLAIMS}{self.request_id}-{uuid4().hex[:8]}",
            "exclude": exclude,
        }
        most = min(limits.MAX_BYTES_TIMES_INSTANCES // len(json.dumps(request)), _SERVERS_AT_ONCE)
        return request | {"instance_ids": uuids[:most]}


class Chooser:
    def __init__(
        self,
        client: Client,
        servers: Servers,
        follower: Follower,
        metrics: Metrics,
        timeout_s: float,
    ) -> None:
        self._client, self._servers, self._follower = client, servers, follower
        self._metrics, self._timeout_s = metrics, timeout_s

    def choose(self, ask: Ask, vetter: Vetter) -> list[str]:
        """Claim a host for each server, in the ledger and in Placement, or for none.

        Gives the hosts that may serve as alternates.
        """
        claims: dict[str, str] = {}
        try:
            last = self._claim_all(ask, vetter, claims)
        except BaseException:
            vetter.undo()
            with suppress(ApiError):  # the follower frees what is left
                for uuid, claim in claims.items():
                    self._unclaim(ask, uuid, claim)
            raise
        return self._runners_up(ask, last)

    def foresee(self, ask: Ask, vetter: Vetter) -> Selected | Failed:
        """What `choose` would come to, with nothing claimed."""
        outcome = self._plan(self._request(ask, ask.uuids, {}))
        if isinstance(outcome, Selected) and any(vetter.check(s.host) for s in outcome.selections):
            return self._plan(self._request(ask, ask.uuids, vetter.survey()))
        return outcome

    def _claim_all(self, ask: Ask, vetter: Vetter, claims: dict[str, str]) -> str | None:
        """Gives the ID of the last request made."""
        if ask.is_move and self._use_standing_claim(ask, vetter, claims):
            return None
        left, vetoes, fruitless = ask.uuids, dict[str, str](), 0
        while fruitless < _MOST_FRUITLESS_ROUNDS:
            outcome = self._select(ask, left, vetoes)
            hosts = {each.instance_id: each.host for each in outcome.selections}
            claims |= dict.fromkeys(hosts, str(outcome.request_id))
            for uuid, host in hosts.items():
                if reason := vetoes.get(host) or vetter.claim(uuid, host):
                    _log.info("%s may not go to %s: %s", uuid, host, reason)
                    self._metrics.vetoes.inc()
                    self._unclaim(ask, uuid, claims.pop(uuid))
                    vetoes[host] = reason
            if not (left := [uuid for uuid in left if uuid not in claims]):
                return outcome.request_id
            if claims.keys().isdisjoint(hosts):
                fruitless += 1
                if fruitless == _VETOES_BEFORE_SURVEY:
                    vetoes |= vetter.survey()
        raise RefusedError("Nova turned down every host that was tried")

    def _use_standing_claim(self, ask: Ask, vetter: Vetter, claims: dict[str, str]) -> bool:
        [uuid], host = ask.uuids, ask.narrowing.node
        resources = {name.lower(): amount for name, amount in ask.description.resources.items()}
        if not host or not (claim := self._servers.claim_of_move(uuid, host, resources)):
            return False
        if reason := vetter.claim(uuid, host):
            self._metrics.vetoes.inc()
            claims[uuid] = claim
            raise RefusedError(f"The requested host was {reason}")
        return True

    def _select(self, ask: Ask, uuids: list[str], vetoes: Mapping[str, str]) -> Selected:
        outcome = self._place(self._request(ask, uuids, vetoes))
        if isinstance(outcome, Failed):
            # Room that Nova freed a moment ago may still be charged here.
            self._follower.catch_up(self._timeout_s)
            if not self._follower.is_current:
                raise ApiError(None, "The ledger is behind Nova")
            if outcome.reason == "invalid_request" and not ask.is_move:
                for uuid in uuids:  # Nova has them on no host, whatever the ledger says
                    self._client.release(uuid)
            request = self._request(ask, uuids, vetoes)
            if isinstance(self._plan(request), Selected) or outcome.reason == "invalid_request":
                outcome = self._place(request)
        if isinstance(outcome, Selected):
            return outcome
        if outcome.reason in ("invalid_request", "internal_error"):
            raise RuntimeError(outcome.message)
        raise RefusedError(_for_the_tenant(outcome))

    def _request(self, ask: Ask, uuids: list[str], vetoes: Mapping[str, str]) -> Json:
        catalog = self._follower.catalog
        request = ask.request(uuids, catalog, vetoes)
        if not ask.is_move:
            return request | {"hold_s": _HOLD_S}
        record = self._servers.put_at_rest(uuids[0], request["resources"], catalog)
        return _as_move(request, record)

    def _place(self, request: Json) -> Selected | Failed:
        try:
            return self._client.place(request, self._timeout_s)
        except StillPendingError as error:
            outcome = self._client.cancel(error.request_id)
            if isinstance(outcome, Failed) and outcome.reason == "cancelled":
                raise ApiError(None, f"No worker answered in {self._timeout_s:g} s") from None
            return outcome

    def _plan(self, request: Json) -> Selected | Failed:
        outcome = self._client.plan(request)["outcome"]
        return (Selected if "selections" in outcome else Failed).model_validate(outcome)

    def _unclaim(self, ask: Ask, uuid: str, claim: str) -> None:
        (self._client.abort if ask.is_move else self._client.release)(uuid, claim)

    def _runners_up(self, ask: Ask, request_id: str | None) -> list[str]:
        """Nova turns to an alternate without asking us, which a hard group cannot allow."""
        group = ask.description.group
        if request_id and ask.wants_alternates and not (group and group.policy in HARD_POLICIES):
            with suppress(ApiError):
                best = self._client.explain(request_id)[-1]["choices"][-1]["best"]
                return [each["host"] for each in best]
        return []


def _as_move(request: Json, record: Instance) -> Json:
    """Nova does not say which operation it asks for. The size and the excluded hosts tell."""
    must_leave = any(record.host in hosts for hosts in request["exclude"].values())
    if must_leave and request["resources"] == record.resources:
        return {k: request[k] for k in ("request_id", "instance_ids", "exclude")} | {
            "action": "move"
        }
    theirs = {name: value for name, value in record.labels.items() if not is_our_label(name)}
    return request | {
        "action": "resize",
        "replace_rules": True,
        "resources": dict.fromkeys(record.resources, 0) | request["resources"],
        "labels": theirs | request["labels"],
        "groups": [],
    }


def _for_the_tenant(failure: Failed) -> str:
    """The summary, with the rule that the closest host broke if that came from Nova's request."""
    for near in failure.closest[:1] if failure.reason == "never_fits" else ():
        if near.rule not in failure.summary and not near.rule.startswith("rule "):
            return f"{failure.summary}: {near.rule}"
    return failure.summary
