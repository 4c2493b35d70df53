"""Settings for every process: from flags, then the environment, then a TOML file."""

import os
import re
import ssl
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as EnvironmentParseError

from scheduler_worker.contract.errors import describe, printable
from scheduler_worker.contract.fields import Json, Name
from scheduler_worker.contract.limits import MAX_AMOUNT
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.runtime.addresses import parse_address, server_of

Role = Literal["viewer", "service", "agent", "operator"]
Positive = Annotated[float, Field(gt=0, le=MAX_AMOUNT)]
NotNegative = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Count = Annotated[int, Field(ge=1, le=MAX_AMOUNT)]

_REDIS_SCHEMES = ("redis", "rediss", "sentinel", "sentinels", "cluster", "clusters")
NO_CLUSTER_AS_BROKER = (
    "Redis Cluster cannot be the broker: set broker_url to RabbitMQ, or to a Redis of its own"
)
_SHORTEST_TOKEN = 16


class SettingsError(ValueError):
    """The settings cannot be used. The message holds no secret."""


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("cannot be true or false")  # or it would be read as 1 or 0
    return value


def _fits_a_header(token: SecretStr) -> SecretStr:
    # Checked here because an HTTP library's complaint would quote it.
    secret = token.get_secret_value().strip()
    if not re.fullmatch("[!-~]+", secret):
        raise ValueError("must be printable ASCII without spaces")
    return SecretStr(secret)


Bearer = Annotated[SecretStr, AfterValidator(_fits_a_header)]
Weight = Annotated[NotNegative, BeforeValidator(_no_boolean)]


class Token(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    token: Bearer
    role: Role
    host: Name | None = None
    """The one host that an agent may speak for."""
    name: Name | None = None
    """Whose it is, for the change log."""

    @model_validator(mode="before")
    @classmethod
    def _has_known_fields(cls, fields: Any) -> Any:
        # The usual complaint would name the field, which in {SECRET = "viewer"} is the secret.
        if isinstance(fields, dict) and fields.keys() - cls.model_fields.keys():
            raise ValueError("takes only the fields token, role and host, and perhaps name")
        return fields

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if len(self.token) < _SHORTEST_TOKEN:
            raise ValueError(f"token must have at least {_SHORTEST_TOKEN} characters")
        if (self.role == "agent") != (self.host is not None):
            raise ValueError("host goes with the role agent, which needs one")
        if self.name and self.token.get_secret_value() in self.name:
            raise ValueError("name is shown to others, so it must not hold the token")
        return self


class Settings(BaseSettings):
    """docs/settings.md describes each of these."""

    model_config = SettingsConfigDict(
        env_prefix="SCHEDULER_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    cell: str = "default"
    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    broker_url: SecretStr | None = None
    sentinel_master: str = "mymaster"
    sentinel_password: SecretStr | None = None
    tls_ca_file: FilePath | None = None
    wait_replicas: int = Field(0, ge=0)
    timeout_s: Positive = 5

    url: str = "http://127.0.0.1:8642"
    token: Bearer | None = None
    tokens: list[Token] = Field(default_factory=list)

    strategy: Strategy = "spread"
    weights: dict[str, Weight] | None = None
    max_builds_per_host: Count | None = None
    max_attempts: Count = 3
    penalty_s: NotNegative = 600

    batch_size: int = Field(128, ge=1, le=1000)
    resend_after_s: Positive = 30
    max_pending: Count = 100_000
    retention_s: Positive = 24 * 3600
    max_events: Count = 1_000_000
    failure_retention_s: Positive = 14 * 24 * 3600
    max_failures_mb: Positive = 128
    audit_every_s: NotNegative = 600

    max_subscriber_mb: Positive = 64
    subscriber_queues: list[Name] = Field(default_factory=list)

    event_format: Literal["msgpack", "json"] = "msgpack"
    narrow_share: float = Field(0.1, ge=0, le=1)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    _has_no_boolean = field_validator("*", mode="before")(_no_boolean)

    @field_validator("cell")
    @classmethod
    def _is_plain(cls, cell: str) -> str:
        if not re.fullmatch("[A-Za-z0-9_.-]{1,64}", cell):
            raise ValueError("takes 1 to 64 letters, digits, dots, dashes and underscores")
        return cell

    @field_validator("redis_url", "broker_url")
    @classmethod
    def _names_a_server(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if url is None:
            return None
        schemes = _REDIS_SCHEMES + (("amqp", "amqps") if info.field_name == "broker_url" else ())
        starts = tuple(f"{scheme}://" for scheme in schemes)
        if not url.get_secret_value().strip().startswith(starts):
            raise ValueError(f"must start with one of {', '.join(starts)}")
        parse_address(url.get_secret_value())
        return url

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        url = url.strip()
        if not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        if "@" in url:
            raise ValueError("takes no user or password; set token instead")
        try:
            server_of(parts := urlsplit(url), 80)
            if not parts.hostname or not url.isprintable():
                raise ValueError
        except ValueError:
            raise ValueError("must be http[s]://host[:port][/path]") from None
        return url

    @field_validator("tokens")
    @classmethod
    def _are_distinct(cls, tokens: list[Token]) -> list[Token]:
        if len({each.token for each in tokens}) < len(tokens):
            raise ValueError("has one token twice; each has one role and at most one host")
        return tokens

    @field_validator("tls_ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            if path:
                ssl.create_default_context(cafile=path)
        except OSError:
            raise ValueError("must be a readable file of PEM certificates") from None
        return path

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: Any) -> Any:
        return level.lower() if isinstance(level, str) else level

    @model_validator(mode="after")
    def _has_a_broker(self) -> Self:
        if parse_address(self.broker).kind == "cluster":
            raise ValueError(NO_CLUSTER_AS_BROKER)
        return self

    @property
    def broker(self) -> str:
        return (self.broker_url or self.redis_url).get_secret_value()


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """`config` defaults to the file that SCHEDULER_CONFIG names. A flag that is None is unset."""
    path = config or os.environ.get("SCHEDULER_CONFIG")
    from_file = _read(Path(path)) if path else {}
    from_flags = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**from_file | EnvSettingsSource(Settings)() | from_flags)
    except EnvironmentParseError as error:
        raise SettingsError(f"Bad settings: {error}; it takes JSON") from None
    except ValidationError as error:
        raise SettingsError(f"Bad settings: {describe(error.errors())}") from None


def _read(path: Path) -> Json:
    try:
        found = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"Cannot read the settings in {path}: save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error}") from None
    known = list(Settings.model_fields)
    for name in found:
        if name not in known:
            near = get_close_matches(name.lower().removeprefix("scheduler_"), known, 1)
            hint = f"did you mean {near[0]}?" if near else f"known: {', '.join(known)}"
            raise SettingsError(f"Bad settings in {path}: unknown {printable(name)}; {hint}")
    return found
