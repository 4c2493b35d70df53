"""Settings for every process: from flags, then the environment, then a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as EnvironmentParseError

from scheduler_worker.contract.errors import describe
from scheduler_worker.contract.fields import Name
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.policy import Policy
from scheduler_worker.engine.weighers import WEIGHERS

Role = Literal["viewer", "service", "agent", "operator"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]

_REDIS_SCHEMES = ("redis", "rediss", "sentinel", "sentinels")


class SettingsError(Exception):
    """The settings cannot be used. The message holds no secret."""


class Token(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr = Field(min_length=16)
    role: Role
    host: Name | None = None
    """The one host that an agent may speak for."""

    @model_validator(mode="after")
    def _agent_has_a_host(self) -> Self:
        if (self.role == "agent") != (self.host is not None):
            raise ValueError("host goes with the role agent, which needs one")
        return self


class Settings(BaseSettings):
    """docs/settings.md describes each of these."""

    model_config = SettingsConfigDict(
        env_prefix="SCHEDULER_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    cell: str = Field("default", pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    broker_url: SecretStr | None = None
    sentinel_master: str = "mymaster"
    sentinel_password: SecretStr | None = None
    tls_ca_file: FilePath | None = None
    wait_replicas: int = Field(0, ge=0)
    timeout_s: Positive = 5

    url: str = "http://127.0.0.1:8642"
    token: SecretStr | None = None
    tokens: list[Token] = Field(default_factory=list)

    strategy: Strategy = "spread"
    weights: dict[str, NotNegative] | None = None
    max_builds_per_host: Count | None = None
    max_attempts: Count = 3
    penalty_s: NotNegative = 600

    batch_size: int = Field(128, ge=1, le=1000)
    resend_after_s: Positive = 30
    max_pending: Count = 100_000
    retention_s: Positive = 24 * 3600
    max_events: Count = 1_000_000
    audit_every_s: NotNegative = 600

    event_format: Literal["msgpack", "json"] = "msgpack"
    narrow_share: float = Field(0.1, ge=0, le=1)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @field_validator("weights")
    @classmethod
    def _names_known_weighers(cls, weights: dict[str, float] | None) -> dict[str, float] | None:
        if unknown := sorted((weights or {}).keys() - WEIGHERS.keys()):
            raise ValueError(f"unknown weigher {unknown[0]!r}; known: {', '.join(WEIGHERS)}")
        return weights or None

    @field_validator("redis_url", "broker_url")
    @classmethod
    def _has_known_scheme(cls, url: SecretStr | None, info: Any) -> SecretStr | None:
        schemes = _REDIS_SCHEMES + (("amqp", "amqps") if info.field_name == "broker_url" else ())
        if url and url.get_secret_value().partition("://")[0] not in schemes:
            raise ValueError(f"must start with one of {', '.join(f'{s}://' for s in schemes)}")
        return url

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        # Checked here because an HTTP library's complaint would quote it.
        if token and not re.fullmatch(r"\s*[!-~]+\s*", token.get_secret_value()):
            raise ValueError("must be printable ASCII without spaces")
        return token

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: Any) -> Any:
        return level.lower() if isinstance(level, str) else level

    @property
    def broker(self) -> str:
        return (self.broker_url or self.redis_url).get_secret_value()

    @property
    def policy(self) -> Policy:
        return Policy(
            strategy=self.strategy,
            weights=self.weights,
            max_builds=self.max_builds_per_host,
            max_attempts=self.max_attempts,
        )


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """`config` defaults to the file that SCHEDULER_CONFIG names. A flag that is None is unset."""
    path = config or os.environ.get("SCHEDULER_CONFIG")
    try:
        from_file = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
        from_flags = {name: value for name, value in flags.items() if value is not None}
        return Settings(**from_file | EnvSettingsSource(Settings)() | from_flags)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error}") from None
    except EnvironmentParseError as error:
        raise SettingsError(f"Bad settings: {error}; it takes JSON") from None
    except ValidationError as error:
        known = ""
        if any(e["type"] == "extra_forbidden" and len(e["loc"]) == 1 for e in error.errors()):
            known = f". Known settings: {', '.join(Settings.model_fields)}"
        raise SettingsError(f"Bad settings: {describe(error.errors())}{known}") from None
