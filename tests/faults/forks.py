"""The real commands as real processes, forked from one that has done their imports.

That makes a restart cost milliseconds rather than a second, so a run can afford hundreds.
"""

import multiprocessing
import os
import runpy
import sys
from threading import Thread

from tests.faults.halting import obey_orders
from tests.support.cells import ProcessCell
from tests.support.servers import free_port

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("conductor.api.app", "conductor.cli", "scheduler_worker.worker.command"),
        *("kombu.transport.pyamqp", "kombu.transport.redis", "uvicorn.protocols.http.auto"),
        *("uvicorn.protocols.websockets.auto", "uvloop", "pytest", __name__),
    ]
)
_URLS = {"ledger": "SCHEDULER_REDIS_URL", "broker": "SCHEDULER_BROKER_URL"}


class Fork:
    """`python -m WORDS PORT`, with its output in `log`."""

    def __init__(self, words, port, env, log):
        self.words, self.env, self.log = [*words, str(port)], env, log
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.start()

    def start(self):
        self.log.touch()
        args = self.words, self.env, self.log
        self.process = _CONTEXT.Process(target=_run, args=args, daemon=True)
        self.process.start()

    def is_alive(self):
        return self.process.is_alive()

    def signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def ask_to_stop(self):
        self.process.terminate()

    def stop(self):
        self.process.join(15)
        self.kill()


class ForkedCell(ProcessCell):
    def network(self):
        """For the next process, the relays through which it is to reach `ledger` and `broker`."""
        return {}

    def _add(self, children, name, words, port):
        log = self.folder / f"{self.settings.cell}-{name}-{len(children)}.log"
        network = self.network()
        urls = {_URLS[to]: ";".join(relay.url for relay in network[to]) for to in network}
        child = Fork(words, port or free_port(), self.env | urls, log)
        child.network = network
        children.append(child)
        return child


def _run(words, env, log):
    os.setsid()  # as a Child does: Ctrl-C reaches the parent alone
    Thread(target=_die_with_parent, daemon=True).start()
    with log.open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words
    obey_orders(log)
    runpy.run_module(words[0], run_name="__main__")


def _die_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)
