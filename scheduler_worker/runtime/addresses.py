"""Server URLs taken apart, the same way for the ledger and the bus."""

import re
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

_PORTS = {"redis": 6379, "sentinel": 26379, "cluster": 6379, "amqp": 5672}


class Address(NamedTuple):
    kind: str
    """`redis`, `sentinel`, `cluster` or `amqp`."""
    tls: bool
    servers: list[tuple[str, int]]
    username: str | None
    password: str | None
    path: str
    """The database number or virtual host."""

    def __repr__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.servers)


def parse_address(url: str) -> Address:
    """Several Sentinels, or nodes of a cluster, are URLs joined by semicolons.

    The ValueError for a bad URL quotes no part of it, since any part may be a misplaced password.
    """
    scheme, _, rest = url.strip().partition("://")
    kind = scheme.removesuffix("s") if scheme not in _PORTS else scheme
    default_port = 5671 if scheme == "amqps" else _PORTS[kind]
    try:
        parts = [urlsplit(f"//{each}") for each in rest.split(f";{scheme}://")]
        servers = [server_of(part, default_port) for part in parts]
        paths = {unquote(part.path[1:]) for part in parts} - {""}
        if kind != "amqp" and not all(re.fullmatch("[0-9]{1,9}", path) for path in paths):
            raise ValueError
    except ValueError:
        last = "vhost" if kind == "amqp" else "db"
        raise ValueError(
            f"must be {scheme}://[user:password@]host[:port][/{last}], "
            "with the password percent-encoded and no ?options"
        ) from None
    logins = {(part.username, part.password) for part in parts} - {(None, None)}
    if kind == "redis" and len(parts) > 1:
        raise ValueError(
            "takes one Redis server; several Sentinels are sentinel:// URLs, or use cluster://"
        )
    if len(logins) > 1 or len(paths) > 1:
        raise ValueError("its servers must share one user, password and path")
    login = logins.pop() if logins else (None, None)
    username, password = (unquote(text) if text else None for text in login)
    path = paths.pop() if paths else "" if kind == "amqp" else "0"
    if kind == "cluster" and int(path):
        raise ValueError("Redis Cluster has only the database 0")
    return Address(kind, scheme != kind, servers, username, password, path)


def server_of(url: SplitResult, default_port: int) -> tuple[str, int]:
    """Raises ValueError, perhaps quoting the URL, unless it has just a host, a port and a path."""
    host = url.hostname or "127.0.0.1"
    # An unescaped /, ? or # in a password makes what precedes it look like the server.
    if url.query or url.fragment or "@" in url.path or url.port == 0:
        raise ValueError
    if not re.fullmatch(rb"[\w.:%-]+", host.encode("idna")):
        raise ValueError
    return host, url.port or default_port
