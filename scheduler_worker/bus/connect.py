"""kombu connections and names for a cell."""

import ssl
from typing import Any

from kombu import Connection, Exchange

from scheduler_worker.runtime.addresses import parse_address
from scheduler_worker.runtime.settings import Settings

MSGPACK = "application/x-msgpack"
JSON = "application/json"


def request_queue(cell: str) -> str:
    return f"{cell}.placement.requests"


def event_exchange(cell: str) -> Exchange:
    return Exchange(f"{cell}.placement.events", type="topic", durable=True)


def connect(settings: Settings, attempt: int = 0) -> Connection:
    """A connection that is open. Successive attempts go round a RabbitMQ cluster's nodes."""
    address, timeout = parse_address(settings.broker), settings.timeout_s
    authority = settings.tls_ca_file and str(settings.tls_ca_file)
    host, port = address.servers[attempt % len(address.servers)]
    options: dict[str, Any]
    tls: dict[str, Any]
    more: dict[str, Any] = {"hostname": host, "port": port, "transport": address.kind}
    if address.kind == "amqp":
        options = {"read_timeout": timeout, "write_timeout": timeout}
        tls = {"cert_reqs": ssl.CERT_REQUIRED, "ca_certs": authority, "server_hostname": host}
        more["heartbeat"] = max(2, round(2 * timeout))
    else:
        # Longer than the one second for which a consumer blocks.
        timeouts = {"socket_timeout": timeout + 1, "socket_connect_timeout": timeout}
        options = {**timeouts, "visibility_timeout": settings.resend_after_s}
        tls = {"ssl_cert_reqs": "required", "ssl_ca_certs": authority, "ssl_check_hostname": True}
        if address.kind == "sentinel":
            password = settings.sentinel_password and settings.sentinel_password.get_secret_value()
            secure = {"ssl": True, **tls} if address.tls else {}
            options["master_name"] = settings.sentinel_master
            options["sentinel_kwargs"] = {**timeouts, **secure, "password": password}
            more["alternates"] = [f"sentinel://{_netloc(*each)}" for each in address.servers]
    connection = Connection(
        userid=address.username,
        password=address.password,
        virtual_host=address.path or "/",
        ssl=tls if address.tls else False,
        connect_timeout=timeout,
        transport_options=options,
        **more,
    )
    try:
        return connection.ensure_connection(max_retries=0)
    except BaseException:
        connection.collect()
        raise


def _netloc(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
