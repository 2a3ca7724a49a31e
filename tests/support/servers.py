"""Turnlog servers for tests: in a thread with a clock to move, or as `turnlog serve`."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import uvicorn

from tests.support.clock import ManualRuntime
from tests.support.engines import free_port
from tests.support.tables import WatchedTable
from turnlog.api import groups
from turnlog.api.app import create_app
from turnlog.core import sweeper
from turnlog.core.base.service import Service
from turnlog.core.base.timing import GRACE
from turnlog.hosting.services import BACKGROUND_THREADS

ADMIN_TOKEN = "test-admin-token"
BASE = "/api/2.0/agents"
TURNLOG = str(Path(sys.executable).with_name("turnlog"))
TLS = httpx.create_ssl_context()  # unused on loopback, and slow to make for each client


def http_client(url, token=ADMIN_TOKEN, base=BASE):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url + base, headers=headers, timeout=60, verify=TLS)


def finish_background(service):
    """Returns once each background thread has finished what it was given before."""
    barrier = threading.Barrier(BACKGROUND_THREADS)
    list(service.background.map(lambda _: barrier.wait(), range(BACKGROUND_THREADS)))


class Server:
    """The whole app on loopback. `http` is an admin's client, based at the Databricks dialect."""

    protocol = "auto"

    def __init__(self, table, runtime=None, **settings):
        self.table = WatchedTable(table)
        self.clock = runtime or ManualRuntime()
        self.service = Service(self.table, self.clock, admin_token=ADMIN_TOKEN, **settings)
        self.token = ADMIN_TOKEN
        self._threads = ThreadPoolExecutor(40)
        self.app = create_app(self.service, groups.everything(), threads=self._threads)
        self._clients = []

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            self.app, http=self.protocol, log_config=None, access_log=False, lifespan="off"
        )
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()
        self.http = self.client()
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self._server.should_exit = self._server.force_exit = True
        self._threads.shutdown()

    def client(self, token=ADMIN_TOKEN, base=BASE):
        self._clients.append(http_client(self.url, token, base))
        return self._clients[-1]

    def mint(self, **limits):
        """The text of a token that the admin mints."""
        return self.http.post("/tokens", json=limits).raise_for_status().json()["token"]

    def forget(self):
        """Empty the caches of data, as a new process would have them. Access stays cached."""
        fresh = Service(self.table)
        self.service.blocks, self.service.heads = fresh.blocks, fresh.heads
        self.service.memories = fresh.memories

    def renew_access(self, store_path):
        """Call it just before counting table calls, or the cached access may lapse meanwhile."""
        self.http.get(store_path).raise_for_status()

    def sweep(self):
        report = sweeper.sweep(self.service)
        assert report.failed == 0
        return report

    def settle(self):
        """Let time pass and sweep, until every pass that a finished request needs is done."""
        for _ in range(3):
            self.clock.advance(GRACE.total_seconds() + 1)
            self.sweep()


class ServerProcess:
    """`turnlog serve ARGS` on a free port. It can be killed and started again."""

    def __init__(self, *args, env=None, log=subprocess.DEVNULL):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = ADMIN_TOKEN
        self._command = [TURNLOG, "serve", "--port", str(self.port), *map(str, args)]
        self._env = {**os.environ, "TURNLOG_ADMIN_TOKEN": ADMIN_TOKEN, **(env or {})}
        self._log = log

    def start(self):
        self.process = subprocess.Popen(
            self._command, env=self._env, stdout=self._log, stderr=self._log, start_new_session=True
        )
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"{self.url}/health", verify=TLS).raise_for_status()
                return self
            time.sleep(0.05)
        self.kill()
        raise RuntimeError("turnlog serve did not start")

    def kill(self):
        """kill -9, workers included."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, 9)
        self.process.wait()


@contextmanager
def server_process(*args, **options):
    server = ServerProcess(*args, **options).start()
    try:
        yield server
    finally:
        server.kill()
