"""A page's words, without a browser."""

import re
from html import unescape

from conductor.console.rendering import address


def html(cell, page, /, **query):
    return cell.http.get(f"/v1/console/{address(page, **query)}").raise_for_status().text


def plain(markup):
    words = re.sub(r"<[^>]*>", " ", re.sub(r"</?(a|code|b)\b[^>]*>", "", markup))
    return " ".join(unescape(words).split())


def text(cell, page, /, **query):
    return plain(html(cell, page, **query))


def texts(markup, element, within=None):
    """The words in each such element; with `within`, in the first list of that class."""
    if within:
        markup = re.search(rf'<(\w+) class="{within}">(.*?)</\1>', markup, re.DOTALL)[2]
    pattern = rf"<{element}[^>]*>(.*?)</{element.split()[0]}>"
    return list(map(plain, re.findall(pattern, markup, re.DOTALL)))


def links(markup):
    return list(map(unescape, re.findall(r'href="#([^"]*)"', markup)))
