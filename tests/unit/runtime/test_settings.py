"""Settings from flags, the environment and a file, and what is said when they cannot be used."""

import json
import traceback

import pytest
from typer.testing import CliRunner

from scheduler_worker.engine.rules.registry import WEIGHERS
from scheduler_worker.ledger.policy import policy_of
from scheduler_worker.runtime.addresses import parse_address
from scheduler_worker.runtime.settings import SettingsError, load_settings
from scheduler_worker.worker import command

SECRET = "s3cr3t-0123456789"
FILE = f"""\
# Zürich
cell = "eu-1"
strategy = "pack"

[weights]
strategy = 2
scarce = 0.5

[[tokens]]
token = "{SECRET}"
role = "agent"
host = "hôte"
"""


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "scheduler.toml").write_bytes(text.encode(encoding))
        return path

    return save


def complaint(*config, **flags):
    """What is said of bad settings. Not even the traceback may hold a secret."""
    with pytest.raises(SettingsError) as caught:
        policy_of(load_settings(*config, **flags))
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value, limit=0))
    assert str(caught.value).isprintable()
    return str(caught.value)


def test_flags_come_before_the_environment_and_that_before_the_file(save, monkeypatch):
    path = save('cell = "file"\nbatch_size = 1\nmax_attempts = 1')
    monkeypatch.setenv("SCHEDULER_CELL", "environment")
    monkeypatch.setenv("SCHEDULER_BATCH_SIZE", "2")
    monkeypatch.setenv("SCHEDULER_MAX_ATTEMPTS", "")
    settings = load_settings(path, cell="flag", batch_size=None)
    assert (settings.cell, settings.batch_size, settings.max_attempts) == ("flag", 2, 1)


def test_the_environment_can_name_the_file(save, monkeypatch):
    monkeypatch.setenv("SCHEDULER_CONFIG", str(save(FILE)))
    assert load_settings().cell == "eu-1"


def test_a_table_is_replaced_whole(save, monkeypatch):
    monkeypatch.setenv("SCHEDULER_WEIGHTS", '{"growth": 1}')
    monkeypatch.setenv("SCHEDULER_TOKENS", json.dumps([{"token": "x" * 16, "role": "viewer"}]))
    settings = load_settings(save(FILE))
    assert settings.weights == {"growth": 1}
    assert [each.role for each in settings.tokens] == ["viewer"]


def test_the_broker_is_the_ledgers_redis_unless_it_is_set():
    redis, amqp = "redis://127.0.0.1:7000/1", "amqp://127.0.0.1"
    assert load_settings(redis_url=redis).broker == redis
    assert load_settings(redis_url=redis, broker_url=amqp).broker == amqp


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_editors_save_it(save, encoding, newline):
    settings = load_settings(save(FILE.replace("\n", newline), encoding))
    assert (settings.cell, settings.tokens[0].host) == ("eu-1", "hôte")
    assert policy_of(settings).strategy == "pack"
    assert policy_of(settings).weights == {"strategy": 2, "scarce": 0.5}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(save, encoding):
    assert complaint(save(FILE, encoding)).endswith("scheduler.toml: save it as UTF-8")


def test_a_missing_file_is_named(tmp_path):
    assert "absent.toml" in complaint(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"cell = 'a'\ntoken = {SECRET}", "line 2"),
        ("batchsize = 1", "unknown batchsize; did you mean batch_size?"),
        ("SCHEDULER_CELL = 'a'", "did you mean cell?"),
        ("[scheduler]\ncell = 'a'", "unknown scheduler; known: cell, redis_url"),
        ("strategy = 'binpack'", "strategy: Input should be 'spread', 'pack' or 'least-waste'"),
        (
            "[weights]\nram = 1",
            f"unknown weigher 'ram'; known: {', '.join(each.id for each in WEIGHERS)}",
        ),
        ("[weights]\nscarce = -1", "weights.scarce: "),
        ("[weights]\nscarce = true", "weights.scarce: cannot be true or false"),
        ("batch_size = true", "batch_size: cannot be true or false"),
        ("batch_size = 0", "batch_size: "),
        ("timeout_s = nan", "timeout_s: "),
        ("timeout_s = '5s'", "timeout_s: "),
        ("cell = 'a}b'", "cell: takes 1 to 64 letters"),
        ("tls_ca_file = 'absent.pem'", "tls_ca_file: "),
        (f"tls_ca_file = '{__file__}'", "file of PEM certificates"),
        ("url = 'localhost:8642'", "url: must start with http"),
        (f"url = 'http://me:{SECRET}@localhost'", "set token instead"),
        (f"token = '{SECRET} x'", "token: must be printable ASCII"),
        (f"tokens = ['{SECRET}']", "tokens.0: must be an object"),
        (f"tokens = [{{{SECRET} = 'viewer'}}]", "only the fields token, role and host"),
        (f"[tokens]\n{SECRET} = 'viewer'", "tokens: Input should be a valid list"),
        (f"tokens = [{{token = 'viewer', role = '{SECRET}'}}]", "'viewer', 'service', 'agent'"),
        ("tokens = [{token = 's3cr3t', role = 'viewer'}]", "at least 16 characters"),
        (f"tokens = [{{token = '{SECRET}', role = 'agent'}}]", "host goes with the role agent"),
        (f"[[tokens]]\ntoken = '{SECRET}'\nrole = 'viewer'\n" * 2, "one token twice"),
        (f"redis_url = 'amqp://:{SECRET}@localhost'", "redis_url: must start with one of redis://"),
        (f"redis_url = 'redis://:{SECRET}/x@localhost'", "password percent-encoded"),
        (f"redis_url = 'redis://localhost:{SECRET}'", "redis_url: must be redis://"),
        (f"redis_url = 'redis://localhost?password={SECRET}'", "no ?options"),
        (f"broker_url = 'amqp://a:{SECRET}@localhost;amqp://b:x@localhost'", "share one user"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_setting_is_named(save, text, said):
    assert said in complaint(save(text))


def test_a_variable_that_takes_json_says_so(monkeypatch):
    monkeypatch.setenv("SCHEDULER_TOKENS", f"{SECRET}:viewer")
    said = complaint()
    assert "tokens" in said
    assert "takes JSON" in said


def test_an_unknown_weigher_stops_a_worker(save):
    done = CliRunner().invoke(command.app, ["--config", str(save("[weights]\nram = 1"))])
    assert done.exit_code == 2
    assert f"known: {', '.join(each.id for each in WEIGHERS)}" in done.stderr


def test_settings_never_show_a_secret(save):
    settings = load_settings(
        save(FILE),
        redis_url=f"redis://:{SECRET}@localhost",
        broker_url=f"amqp://app:{SECRET}@localhost",
        sentinel_password=SECRET,
        token=SECRET,
    )
    shown = [settings, settings.model_dump(), settings.model_dump_json()]
    assert "s3cr3t" not in f"{settings} {shown} {parse_address(settings.broker)}"


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("redis://db", ("redis", False, [("db", 6379)], None, None, "0")),
        (" rediss://:p%40ss@[::1]:7000/2\n", ("redis", True, [("::1", 7000)], None, "p@ss", "2")),
        ("amqps://u:p@mq/%2F", ("amqp", True, [("mq", 5671)], "u", "p", "/")),
        (
            "sentinel://:p@a;sentinel://b:7/1",
            ("sentinel", False, [("a", 26379), ("b", 7)], None, "p", "1"),
        ),
    ],
)
def test_a_url_is_taken_apart(url, parts):
    assert tuple(parse_address(load_settings(broker_url=url).broker)) == parts
