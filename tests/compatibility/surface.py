"""Everything that a program can rely on, as a flat map from a name to what holds of it.

To record a release, run this in a checkout of it:

    python -m tests.compatibility.surface > tests/compatibility/COMMIT.json
"""

import inspect
import json
import tempfile
from enum import Enum

import typer
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

import conductor
from conductor.cli import app as conductor_command
from scheduler_worker import contract
from scheduler_worker.worker.command import app as worker_command
from tests.support.cells import ThreadCell
from tests.support.servers import RedisServer
from tests.support.shorthand import adopt, ask, group, host, park

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def surface(cell):
    """`cell` is running, and empty."""
    return dict(
        sorted(
            [
                *routes(cell.http.get("/openapi.json").json()),
                *answers(cell),
                *commands("conductor", typer.main.get_command(conductor_command)),
                *commands("scheduler-worker", typer.main.get_command(worker_command)),
                *settings(type(cell.settings)),
                *metrics(cell.http.get("/metrics").text),
                *metrics(generate_latest(cell.workers[0].metrics.registry).decode()),
                *python_names(conductor),
                *python_names(contract),
            ],
            key=lambda fact: fact[0],
        )
    )


def routes(document):
    schemas = document["components"]["schemas"]
    sent, returned = set(), set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            parameters = operation.get("parameters", ())
            yield f"{route} requires", sorted(p["name"] for p in parameters if p["required"])
            for each in parameters:
                yield from _schema(f"{route} ?{each['name']}", each["schema"], sent, True)
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from _schema(f"{route} body", body["schema"], sent, True)
            for status, reply in operation["responses"].items():
                yield f"{route} {status}", True
                for body in reply.get("content", {}).values() if status.startswith("2") else ():
                    yield from _schema(f"{route} {status}", body.get("schema", {}), returned, False)
    for names, is_sent in ((sent, True), (returned, False)):
        done = set()
        while names - done:
            done.add(name := min(names - done))
            kind = "sent" if is_sent else "returned"
            yield from _schema(f"{kind} {name}", schemas[name], names, is_sent)


def _schema(name, schema, references, is_sent):
    if "$ref" in schema:
        references.add(target := schema["$ref"].rpartition("/")[2])
        yield f"{name} is {target}", True
    if "type" in schema:
        yield f"{name} is {schema['type']}", True
    for value in schema.get("enum", [schema["const"]] if "const" in schema else ()):
        yield f"{name} = {value}", True
    for key in (*LOWER_BOUNDS, *UPPER_BOUNDS, "default") if is_sent else ():
        if key in schema:
            yield f"{name} {key}", schema[key]
    if "properties" in schema:
        yield f"{name} {'requires' if is_sent else 'always has'}", schema.get("required", [])
    parts = [(f"{name}.{field}", each) for field, each in schema.get("properties", {}).items()]
    parts += [(name, each) for each in schema.get("anyOf", ())]
    parts += [(f"{name}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    for inner, each in parts:
        if isinstance(each, dict):
            yield from _schema(inner, each, references, is_sent)


def answers(cell):
    """The fields of real answers, from the routes whose schema does not list them."""
    fleet = [host("h1", {"rack": "r1"}), host("h2", {"rack": "r2"})]
    call = cell.client.call
    imported = call("POST", "imports", body={"hosts": fleet})
    adopt(cell, "small", "h1")
    adopt(cell, "large", "h1", {"vcpu": 9})
    ask(cell, "placed", groups=[group("anti-affinity")], on="h2")
    park(cell, "waits", resources={"vcpu": 8})
    question = {"resources": {"vcpu": 1}}
    found = {
        "imports": imported,
        "pending": call("GET", "pending"),
        "explanations": call("GET", "explanations", "placed"),
        "plans": call("POST", "plans", body=question | {"instance_ids": ["vm"]}),
        "capacity": call("POST", "capacity", body=question, by="rack"),
        "resilience": call("GET", "resilience"),
        "heatmap": call("GET", "heatmap"),
        "audit": call("GET", "audit"),
        "repairs": call("POST", "repairs", body={"findings": []}),
        "drains": call("POST", "drains", body={"hosts": ["h1"], "cordon": False}),
    }
    for route, answer in found.items():
        yield from _fields(f"answer /v1/{route}", answer)


def _fields(name, value):
    if isinstance(value, dict):
        for field, inner in value.items():
            yield f"{name}.{field}", True
            yield from _fields(f"{name}.{field}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(f"{name}[]", inner)


def commands(name, command):
    yield f"command {name} requires", [each.name for each in command.params if each.required]
    for each in command.params:
        if each.param_type_name == "argument":
            continue
        for flag in (*each.opts, *each.secondary_opts):
            yield f"command {name} {flag}", "is a switch" if each.is_flag else "takes a value"
    for inner, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {inner}", each)


def settings(model):
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        yield f"setting {name}", getattr(default, "get_secret_value", lambda d=default: d)()


def metrics(text):
    for family in text_string_to_metric_families(text):
        if family.name.startswith("scheduler_"):
            yield f"metric {family.name}", family.type
            for sample in family.samples:
                for label, value in sample.labels.items():
                    yield f"metric {sample.name} {label}={value}", True


def python_names(module):
    for name in module.__all__:
        thing, path = getattr(module, name), f"python {module.__name__}.{name}"
        yield path, True
        if inspect.isfunction(thing):
            yield from _parameters(path, thing)
        elif issubclass(thing, BaseModel):
            yield from ((f"{path}.{field}", True) for field in thing.model_fields)
        elif issubclass(thing, Enum):
            yield from ((f"{path}.{each.name}", each.value) for each in thing)
        for method, function in inspect.getmembers(thing, inspect.isfunction):
            is_ours = function.__module__.startswith(("conductor", "scheduler_worker"))
            if is_ours and (method.endswith("__") or not method.startswith("_")):
                yield from _parameters(f"{path}.{method}", function)


def _parameters(path, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} requires", [each.name for each in parameters if each.default is each.empty]
    for position, each in enumerate(parameters):
        place = position if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
        yield f"{path}({each.name})", place


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as redis,
        ThreadCell(redis.url).start() as running,
    ):
        facts = surface(running).items()
        print("{", ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in facts), "}", sep="\n")
