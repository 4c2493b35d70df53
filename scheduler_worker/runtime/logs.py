"""Structured logs on standard error: readable on a terminal, and JSON otherwise."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog
from pydantic_core import to_json

from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.fields import Json
from scheduler_worker.runtime.settings import Settings

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_LINES_PER_WRITE = 16
"""Few enough that a pipe takes them whole, though other processes write to it too."""


def log_each(event: str, lines: Sequence[Json]) -> None:
    """As `log.info` with each of these fields, at a fraction of the cost."""
    for start in range(0, len(lines), _LINES_PER_WRITE):
        log.info(event, _lines=lines[start : start + _LINES_PER_WRITE])


def configure_logs(settings: Settings) -> None:
    """Both forms escape what users wrote, so that no name or value can forge a line."""
    readable = settings.log_format == "text" or (
        settings.log_format == "auto" and sys.stderr.isatty()
    )
    rendering: list[Any] = [structlog.processors.format_exc_info, partial(_as_lines, _as_json)]
    if readable:
        as_text = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            sort_keys=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
        rendering = [partial(_as_lines, as_text)]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)


def _as_lines(render: Any, logger: Any, level: str, fields: Json) -> str:
    lines = fields.pop("_lines", [{}])
    return "\n".join([render(logger, level, own | fields) for own in lines])


def _as_json(_logger: Any, _level: str, fields: Any) -> str:
    return to_json(fields, ensure_ascii=True, serialize_unknown=True).decode()


class _Forward(logging.Handler):
    """Brings the libraries' warnings into the same stream."""

    def emit(self, record: logging.LogRecord) -> None:
        details = {"exc_info": record.exc_info} if record.exc_info else {}
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        log.log(level, printable(record.getMessage()), logger=record.name, **details)
