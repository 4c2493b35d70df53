"""Pages as HTML. Every value is escaped, so what a user wrote cannot become markup."""

from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from conductor.console import fullness, wording
from scheduler_worker.contract.fields import Json


def address(page: str, /, **query: Any) -> str:
    """Names go in the query, since a browser would resolve `..` in a path."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{page}?{given}" if given else page


def render(page: str, context: Json) -> str:
    """`context` has the page's `query`, from which `here` makes links to its other views."""

    def here(**changes: Any) -> str:
        return address(page, **context["query"] | changes)

    return _TEMPLATES.get_template(f"{page}.html").render(context, page=page, here=here)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.filters |= {each.__name__: each for each in wording.FILTERS}
_TEMPLATES.globals |= {"address": address, "uses": fullness.uses, "fullest": fullness.fullest}
