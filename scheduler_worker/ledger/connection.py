"""One cell's ledger: how scripts and reads reach it, and how they fail."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import accumulate
from typing import Any, Self

import msgpack
import redis
from redis.exceptions import (
    AskError,
    ClusterDownError,
    MovedError,
    NoScriptError,
    RedisError,
    ResponseError,
    TryAgainError,
)

from scheduler_worker.ledger.constants import FORMAT
from scheduler_worker.ledger.primary import primary_at
from scheduler_worker.ledger.scripts import script
from scheduler_worker.runtime.addresses import parse_address
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.retry import UnavailableError
from scheduler_worker.runtime.settings import Settings

Command = Sequence[Any]
Meanwhile = Callable[[], object] | None
"""Other work, for the time between sending commands and reading their replies."""

ABSENT = "absent"
"""A key that is never written. Redis Cluster refuses a command that names it for as long as the
slot is being moved. Every script declares it, because scripts also use keys that they do not
declare: one that had begun would be stopped at the first that is not there, half written."""

_MAY_HAVE_MOVED = (
    *(OSError, redis.ConnectionError, redis.TimeoutError),
    *(AskError, MovedError, TryAgainError, ClusterDownError),
)
_BYTES_AT_ONCE = 256 << 10
_FENCE = msgpack.packb({"migrating": True})
"""The fence follows plain reads too, which need no migration."""


class LedgerUnavailableError(UnavailableError):
    """The ledger cannot serve now. A write that fails so may or may not have happened."""


class NotFoundError(Exception):
    """There is no such record."""


class ConflictError(Exception):
    """The change is at odds with what the ledger holds, and was not made."""


class _OlderFormatError(Exception):
    """A script refused to run, and wrote nothing."""


def pack(value: Any) -> bytes:
    # Lua's msgpack has no binary type: bytes travel as strings.
    packed: bytes = msgpack.packb(value, use_bin_type=False)
    return packed


def unpack(raw: bytes) -> Any:
    return msgpack.unpackb(raw, unicode_errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    """The bytes that a script returned as a string, through `unpack`."""
    return text.encode(errors="surrogateescape")


class Ledger:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.address = parse_address(settings.redis_url.get_secret_value())
        self._primary = primary_at(self.address, settings)
        self._pinned: Any = None
        self._prefix = f"{{{settings.cell}}}:"
        self._script_settings = pack(
            {
                "retention_ms": max(1, round(settings.retention_s * 1000)),
                "resend_ms": round(settings.resend_after_s * 1000),
                "penalty_ms": round(settings.penalty_s * 1000),
                "max_builds": settings.max_builds_per_host,
                "max_pending": settings.max_pending,
            }
        )

    @property
    def client(self) -> redis.Redis:
        return self._primary.client()

    @contextmanager
    def pinned(self) -> Iterator[Self]:
        """For one thread, this ledger on one connection. Scan with it.

        A cursor means something else to another server, or to this one after a restart. So a scan
        must fail when the ledger moves, rather than go on and miss records.
        """
        with self.reaching():
            pool, pinned = self.client.connection_pool, copy(self)
            pinned._pinned = pool.get_connection()
        try:
            yield pinned
        finally:
            pool.release(pinned._pinned)

    def key(self, name: str) -> str:
        return self._prefix + name

    def run(self, name: str, args: Any = (), *, durable: bool = True) -> Any:
        """Run a script. If `durable`, return only once the replicas have its writes."""
        return self._run(name, pack(args), durable)

    def run_batch(
        self,
        name: str,
        items: Sequence[Any],
        args: Any = (),
        *,
        durable: bool = True,
        meanwhile: Meanwhile = None,
    ) -> Iterator[Any]:
        """Run a script until it has given `results` for all the items, and yield each reply.

        No call holds Redis for long: it is sent a bounded part, and may stop short of its end.
        `args` is read afresh for each.
        """
        packer = msgpack.Packer(use_bin_type=False)
        packed = list(map(packer.pack, items))
        starts, done = list(accumulate(map(len, packed), initial=0)), 0
        while True:
            end = bisect_right(starts, starts[done] + _BYTES_AT_ONCE) - 1
            part = packed[done : max(end, done + 1)]
            payload = b"".join([packer.pack(args), packer.pack_array_header(len(part)), *part])
            answer = self._run(name, payload, durable, meanwhile)
            yield answer
            if (done := done + len(answer["results"])) == len(packed):
                return

    def run_each(
        self, name: str, items: Sequence[Any], args: Any = (), *, durable: bool = True
    ) -> list[Any]:
        """The result for each item of a batch."""
        answers = self.run_batch(name, items, args, durable=durable)
        return [result for answer in answers for result in answer["results"]]

    def migrate(self) -> None:
        """Bring an older ledger to this release's format, or help a process that is doing so."""
        last = None
        while step := self.run("migrate", {"migrating": True}):
            if step != last:
                log.info("migrating the ledger", format=FORMAT, step=step)
            last = step

    def read(self, *commands: Command, durable: bool = False) -> list[Any]:
        """Run commands in order. If `durable`, return only once the replicas have what was read."""
        return self._execute(commands, [], durable)

    def fields(self, name: str, fields: Sequence[str]) -> list[Any]:
        """Values from one of the ledger's hashes: None where there is none."""
        found = self.read(("HMGET", self.key(name), *fields))[0] if fields else []
        return [raw and unpack(raw) for raw in found]

    def now(self) -> int:
        seconds, microseconds = self.read(("TIME",))[0]
        return int(seconds) * 1000 + int(microseconds) // 1000

    def close(self) -> None:
        self._primary.close()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError:
            raise LedgerUnavailableError(
                "The ledger is out of memory: it takes releases, but no new placements"
            ) from None
        except (RedisError, OSError) as error:
            if str(error).startswith("OLDERFORMAT"):
                raise _OlderFormatError from None
            if type(error) is ResponseError and "script: " in str(error):
                raise  # a fault of ours, which waiting will not cure
            if isinstance(error, _MAY_HAVE_MOVED):
                self._primary.forget()
            raise LedgerUnavailableError(
                f"The ledger at {self.address!r} is unavailable: {self._cause(error)}"
            ) from None

    def _run(self, name: str, payload: bytes, durable: bool, meanwhile: Meanwhile = None) -> Any:
        command = self._call(name, payload)
        try:
            return unpack(self._execute([command], [name], durable, meanwhile)[0])
        except _OlderFormatError:
            self.migrate()
            return self._run(name, payload, durable)

    def _call(self, name: str, payload: bytes) -> Command:
        keys = self.key("format"), self.key(ABSENT)
        return "EVALSHA", script(name).sha, len(keys), *keys, payload, self._script_settings

    def _execute(
        self,
        commands: Sequence[Command],
        scripts: list[str],
        durable: bool,
        meanwhile: Meanwhile = None,
    ) -> list[Any]:
        replicas = self.settings.wait_replicas if durable else 0
        if replicas:
            # WAIT must follow on the same connection, and end before the socket times out.
            wait = ("WAIT", replicas, round(self.settings.timeout_s * 500))
            # The fence is loaded first: were it alone missing, the commands would run twice.
            commands, scripts = [*commands, self._call("fence", _FENCE), wait], ["fence", *scripts]
        with self.reaching():
            try:
                replies = self._send(commands, meanwhile)
            except NoScriptError:
                for name in scripts:
                    self.client.script_load(script(name).source)
                replies = self._send(commands)
        if replicas and replies[-1] < replicas:
            self._primary.forget()  # it may have been replaced while cut off
            raise LedgerUnavailableError(
                f"Only {replies[-1]} of {replicas} replicas of the ledger confirmed the write"
            )
        return replies[:-2] if replicas else replies

    def _send(self, commands: Sequence[Command], meanwhile: Meanwhile = None) -> list[Any]:
        """Replies as Redis gives them, without the client's reshaping."""
        pool = None if self._pinned else self.client.connection_pool
        connection: Any = pool.get_connection() if pool else self._pinned
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            if meanwhile:
                meanwhile()
            return [connection.read_response() for _ in commands]
        except BaseException:
            connection.disconnect()  # later replies may still be on their way
            raise
        finally:
            if pool:
                pool.release(connection)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, MovedError):
            hint = "" if self.address.kind == "cluster" else "; start redis_url with cluster://"
            return f"its slot of the Redis Cluster is at {error.host}:{error.port}{hint}"
        if isinstance(error, AskError | TryAgainError):
            return "its slot is being moved to another shard"
        return str(error)
