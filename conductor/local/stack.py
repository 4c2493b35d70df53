"""A private Redis, a conductor and workers, on loopback."""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import httpx

from conductor.local import StackError
from conductor.local.children import Child, claim_port
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, presence
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.settings import load_settings

_START_S = 120
_NO_SERVER = """Neither redis-server nor valkey-server is on PATH. Install one, version 7 or later:
  Debian, Ubuntu:  sudo apt-get install redis-server
  Fedora:          sudo dnf install valkey
  macOS:           brew install redis"""


def redis_command(port: int, data_dir: Path) -> list[str]:
    server = shutil.which("redis-server") or shutil.which("valkey-server")
    if server is None:
        raise StackError(_NO_SERVER)
    options = {
        "bind": "127.0.0.1",
        "port": str(port),
        "dir": str(data_dir),
        "appendonly": "yes",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    return [server, *(word for name, value in options.items() for word in (f"--{name}", value))]


class Stack:
    """Started by `with`. A port of 0 is any free one. With `quiet`, logs go to the data folder."""

    def __init__(
        self,
        data_dir: Path,
        *,
        workers: int,
        port: int = 0,
        redis_port: int = 0,
        quiet: bool = False,
    ) -> None:
        self._data_dir, self._workers, self._quiet = data_dir.resolve(), workers, quiet
        self._port, self._redis_port = _claim(port), _claim(redis_port)
        self.url = f"http://127.0.0.1:{self._port}"
        self.redis_url = f"redis://127.0.0.1:{self._redis_port}/0"
        self._env = {**os.environ, "SCHEDULER_REDIS_URL": self.redis_url}
        self._children: list[Child] = []
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._exit.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def revive(self) -> None:
        """Start again any child that has died."""
        for child in self._children:
            if not child.is_alive():
                child.stop()
                log.warning("restarting", command=child.command, status=child.process.returncode)
                child.start()

    def _start(self) -> None:
        command = redis_command(self._redis_port, self._data_dir)
        self._lock_data_dir()
        redis = Child(command, log=self._data_dir / "redis.log")
        self._children.append(redis)
        self._exit.callback(redis.stop)
        ledger = Ledger(load_settings(redis_url=self.redis_url))
        self._exit.callback(ledger.close)
        self._wait("Redis", lambda: presence.count_workers(ledger) >= 0)
        presence.forget_workers(ledger)

        self._exit.callback(self._stop_ours)
        self._run("conductor", "conductor", "serve", "--port", str(self._port))
        for number in range(self._workers):
            self._run(f"worker-{number + 1}", "scheduler_worker")
        self._wait("The workers", lambda: presence.count_workers(ledger) >= self._workers)
        with httpx.Client(trust_env=False, verify=False) as http:
            self._wait("The conductor", lambda: http.get(f"{self.url}/readyz").is_success)

    def _lock_data_dir(self) -> None:
        try:
            self._data_dir.mkdir(parents=True, exist_ok=True)
            lock = self._exit.enter_context((self._data_dir / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StackError(f"Another stack is using {self._data_dir}") from None
        except OSError as error:
            raise StackError(f"Cannot keep data in {self._data_dir}: {error.strerror}") from None

    def _run(self, name: str, *module: str) -> None:
        output = self._data_dir / f"{name}.log" if self._quiet else None
        # -P keeps a folder named `conductor` in the working directory from being imported.
        self._children.append(Child([sys.executable, "-P", "-m", *module], self._env, output))

    def _stop_ours(self) -> None:
        for child in self._children[1:]:
            child.ask_to_stop()
        for child in self._children[1:]:
            child.stop()

    def _wait(self, what: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_S
        while time.monotonic() < deadline:
            for child in self._children:
                if not child.is_alive():
                    said = child.log.read_text(errors="replace")[-1500:] if child.log else ""
                    raise StackError(f"`{' '.join(child.command)}` stopped at once\n{said}".strip())
            with suppress(LedgerUnavailableError, httpx.TransportError):
                if is_ready():
                    return
            time.sleep(0.03)
        raise StackError(f"{what} did not become ready in {_START_S} seconds")


def _claim(port: int) -> int:
    try:
        return claim_port(port)
    except OSError as error:
        raise StackError(f"Cannot listen on port {port}: {error.strerror}") from None
