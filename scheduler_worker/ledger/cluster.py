"""Which node of a Redis Cluster has a cell's ledger.

All of a cell's keys are in one slot, so that node is used as any single Redis is. redis-py's own
cluster client would not do: it follows ASK into a half-moved slot, repeats commands, and may send
WAIT on another connection than the write.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError
from redis.crc import key_slot

Server = tuple[str, int]


class Shard:
    """Safe to share between threads."""

    def __init__(
        self, seeds: list[Server], cell: str, connect: Callable[[str, int], Redis]
    ) -> None:
        self._seeds, self._connect = seeds, connect
        self._slot = key_slot(cell.encode())
        self._clients: dict[Server, Redis] = {}
        self._primary: Redis | None = None

    def client(self) -> Redis:
        primary = self._primary = self._primary or self._locate()
        return primary

    def forget(self) -> None:
        """Look for the primary again at the next call."""
        self._primary = None

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _locate(self) -> Redis:
        primaries = self._primaries()
        owner = next((each for each, slots in primaries.items() if self._is_among(slots)), None)
        if owner is None:
            raise RedisError(f"no node of the cluster serves its slot, {self._slot}")
        # Redis guards a half-moved slot only while its source remembers the move. A replica that
        # takes over does not, and would serve what is left as if it were the whole ledger.
        for host, port in primaries.keys() - {owner}:
            if self._node((host, port)).cluster("COUNTKEYSINSLOT", self._slot):
                raise RedisError(
                    f"its slot, {self._slot}, is being moved: {host}:{port} has some of its keys. "
                    "If that move broke off, run `redis-cli --cluster fix`"
                )
        return self._node(owner)

    def _primaries(self) -> dict[Server, list[list[str]]]:
        """Those that have not failed, with their ranges of slots."""
        found = {}
        for name, node in self._map().items():
            flags = set(node["flags"].split(","))
            if "master" in flags and not flags & {"fail", "noaddr", "handshake"}:
                ip, _, port = name.rpartition(":")
                found[node.get("hostname") or ip, int(port)] = node["slots"]
        return found

    def _map(self) -> Any:
        # A different one is asked first each time, since one that is cut off knows of no failover.
        *others, last = self._seeds = [*self._seeds[1:], self._seeds[0]]
        for seed in others:
            with suppress(RedisError):
                return self._node(seed).cluster("NODES")
        return self._node(last).cluster("NODES")

    def _is_among(self, ranges: list[list[str]]) -> bool:
        return any(int(each[0]) <= self._slot <= int(each[-1]) for each in ranges)

    def _node(self, server: Server) -> Redis:
        return self._clients.get(server) or self._clients.setdefault(server, self._connect(*server))
