"""A topic exchange on Redis: kombu's bindings, matched as RabbitMQ matches them."""

from typing import Any, NamedTuple


class Binding(NamedTuple):
    pattern: str
    queue: str

    def matches(self, routing_key: str) -> bool:
        """`*` stands for one word, and `#` for any number. kombu's own `#` needs at least one."""
        words = routing_key.split(".")
        consumed = {0}
        for part in self.pattern.split("."):
            if part == "#" and consumed:
                consumed = set(range(min(consumed), len(words) + 1))
            else:
                consumed = {n + 1 for n in consumed if n < len(words) and part in ("*", words[n])}
        return len(words) in consumed


def bindings(channel: Any, redis: Any, exchange: str) -> list[Binding]:
    # kombu stores each as its pattern, a regular expression and its queue.
    stored = redis.smembers(channel.keyprefix_queue % exchange)
    fields = (each.decode(errors="replace").split(channel.sep) for each in stored)
    return [Binding(each[0], each[-1]) for each in fields]
