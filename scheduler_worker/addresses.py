"""Server URLs taken apart, the same way for the ledger and the bus."""

from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from scheduler_worker.settings import SettingsError

_PORTS = {"redis": 6379, "sentinel": 26379, "amqp": 5672}


class Address(NamedTuple):
    kind: str
    """`redis`, `sentinel` or `amqp`."""
    tls: bool
    servers: list[tuple[str, int]]
    username: str | None
    password: str | None
    path: str
    """The database number or virtual host."""

    def __repr__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.servers)


def parse_address(url: str) -> Address:
    """Several Sentinels, or RabbitMQ nodes, are URLs joined by semicolons."""
    scheme = url.partition("://")[0]
    kind = scheme if scheme in _PORTS else scheme.removesuffix("s")
    default_port = 5671 if scheme == "amqps" else _PORTS[kind]
    try:
        parts = [
            urlsplit(f"{scheme}://{each}")
            for each in url.removeprefix(f"{scheme}://").split(f";{scheme}://")
        ]
        servers = [(part.hostname or "127.0.0.1", part.port or default_port) for part in parts]
        path = unquote(next((part.path[1:] for part in parts if part.path[1:]), ""))
        if any(part.query or part.fragment for part in parts) or "@" in path:
            raise ValueError
        if kind != "amqp":
            path = str(int(path or 0))
    except ValueError:
        # The library's own message would quote the URL, and so perhaps a password.
        raise SettingsError(
            f"Bad settings: the {scheme} URL must be {scheme}://[user:password@]host[:port]"
            f"[/{'vhost' if kind == 'amqp' else 'db'}], with the password percent-encoded"
        ) from None
    username, password = (unquote(s) if s else None for s in (parts[0].username, parts[0].password))
    return Address(kind, scheme != kind, servers, username, password, path)
